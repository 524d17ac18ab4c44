// What the jemalloc pool must do beyond conformance.
#include <dlfcn.h>

#include <map>
#include <random>
#include <sstream>

#include "test/support/child.hpp"
#include "test/support/optional_parts.hpp"

namespace cistern::test {
namespace {

constexpr const char *spec = "os,pool=jemalloc";

class Jemalloc : public testing::Test {
protected:
    void SetUp() override {
        if (!has_jemalloc()) GTEST_SKIP() << cistern_last_error();
    }

    static bool is_linked() { return dlsym(RTLD_DEFAULT, "mallctl") != nullptr; }
};

TEST_F(Jemalloc, LeavesTheProgramsMallocAlone) {
    if (is_linked()) GTEST_SKIP() << "the program has chosen jemalloc itself";
    const OpenPool pool{spec};
    ASSERT_OK(cistern_free(pool.alloc(100)));
    Dl_info owner{};
    ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "malloc"), &owner), 0);
    EXPECT_EQ(std::string{owner.dli_fname}.find("libjemalloc"), std::string::npos);
}

TEST(JemallocMissing, SaysWhatToDo) {
    const std::string with = std::string{spec} + ",jemalloc_library=";
    EXPECT_FAILS(try_open(with + "/absent/libjemalloc.so"), CISTERN_UNAVAILABLE,
                 {"/absent/libjemalloc.so", "install jemalloc"});
    EXPECT_FAILS(try_open(with + "libm.so.6,jemalloc_prefix=my_"), CISTERN_UNAVAILABLE,
                 {"my_mallctl", "jemalloc_prefix"});
    const cistern_status status = try_open(with + "libjemalloc.so.2");
    if (status == CISTERN_OK || std::strstr(cistern_last_error(), "static TLS") == nullptr) return;
    EXPECT_FAILS(status, CISTERN_UNAVAILABLE, {"-ljemalloc", "GLIBC_TUNABLES"});
}

TEST_F(Jemalloc, RefusesOptionsThatWouldBreakIt) {
    const VariableScope plain{"MALLOC_CONF", "zero:true"};
    const VariableScope prefixed{"LOCALMALLOC_CONF", "zero:true"};
    expect_in_fresh_process([] { EXPECT_FAILS(try_open(spec), CISTERN_UNSUPPORTED, {"zero"}); });
}

TEST_F(Jemalloc, AgreesWithAModelOnEverySizeAndAlignment) {
    const OpenPool pool{spec};
    std::minstd_rand random{7};
    std::map<char *, size_t> live;
    for (int step = 0; step < 20'000; ++step) {
        const size_t size = 1 + random() % (size_t{16} << random() % (step % 200 == 0 ? 24 : 14));
        const size_t alignment = size_t{1} << random() % (step % 5 == 0 ? 17 : 5);
        char *block = pool.alloc(size, alignment);
        const size_t usable = block_at(block).size;
        ASSERT_EQ(address_of(block) % alignment, 0U);
        ASSERT_GE(usable, size);
        const auto added = live.emplace(block, usable).first;
        ASSERT_TRUE(added == live.begin() ||
                    std::prev(added)->first + std::prev(added)->second <= block);
        ASSERT_TRUE(std::next(added) == live.end() || block + usable <= std::next(added)->first);
        if (live.size() < 300) continue;
        const auto victim = std::next(live.begin(), static_cast<long>(random() % live.size()));
        const auto [base, bytes] = *victim;
        ASSERT_EQ(block_at(base + bytes - 1).base, base);
        ASSERT_OK(cistern_free(base));
        ASSERT_FALSE(is_live(base + random() % bytes));
        live.erase(victim);
        if (step % 3000 == 0) require(cistern_pool_trim(pool.get(), 0));
    }
    EXPECT_EQ(pool.stats().live_blocks, live.size());
}

TEST_F(Jemalloc, UsesFreedMemoryForOtherSizesBeforeItGrows) {
    const OpenPool pool{spec};
    for (size_t size = 4 * kib; size <= 512 * kib; size *= 2)
        free_all(pool.alloc_many(32 * mib / size, size));
    EXPECT_LE(pool.stats().peak_held_bytes, 56 * mib);
}

TEST_F(Jemalloc, NestsInABlockOfItsOwnKind) {
    const OpenPool outer{spec};
    char *buffer = outer.alloc(8 * mib, 4 * kib);
    std::ostringstream inner;
    inner << "fixed,pool=jemalloc,size=8MiB,address=" << static_cast<void *>(buffer);
    EXPECT_GT(OpenPool{inner.str()}.exhaust(4 * kib).size(), 1800U);
    EXPECT_OK(cistern_free(buffer));
    EXPECT_EQ(outer.held_after_trim(), 0U);
}

TEST_F(Jemalloc, MigratesItsBlocks) {
    const OpenPool from{spec};
    const OpenPool to{"os"};
    char *small = from.alloc_painted(100, 1);
    char *large = from.alloc_painted(3 * mib, 2);
    cistern_relocation *moved = nullptr;
    ASSERT_OK(cistern_pool_migrate(from.get(), to.get(), nullptr, &moved));
    void *now = nullptr;
    ASSERT_OK(cistern_relocate(moved, small, &now));
    EXPECT_TRUE(holds(now, 100, 1));
    ASSERT_OK(cistern_relocate(moved, large, &now));
    EXPECT_TRUE(holds(now, 3 * mib, 2));
    EXPECT_EQ(from.stats().live_blocks, 0U);
    cistern_relocation_destroy(moved);
}

// Cistern has started before jemalloc is loaded, so jemalloc's fork handlers are the newer.
TEST_F(Jemalloc, SurvivesForksWhileThreadsAreInIt) {
    const OpenPool pool{spec};
    const auto work = [&] {
        free_all(pool.alloc_many(50, 40 * kib));
        require(cistern_pool_trim(pool.get(), 0));
    };
    const Background busy{work};
    const Background passing{[&] { on_another_thread(work); }};
    for (int round = 0; round < 30; ++round) ASSERT_TRUE(passes_in_fork(work));
}

}  // namespace
}  // namespace cistern::test
