// The peaks, the initial size, and a limit that changes.
#include <random>
#include <thread>

#include "test/conformance/fixture.hpp"

namespace cistern::test {
namespace {

using Budget = EveryPool;
using HeapBudget = EveryPool;

TEST_P(Budget, ThePeakOfLiveBytesIsNeverUnderWhatWasLive) {
    std::vector<char *> blocks = pool->alloc_many(3, mib);
    const size_t most_bytes = pool->stats().live_bytes;
    free_all(blocks);
    EXPECT_GE(pool->stats().peak_live_bytes, most_bytes);
    EXPECT_EQ(pool->held_after_trim(), 0U);
    EXPECT_GE(pool->stats().peak_live_bytes, most_bytes);
    EXPECT_OK(cistern_pool_reset_peaks(pool->get()));
    EXPECT_EQ(pool->stats().peak_live_bytes, 0U);
    EXPECT_EQ(pool->stats().peak_held_bytes, 0U);
}

TEST_P(Budget, ALimitCanBeSetRaisedLoweredAndLifted) {
    limit_to(8 * mib);
    void *block = nullptr;
    EXPECT_FAILS(cistern_alloc(pool->get(), 20 * mib, 0, &block), CISTERN_OUT_OF_MEMORY, {"limit"});
    ASSERT_OK(cistern_pool_set_limit(pool->get(), 32 * mib));
    ASSERT_OK(cistern_alloc(pool->get(), 20 * mib, 0, &block));
    paint(block, 20 * mib, 1);

    EXPECT_FAILS(cistern_pool_set_limit(pool->get(), 16 * mib), CISTERN_BUSY,
                 {"still holds", "16.0 MiB"});
    EXPECT_FAILS(cistern_pool_set_limit(pool->get(), 0), CISTERN_INVALID_ARGUMENT, {"granularity"});
    EXPECT_EQ(pool->stats().limit_bytes, 32 * mib);
    EXPECT_TRUE(holds(block, 20 * mib, 1));

    require(cistern_free(block));
    ASSERT_OK(cistern_pool_set_limit(pool->get(), 16 * mib));
    EXPECT_LE(pool->stats().held_bytes, 16 * mib);
    EXPECT_FAILS(cistern_alloc(pool->get(), 20 * mib, 0, &block), CISTERN_OUT_OF_MEMORY, {"limit"});
    ASSERT_OK(cistern_pool_set_limit(pool->get(), SIZE_MAX));
    EXPECT_OK(cistern_alloc(pool->get(), 40 * mib, 0, &block));
}

TEST_P(HeapBudget, ThePeakOfLiveBytesIsExactOnOneThread) {
    std::mt19937 random{3};
    std::vector<char *> blocks;
    size_t live_bytes = 0;
    size_t peak_bytes = 0;
    for (int step = 1; step <= 6000; ++step) {
        if (blocks.empty() || random() % 100 < 51) {
            const size_t size = 1 + random() % (random() % 20 == 0 ? mib : 8 * kib);
            blocks.push_back(random() % 2 == 0 ? pool->alloc(size)
                                               : pool->alloc_on(default_stream(), size));
            live_bytes += block_at(blocks.back()).size;
            peak_bytes = std::max(peak_bytes, live_bytes);
        } else {
            std::swap(blocks[random() % blocks.size()], blocks.back());
            live_bytes -= block_at(blocks.back()).size;
            require(cistern_free(blocks.back()));
            blocks.pop_back();
        }
        if (step % 701 == 0) require(cistern_pool_trim(pool->get(), 0));
        if (step % 100 != 0) continue;
        ASSERT_EQ(pool->stats().peak_live_bytes, peak_bytes) << step;
        require(cistern_pool_reset_peaks(pool->get()));
        peak_bytes = live_bytes;
    }
}

TEST_P(HeapBudget, ThePeakOutlastsTheThreadThatReachedIt) {
    std::thread{[&] { free_all(pool->alloc_many(10, 4 * kib)); }}.join();
    EXPECT_EQ(pool->stats().peak_live_bytes, 40 * kib);
}

TEST_P(HeapBudget, TheInitialSizeServesBlocksOfEverySize) {
    pool.emplace(spec("initial=64MiB"));
    EXPECT_EQ(pool->stats().held_bytes, 64 * mib);
    for (const size_t size : {size_t{16}, 5 * kib, 70 * kib, mib, 60 * mib}) pool->alloc(size);
    EXPECT_EQ(pool->stats().peak_held_bytes, 64 * mib);
    require(cistern_pool_reset(pool->get()));
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(HeapBudget, TheInitialSizeMayBeTheLimit) {
    pool.emplace(spec("initial=33MB,limit=33MB"));
    EXPECT_GE(pool->stats().held_bytes, 30 * mib);
}

TEST_P(HeapBudget, ThePeakLeavesOutWhatIsFreedAndPending) {
    if (gpu == nullptr) GTEST_SKIP() << "nothing is pending on the host";
    void *stream = gpu->create_stream();
    const std::unique_ptr<Stall> stall = gpu->stall(stream);
    for (int count = 0; count < 20; ++count) {
        char *block = pool->alloc(32 * kib);
        require(cistern_free_async(block, stream));
    }
    EXPECT_EQ(pool->stats().peak_live_bytes, 32 * kib);
}

TEST_P(HeapBudget, AnInitialSizeThatCannotBeHeldFailsTheOpen) {
    EXPECT_FAILS(try_open(spec("initial=9MiB,limit=8MiB")), CISTERN_INVALID_ARGUMENT,
                 {"initial", "9.0 MiB"});
    EXPECT_FAILS(try_open(spec("initial=9MiB,idle_limit=8MiB")), CISTERN_INVALID_ARGUMENT,
                 {"initial", "idle"});
    EXPECT_FAILS(try_open(spec("initial=40TiB")), CISTERN_OUT_OF_MEMORY, {"initial"});
}

INSTANTIATE_TEST_SUITE_P(Host, Budget,
                         testing::Values(Pair{{}, "pool=heap"}, Pair{{}, "pool=direct"},
                                         Pair{{}, "pool=arena"}, Pair{{}, "pool=heap,debug=on"}));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, Budget,
                         testing::Values(Pair{Backend::simulated_cuda, "pool=heap"},
                                         Pair{Backend::simulated_cuda,
                                              "pool=heap,backing=native"}));
INSTANTIATE_TEST_SUITE_P(Host, HeapBudget,
                         testing::Values(Pair{{}, "pool=heap"},
                                         Pair{{}, "pool=heap,backing=native"}));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, HeapBudget,
                         testing::Values(Pair{Backend::simulated_cuda, "pool=heap"},
                                         Pair{Backend::simulated_cuda,
                                              "pool=heap,backing=native"}));
INSTANTIATE_TEST_SUITE_P(RealCuda, HeapBudget,
                         testing::Values(Pair{Backend::real_cuda, "pool=heap"},
                                         Pair{Backend::real_cuda, "pool=heap,backing=native"}));

}  // namespace
}  // namespace cistern::test
