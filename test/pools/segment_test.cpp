// How tight a pool of plain allocations stays, and what it asks of the driver for that.
#include <cistern/region.h>

#include <atomic>
#include <random>
#include <thread>

#include "test/support/gpu_pool.hpp"

namespace cistern::test {
namespace {

struct PlainCase {
    Backend backend;
    const char *keys;
    const char *name;
    bool frees_in_order = false;
};

void PrintTo(const PlainCase &which, std::ostream *out) {
    *out << which.name;
}

class Segments : public testing::TestWithParam<PlainCase> {
protected:
    void SetUp() override {
        gpu = open_gpu(GetParam().backend, {.order = simulated::Order::eager,
                                            .ordered_frees = GetParam().frees_in_order});
        if (gpu == nullptr) GTEST_SKIP() << "no such GPU here";
        stream = gpu->create_stream();
        open();
        require(cistern_region_add_callback(count, &taken));
    }

    void TearDown() override {
        if (gpu == nullptr) return;
        cistern_region_remove_callback(count, &taken);
        pool.reset();
        gpu->destroy_stream(stream);
        expect_driver_left_clean(*gpu);
    }

    void open(const std::string &keys = "") {
        pool.reset();
        pool.emplace(gpu->spec(GetParam().keys + keys));
    }

    static void count(cistern_region_event event, const cistern_region_info * /*region*/,
                      void *taken) {
        if (event == CISTERN_REGION_MAPPED) ++*static_cast<std::atomic<size_t> *>(taken);
    }

    void use_scratch(size_t size) {
        char *block = pool->alloc_on(stream, size);
        gpu->queue_write(block, 1, 4 * kib, stream);
        require(cistern_free_async(block, stream));
    }

    // Steps of a job whose batch varies: each keeps a block of every layer, and ends with a larger
    // one. False if the pool refused a block.
    bool run_job(unsigned seed) {
        std::mt19937 random{seed};
        bool has_fitted = true;
        for (int step = 0; step < 12 && has_fitted; ++step) {
            const size_t unit = 256 * kib + random() % mib;
            std::vector<void *> kept;
            for (const size_t units : {1U, 4U, 2U, 9U, 1U, 4U, 2U, 9U, 3U, 3U, 1U, 24U}) {
                void *scratch = nullptr;
                has_fitted =
                    has_fitted &&
                    cistern_alloc_async(pool->get(), 2 * unit, 0, stream, &scratch) == CISTERN_OK &&
                    cistern_alloc_async(pool->get(), units * unit, 0, stream,
                                        &kept.emplace_back()) == CISTERN_OK;
                require(cistern_free_async(scratch, stream));
            }
            // So that the pool is idle only between jobs.
            if (step == 0)
                has_fitted = has_fitted && cistern_alloc_async(pool->get(), 6 * mib, 0, stream,
                                                               &weights_) == CISTERN_OK;
            for (; !kept.empty(); kept.pop_back()) require(cistern_free_async(kept.back(), stream));
        }
        require(cistern_free_async(std::exchange(weights_, nullptr), stream));
        return has_fitted;
    }

