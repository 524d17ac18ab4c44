// A pool leaves the process its addresses, and its share of the kernel's mappings.
#include <sys/resource.h>

#include <fstream>
#include <list>

#include "providers/os/gaps.hpp"
#include "test/support/child.hpp"
#include "test/support/gpu_pool.hpp"

namespace cistern::test {
namespace {

size_t address_bytes() {
    size_t pages = 0;
    std::ifstream{"/proc/self/statm"} >> pages;
    return pages * static_cast<size_t>(getpagesize());
}

ptrdiff_t mapping_count() {
    std::ifstream maps{"/proc/self/maps"};
    return std::count(std::istreambuf_iterator{maps}, {}, '\n');
}

// The simulated GPU's addresses are the process's own.
class Addresses : public testing::TestWithParam<bool> {
protected:
    const std::unique_ptr<Gpu> gpu = open_gpu(Backend::simulated_cuda);
    const std::string spec = GetParam() ? gpu->spec("debug=off") : "os,debug=off";
};

TEST_P(Addresses, GrowWithUseAndGoBackAtATrim) {
    const OpenPool pool{spec};
    require(cistern_free(pool.alloc(kib)));
    require(cistern_pool_trim(pool.get(), 0));
    const size_t before = address_bytes();
    pool.alloc(kib);
    EXPECT_LT(address_bytes() - before, 64 * mib);
    const std::vector<char *> blocks = pool.alloc_many(40, 100 * mib);
    EXPECT_LT(address_bytes() - before, 64 * gib);
    free_all(blocks);
    require(cistern_pool_trim(pool.get(), 0));
    EXPECT_LT(address_bytes() - before, 64 * mib);
}

TEST_P(Addresses, ServeThousandsOfPools) {
    const size_t before = address_bytes();
    std::list<OpenPool> pools;
    while (pools.size() < 2000) pools.emplace_back(spec).alloc(kib);
    EXPECT_LT(address_bytes() - before, 2000 * 64 * mib);
}

TEST_P(Addresses, UnderALimitStayCloseToWhatIsHeldWhileABufferGrows) {
    if (address_bytes() > gib) GTEST_SKIP() << "a sanitizer has reserved far more";
    expect_in_fresh_process([this] {
        const size_t before = address_bytes();
        const rlimit limit{before + 4 * gib, before + 4 * gib};

        ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
        const OpenPool pool{spec};
        char *first = pool.alloc(gib);
        EXPECT_LT(address_bytes() - before, gib + 128 * mib);
        require(cistern_free(first));
        for (size_t size = gib; size < 3 * gib; size += 100 * mib) {
            require(cistern_free(pool.alloc(size)));
            pool.alloc(100 * kib);
        }
        require(cistern_pool_trim(pool.get(), 0));
        EXPECT_LT(address_bytes() - before, 256 * mib);
    });
}

TEST_P(Addresses, UnderALimitServeSmallBlocksFromALargeRangeBeforeFailing) {
    if (address_bytes() > gib) GTEST_SKIP() << "a sanitizer has reserved far more";
    expect_in_fresh_process(
        [this] {
            const size_t most = address_bytes() + 4 * gib;
            const rlimit limit{most, most};
            ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
            const OpenPool pool{spec};
            require(cistern_free(pool.alloc(3000 * mib)));
            pool.alloc(800 * mib);
            (void)pool.alloc_many(280, 10 * mib);
            EXPECT_GE(pool.stats().live_bytes, 3600 * mib);
        },
        "address space is short");
}

TEST(AddressesOfTheHost, UnderALimitKeepAWidelyAlignedBlockOnPages) {
    if (address_bytes() > gib) GTEST_SKIP() << "a sanitizer has reserved far more";
    expect_in_fresh_process([] {
        const rlimit limit{gib, gib};
        ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
        const OpenPool pool{"os,debug=off"};
        pool.alloc(2 * mib, 64 * mib);
        EXPECT_LT(pool.stats().held_bytes, 8 * mib);
    });
}

INSTANTIATE_TEST_SUITE_P(, Addresses, testing::Bool());

TEST(Bookkeeping, GoesBackToTheKernelOnceItsBlocksAreGone) {
    const auto resident_bytes = [] {
        size_t pages = 0;
        std::ifstream{"/proc/self/statm"} >> pages >> pages;
        return pages * static_cast<size_t>(getpagesize());
    };
    if (address_bytes() > 1024 * gib) GTEST_SKIP() << "a sanitizer keeps memory of its own";
    const OpenPool pool{"os,debug=off"};
    const size_t before = resident_bytes();
    for (size_t count = 0; count < 8'000'000; ++count) pool.alloc(16);
    EXPECT_GT(resident_bytes(), before + 20 * mib);
    require(cistern_pool_reset(pool.get()));
    require(cistern_pool_trim(pool.get(), 0));
    EXPECT_LT(resident_bytes(), before + 4 * mib);
}

TEST(Mappings, StayFewThroughTheTrimsOfManyPools) {
    std::list<OpenPool> pools;
    const ptrdiff_t before = mapping_count();
    while (pools.size() < 40) {
        const OpenPool &pool = pools.emplace_back("os,debug=off");
        const std::vector<char *> blocks = pool.alloc_many(400, 2 * mib);
        for (size_t index = 0; index < blocks.size(); index += 2)
            require(cistern_free(blocks[index]));
        EXPECT_LE(pool.held_after_trim(), 410 * mib);
    }
    EXPECT_LT(mapping_count() - before, 5000);
}

// A fork waits for the pools, but not for other callers of a provider, such as an import's close.
TEST(Mappings, AreCountedInAChildThatWasForkedInTheMiddleOfACount) {
    os::Gaps gaps;
    const std::jthread other{[&](const std::stop_token &stop) {
        while (!stop.stop_requested()) gaps.close(mib, 2 * mib);
    }};
    for (int round = 0; round < 50; ++round) {
        ASSERT_TRUE(passes_in_fork([&] {
            alarm(10);
            EXPECT_TRUE(gaps.open(4 * mib, 6 * mib));
        }));
    }
}

TEST(Mappings, StayFewThroughATrimOfManyHolesWhoseMemoryStillGoesBack) {
    const OpenPool pool{"os,debug=off,huge_pages=never"};
    const std::vector<char *> blocks = pool.alloc_many(8000, 2 * mib);
    for (size_t index = 0; index < blocks.size(); index += 2) {
        *blocks[index + 1] = *blocks[index] = 1;
        require(cistern_free(blocks[index]));
    }
    const ptrdiff_t before = mapping_count();
    EXPECT_LE(pool.held_after_trim(), 8100 * mib);
    EXPECT_LT(mapping_count() - before, 1000);
    for (char *block : pool.alloc_many(4000, 2 * mib)) ASSERT_EQ(*block, 0);
    for (size_t index = 1; index < blocks.size(); index += 2) ASSERT_EQ(*blocks[index], 1);
}

}  // namespace
}  // namespace cistern::test
