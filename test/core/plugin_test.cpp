// Registered plugins: the least that one needs, and tables from other releases.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "test/core/plain_plugin.h"
#include "test/debug/listener.hpp"
#include "test/support/open_pool.hpp"

namespace cistern::test {
namespace {

// A copy of a struct as a release with a shorter or longer one would have it. Reading past its end
// faults. A registered plugin must stay in memory, so it is never unmapped.
template <typename Struct>
Struct *against_guard_page(const Struct &original, size_t size = sizeof(Struct)) {
    const auto page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    auto *pages = static_cast<char *>(
        mmap(nullptr, 2 * page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    EXPECT_EQ(mprotect(pages + page_bytes, page_bytes, PROT_NONE), 0);
    char *copy = pages + page_bytes - size;
    std::memset(copy, 0xff, size);
    std::memcpy(copy, &original, std::min(size, sizeof original));
    std::memcpy(copy, &size, sizeof size);
    return reinterpret_cast<Struct *>(copy);
}

const cistern_plugin &plain() {
    return *cistern_plugin_plain();
}

cistern_plugin *plain_named(const char *name, size_t size = sizeof(cistern_plugin)) {
    cistern_plugin *plugin = against_guard_page(plain(), size);
    plugin->name = name;
    return plugin;
}

cistern_option key(const char *name, cistern_option_type type, const char *choices = nullptr) {
    return {sizeof(cistern_option), name, type, choices, nullptr};
}

// The plain plugin, with the same one or two keys for its provider and its pool.
void register_with_keys(const char *name, const std::vector<cistern_option> &keys) {
    cistern_option *options = against_guard_page(keys.front(), 2 * sizeof(cistern_option));
    std::copy(keys.begin(), keys.end(), options);
    cistern_provider_ops *provider = against_guard_page(*plain().provider);
    cistern_pool_ops *pool = against_guard_page(*plain().pool);
    provider->options = pool->options = options;
    provider->option_count = pool->option_count = keys.size();
    cistern_plugin *plugin = plain_named(name);
    plugin->provider = provider;
    plugin->pool = pool;
    // A repeat of the test finds the first registration.
    const cistern_status status = cistern_plugin_register(plugin);
    if (status != CISTERN_BUSY) require(status);
}

void expect_pool_works(const std::string &spec) {
    SCOPED_TRACE(spec);
    OpenPool pool(spec);
    char *small = pool.alloc_painted(100, 1);
    char *large = pool.alloc_on(nullptr, 3 * mib);
    paint(large, 3 * mib, 2);
    EXPECT_EQ(block_at(large + mib).base, large);
    EXPECT_EQ(block_at(small).pool, pool.get());
    EXPECT_EQ(block_at(small).device, -1);
    EXPECT_EQ(pool.stats().live_blocks, 2U);
    EXPECT_GE(pool.held_after_trim(), 3 * mib + 100);
    EXPECT_TRUE(holds(small, 100, 1));
    EXPECT_FAILS(cistern_free(large + 16), CISTERN_UNKNOWN_POINTER);
    EXPECT_OK(cistern_record_stream(large, nullptr));
    EXPECT_OK(cistern_free_async(large, nullptr));
    EXPECT_FAILS(pool.close(), CISTERN_BUSY);
    EXPECT_OK(cistern_pool_reset(pool.get()));
    EXPECT_FALSE(is_live(small));
    EXPECT_EQ(pool.held_after_trim(), 0U);
    EXPECT_OK(pool.close());
}

class Plugin : public testing::Test {
protected:
    Plugin() { require(cistern_plugin_register(&plain())); }
};

TEST_F(Plugin, WithOnlyTheRequiredOpsWorksWithEveryPartner) {
    for (const char *spec : {"plain", "plain,pool=direct", "plain,pool=plain", "os,pool=plain"}) {
        expect_pool_works(spec);
    }
}

TEST_F(Plugin, ThatSaysLittleOfItselfGetsSoundDefaults) {
    const OpenPool pool("plain");
    const cistern_provider_info info = pool.provider_info();
    EXPECT_STREQ(info.name, "plain");
    EXPECT_NE(info.device_name, nullptr);
    EXPECT_STREQ(info.driver_path, "");
    EXPECT_GT(info.granularity_bytes, 0U);
    EXPECT_GT(info.alignment_bytes, 0U);
    cistern_provider *provider = cistern_pool_provider(pool.get());
    size_t bytes = 0;
    EXPECT_FAILS(cistern_provider_available(provider, &bytes), CISTERN_UNSUPPORTED);
    EXPECT_FAILS(cistern_provider_supports(provider, CISTERN_FEATURE_VIRTUAL_MEMORY),
                 CISTERN_UNSUPPORTED);
}

TEST_F(Plugin, PoolGetsItsLimitFromTheCoreAndItsOwnRefusalsThrough) {
    const OpenPool pool("os,pool=plain,limit=4MiB");
    EXPECT_EQ(pool.exhaust(mib).size(), 4U);
    void *ptr = nullptr;
    EXPECT_FAILS(cistern_alloc(pool.get(), 1, mib, &ptr), CISTERN_UNSUPPORTED, {"over a page"});
}

TEST_F(Plugin, WithOlderShorterTablesIsNotOverRead) {
    static const cistern_plugin *const older = [] {
        cistern_plugin *plugin = plain_named("older");
        plugin->provider =
            against_guard_page(*plain().provider, offsetof(cistern_provider_ops, get_group));
        plugin->pool = against_guard_page(*plain().pool, offsetof(cistern_pool_ops, trim));
        return plugin;
    }();
    ASSERT_OK(cistern_plugin_register(older));
    expect_pool_works("older,pool=older");
    expect_pool_works("older");
}

TEST_F(Plugin, WithNewerLongerTablesWorks) {
    static const cistern_plugin *const newer = [] {
        cistern_plugin *plugin = plain_named("newer", sizeof(cistern_plugin) + 256);
        plugin->provider = against_guard_page(*plain().provider, sizeof *plain().provider + 256);
        plugin->pool = against_guard_page(*plain().pool, sizeof *plain().pool + 256);
        return plugin;
    }();
    ASSERT_OK(cistern_plugin_register(newer));
    expect_pool_works("newer,pool=newer");
}

TEST_F(Plugin, OfAnUnknownMajorVersionIsRefused) {
    EXPECT_FAILS(cistern_plugin_register(cistern_plugin_future()), CISTERN_VERSION_MISMATCH);
    EXPECT_FAILS(try_open("future"), CISTERN_UNAVAILABLE);
}

TEST_F(Plugin, ThatLacksARequiredOpIsRefused) {
    cistern_plugin *plugin = plain_named("lacking");
    plugin->provider = against_guard_page(*plain().provider, offsetof(cistern_provider_ops, free));
    EXPECT_NE(cistern_plugin_register(plugin), CISTERN_OK);

    cistern_pool_ops *pool = against_guard_page(*plain().pool);
    pool->query = nullptr;
    plugin->provider = nullptr;
    plugin->pool = pool;
    EXPECT_INVALID(cistern_plugin_register(plugin), {"lacking"});

    plugin->pool = nullptr;
    EXPECT_INVALID(cistern_plugin_register(plugin), {"lacking"});
    EXPECT_INVALID(cistern_plugin_register(nullptr));
    EXPECT_FAILS(try_open("lacking"), CISTERN_UNAVAILABLE);
}

TEST_F(Plugin, WithANameThatNoSpecCouldReachIsRefused) {
    for (const char *name :
         {static_cast<const char *>(nullptr), "", "Upper", "a,b", "a:0", "a b"}) {
        EXPECT_INVALID(cistern_plugin_register(plain_named(name)), {"name"});
    }
    EXPECT_NE(cistern_plugin_register(plain_named("auto")), CISTERN_OK);
}

TEST_F(Plugin, WithAKeyThatCannotWorkIsBlamedForIt) {
    constexpr auto text = CISTERN_OPTION_TEXT;
    register_with_keys("shouting", {key("Path", text)});
    EXPECT_INVALID(try_open("shouting"), {"\"shouting\" is faulty", "\"Path\"", "lower-case"});
    register_with_keys("repeating", {key("path", text), key("path", text)});
    EXPECT_INVALID(try_open("os,pool=repeating"), {"\"repeating\" is faulty", "twice"});
    register_with_keys("undecided", {key("mode", CISTERN_OPTION_CHOICE)});
    EXPECT_INVALID(try_open("undecided"), {"\"mode\" lacks its choices"});
    register_with_keys("early", {key("ratio", static_cast<cistern_option_type>(1000))});
    EXPECT_FAILS(try_open("early"), CISTERN_VERSION_MISMATCH, {"later Cistern", "\"ratio\""});
}

TEST_F(Plugin, CannotGiveAnotherMeaningToAKeyOfTheCores) {
    register_with_keys("sized", {key("memory", CISTERN_OPTION_SIZE)});
    register_with_keys("tiered", {key("memory", CISTERN_OPTION_CHOICE, "host|flash")});
    for (const char *spec : {"sized", "tiered"})
        EXPECT_INVALID(try_open(spec), {"\"memory\" must be a choice among host"});
    register_with_keys("flowing", {key("upstream", CISTERN_OPTION_BOOLEAN)});
    EXPECT_INVALID(try_open("flowing"), {"\"upstream\" must be text"});
    register_with_keys("limiting", {key("limit", CISTERN_OPTION_INTEGER)});
    EXPECT_INVALID(try_open("os,pool=limiting"), {"\"limit\" is one that every pool has"});
    EXPECT_INVALID(try_open("limiting,limit=4096"), {"both provider \"limiting\"", "\"limit\""});
}

TEST_F(Plugin, KeyThatAProviderAndItsPoolShareIsGivenToEachApart) {
    register_with_keys("twin", {key("node", CISTERN_OPTION_INTEGER)});
    EXPECT_OK(try_open("twin,pool=twin"));
    EXPECT_INVALID(try_open("twin,pool=twin,node=1"), {"both provider", "cistern_pool_create"});
    const OpenPool first{"twin,node=1"};
    const OpenPool second{cistern_pool_provider(first.get()), "pool=twin,node=2"};
    EXPECT_TRUE(says(second.json(), R"("node": 2,)"));
    EXPECT_TRUE(says(second.json(), R"("provider.node": 1,)"));
}

TEST_F(Plugin, IntegerKeyTakesOnlyAWholeNumber) {
    register_with_keys("counting", {key("node", CISTERN_OPTION_INTEGER)});
    const OpenPool pool{"counting,node=7,name=counted"};
    EXPECT_EQ(OpenPool{"counting,node= 007 ,name=counted"}.get(), pool.get());
    EXPECT_INVALID(try_open("counting,node=18446744073709551615,name=counted"), {"conflicts"});
    for (const std::string text : {"-1", "+1", "1K", "1.0", "0x10", "18446744073709551616"})
        EXPECT_INVALID(try_open("counting,node=" + text), {"\"node\"", "whole number"});
}

TEST_F(Plugin, MayBeRegisteredTwiceButCannotTakeAnothersName) {
    EXPECT_OK(cistern_plugin_register(&plain()));
    for (const char *name : {"plain", "os", "heap"}) {
        EXPECT_FAILS(cistern_plugin_register(plain_named(name)), CISTERN_BUSY, {name});
    }
}

}  // namespace
}  // namespace cistern::test