    std::unique_ptr<Gpu> gpu;
    std::optional<OpenPool> pool;
    void *stream = nullptr;
    std::atomic<size_t> taken{0};

private:
    void *weights_ = nullptr;
};

TEST_P(Segments, AScratchBufferThatGrowsHoldsLittleMoreThanItsSize) {
    for (size_t size = 40 * mib; size <= 80 * mib; size += 2 * mib) use_scratch(size);
    EXPECT_EQ(pool->stats().peak_held_bytes, 80 * mib);
}

TEST_P(Segments, StayUntilATrimIfTheSpecSaysSo) {
    open(",replace=off");
    for (const size_t size : {40 * mib, 50 * mib}) use_scratch(size);
    EXPECT_EQ(pool->stats().held_bytes, 90 * mib);
}

TEST_P(Segments, OneThatIsPinnedStays) {
    char *block = pool->alloc(40 * mib);
    require(cistern_region_pin(block, 1));
    require(cistern_free(block));
    use_scratch(50 * mib);
    EXPECT_GE(pool->stats().held_bytes, 90 * mib);
    EXPECT_OK(cistern_region_unpin(block, 1));
}

TEST_P(Segments, WorkThatDoesNotEndHoldsUpNoAllocation) {
    void *other = gpu->create_stream();
    char *kept = pool->alloc_on(other, 4 * mib);
    use_scratch(40 * mib);
    const std::unique_ptr<Stall> stall = gpu->stall(other);
    require(cistern_free_async(kept, other));
    for (const size_t size : {50 * mib, 60 * mib}) use_scratch(size);
    EXPECT_FALSE(stall->released());
    const bool frees_gently = (pool->provider_info().flags & CISTERN_PROVIDER_GENTLE_FREE) != 0;
    EXPECT_EQ(pool->stats().held_bytes, frees_gently ? 64 * mib : 154 * mib);

    stall->release();
    gpu->synchronize(other);
    use_scratch(70 * mib);
    EXPECT_EQ(pool->stats().held_bytes, 70 * mib);
    retire_stream(*gpu, other, *pool, "streams=declared");
}

TEST_P(Segments, OneThatTheDriverWillNotFreeFailsNoAllocation) {
    if (GetParam().backend != Backend::simulated_cuda || GetParam().frees_in_order)
        GTEST_SKIP() << "it names a call of CUDA's";
    use_scratch(40 * mib);
    gpu->simulation()->fail_call(
        1, simulated::Failure::unknown,
        pool->provider_info().kind == CISTERN_MEMORY_PINNED ? "cuMemFreeHost" : "cuMemFree_v2");
    use_scratch(50 * mib);
    EXPECT_NE(gpu->simulation()->failed_call(), "");
    EXPECT_EQ(pool->stats().held_bytes, 90 * mib);
}

TEST_P(Segments, ThreadsThatMissTogetherEachGiveBackTheirOwn) {
    std::vector<std::jthread> threads;
    for (size_t thread = 0; thread < 4; ++thread) {
        threads.emplace_back([this, thread] {
            for (size_t step = 0; step < 24; ++step) {
                void *block = nullptr;
                EXPECT_OK(cistern_alloc(pool->get(), (8 + 4 * step + thread) * mib / 4, 0, &block));
                EXPECT_OK(cistern_free(block));
            }
        });
    }
    threads.clear();
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(Segments, AJobThatRepeatsItselfStopsCallingTheDriver) {
    for (unsigned seed = 1; seed <= 3; ++seed) {
        open();
        for (int pass = 0; pass < 3; ++pass) ASSERT_TRUE(run_job(seed));
        taken = 0;
        ASSERT_TRUE(run_job(seed));
        EXPECT_EQ(taken, 0U) << seed;
    }
}

TEST_P(Segments, AJobThatFittedUnderALimitFitsAgain) {
    if (gpu->simulation() == nullptr) GTEST_SKIP() << "it takes too long on a real driver";
    size_t fitted = 0;
    for (unsigned seed = 1; seed <= 4; ++seed) {
        for (size_t limit = 76; limit <= 112; limit += 4) {
            open(",limit=" + std::to_string(limit * mib));
            if (!run_job(seed)) continue;
            ++fitted;
            for (int pass = 2; pass <= 3; ++pass)
                EXPECT_TRUE(run_job(seed)) << seed << " under " << limit << " MiB, pass " << pass;
        }
    }
    EXPECT_GT(fitted, 10U);
}

TEST_P(Segments, ASmallerBlockLeavesRoomForTheLargeOneThatFitted) {
    for (const size_t size : {size_t{1}, kib, 100 * kib, mib, 8 * mib}) {
        open(",limit=64MiB");
        use_scratch(48 * mib);
        pool->alloc_on(stream, size);
        void *again = nullptr;
        EXPECT_OK(cistern_alloc_async(pool->get(), 48 * mib, 0, stream, &again)) << size;
    }
}

TEST_P(Segments, ASmallBlockDoesNotKeepALargeSegmentFromATrim) {
    char *large = pool->alloc(31 * mib);
    pool->alloc(kib);
    require(cistern_free(large));
    pool->alloc(20 * kib);
    EXPECT_EQ(pool->held_after_trim(), 2 * mib);
}

TEST_P(Segments, OneThatIsKeptForLargeBlocksStillServesWhenNothingElseCan) {
    open(",limit=32MiB");
    use_scratch(32 * mib);
    taken = 0;
    pool->alloc_on(stream, kib);
    for (int count = 0; count < 31; ++count) pool->alloc_on(stream, mib);
    EXPECT_EQ(taken, 0U);
}

INSTANTIATE_TEST_SUITE_P(
    , Segments,
    testing::Values(
        PlainCase{Backend::simulated_cuda, "backing=native", "SimulatedCuda"},
        PlainCase{Backend::simulated_cuda, "memory=pinned,streams=declared", "SimulatedPinned"},
        PlainCase{Backend::simulated_cuda, "backing=native", "SimulatedOrderedFrees", true},
        PlainCase{Backend::simulated_hip7, "backing=auto", "SimulatedHip7"},
        PlainCase{Backend::simulated_level_zero, "backing=auto", "SimulatedLevelZero"},
        PlainCase{Backend::real_cuda, "backing=native", "RealCuda"},
        PlainCase{Backend::real_cuda, "memory=managed", "RealCudaManaged"},
        PlainCase{Backend::real_cuda, "memory=pinned", "RealCudaPinned"},
        PlainCase{Backend::real_hip, "backing=auto", "RealHip"},
        PlainCase{Backend::real_level_zero, "backing=auto", "RealLevelZero"}),
    testing::PrintToStringParamName());

// The pool cannot know of this stream, so only the driver's own free decides.
TEST(RealCudaSegments, GoBackBesideAKernelThatWaitsForTheHost) {
    const std::unique_ptr<Gpu> gpu = open_gpu(Backend::real_cuda);
    if (gpu == nullptr) GTEST_SKIP() << "no such GPU here";
    const OpenPool pool{gpu->spec("backing=native")};
    require(cistern_free(pool.alloc(400 * mib)));
    const std::unique_ptr<Stall> stall = gpu->stall(gpu->create_stream());
    const size_t free_bytes = gpu->free_bytes();
    pool.alloc(500 * mib);
    EXPECT_FALSE(stall->released());
    EXPECT_LT(free_bytes - gpu->free_bytes(), 200 * mib);
}

}  // namespace
}  // namespace cistern::test
