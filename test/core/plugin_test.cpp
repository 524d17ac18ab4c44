// Registered plugins: the least that one needs, and tables from other releases.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "test/core/plain_plugin.h"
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

TEST_F(Plugin, MayBeRegisteredTwiceButCannotTakeAnothersName) {
    EXPECT_OK(cistern_plugin_register(&plain()));
    for (const char *name : {"plain", "os", "heap"}) {
        EXPECT_FAILS(cistern_plugin_register(plain_named(name)), CISTERN_BUSY, {name});
    }
}

}  // namespace
}  // namespace cistern::test
