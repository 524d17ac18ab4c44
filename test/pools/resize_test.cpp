// What cistern_realloc copies, and how much room it needs.
#include <cistern/handle.h>
#include <cistern/migration.h>
#include <cistern/region.h>

#include <random>
#include <thread>

#include "test/conformance/fixture.hpp"

namespace cistern::test {
namespace {

std::string pattern(size_t size, unsigned seed) {
    std::string bytes(size, '\0');
    std::minstd_rand random{seed};
    // A prime step, so that no two pages look alike.
    for (size_t at = 0; at < size; at += 251) bytes[at] = static_cast<char>(random() | 1);
    return bytes;
}

class Resize : public EveryPool {
protected:
    struct Filled {
        void *ptr;
        std::string bytes;
    };

    Filled filled(size_t size, unsigned seed = 1) {
        Filled block{pool->alloc(size), pattern(size, seed)};
        require(cistern_copy(block.ptr, block.bytes.data(), size));
        return block;
    }

    cistern_status resize(Filled &block, size_t size) {
        const cistern_status status = cistern_realloc(pool->get(), size, 0, &block.ptr);
        if (status == CISTERN_OK) block.bytes.resize(std::min(size, block.bytes.size()));
        return status;
    }

    static bool is_intact(const Filled &block) {
        return read_back(block.ptr, block.bytes.size()) == block.bytes;
    }
};

using ResizePages = Resize;
using ResizeWithFaults = Resize;

TEST_P(Resize, TwoBuffersThatGrowInSmallStepsMoveOnlyAFewTimesTheirSize) {
    constexpr size_t last_size = 3 * mib;
    std::array blocks{filled(512, 1), filled(512, 2)};
    size_t moved_bytes = 0;
    for (size_t size = kib; size <= last_size; size += 512) {
        for (Filled &block : blocks) {
            const void *before = block.ptr;
            require(resize(block, size));
            moved_bytes += block.ptr == before ? 0 : size;
        }
    }
    EXPECT_LT(moved_bytes, 2 * 10 * last_size);
    for (const Filled &block : blocks) EXPECT_TRUE(is_intact(block));
}

TEST_P(Resize, KeepsEveryBlocksContentsInAnyOrder) {
    std::mt19937 random{7};
    std::vector<Filled> blocks;
    for (unsigned seed = 1; seed <= 4; ++seed)
        blocks.push_back(filled(1 + random() % (12 * mib), seed));
    for (unsigned step = 0; step < 24; ++step) {
        Filled &block = blocks[random() % blocks.size()];
        const size_t size = 1 + random() % (random() % 4 == 0 ? 200 * kib : 16 * mib);
        require(resize(block, size));
        ASSERT_TRUE(is_intact(block)) << step;
        ASSERT_GE(block_at(block.ptr).size, size);
        block.bytes = pattern(size, step + 5);
        require(cistern_copy(block.ptr, block.bytes.data(), size));
    }
    for (const Filled &block : blocks) EXPECT_TRUE(is_intact(block));
    for (const Filled &block : blocks) require(cistern_free(block.ptr));
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(ResizePages, ShrinksAndGrowsInPlace) {
    limit_to(64 * mib);
    Filled block = filled(40 * mib);
    const void *base = block.ptr;
    ASSERT_OK(resize(block, 10 * mib));
    EXPECT_EQ(pool->stats().live_bytes, 10 * mib);
    EXPECT_LE(pool->held_after_trim(), 12 * mib);
    ASSERT_OK(resize(block, 64 * mib));
    EXPECT_EQ(block.ptr, base);
    EXPECT_TRUE(is_intact(block));
}

TEST_P(ResizePages, NeedsRoomOnlyForTheDifferenceBetweenTwoNeighbours) {
    limit_to(64 * mib);
    const Filled before = filled(300 * kib, 2);
    Filled block = filled(40 * mib + 1000);
    const Filled after = filled(300 * kib, 3);
    ASSERT_OK(resize(block, 56 * mib));
    EXPECT_TRUE(is_intact(before) && is_intact(block) && is_intact(after));
    EXPECT_EQ(pool->stats().live_blocks, 3U);

    const void *base = block.ptr;
    EXPECT_FAILS(resize(block, 64 * mib), CISTERN_OUT_OF_MEMORY);
    EXPECT_EQ(block.ptr, base);
    EXPECT_TRUE(is_intact(block));
}

TEST_P(ResizePages, NeedsNoMoreRoomForALabelOrARecordedStream) {
    limit_to(64 * mib);
    Filled block = filled(40 * mib);
    filled(300 * kib);
    require(cistern_block_set_label(block.ptr, "grown"));
    uint64_t handle = 0;
    require(cistern_handle_find(pool->get(), "grown", &handle));
    if (gpu != nullptr) require(cistern_record_stream(block.ptr, nullptr));
    ASSERT_OK(resize(block, 56 * mib));
    EXPECT_TRUE(is_intact(block));
    void *last = nullptr;
    EXPECT_OK(cistern_handle_resolve(pool->get(), handle, 56 * mib - 1, &last));
    EXPECT_EQ(address_of(last), address_of(block.ptr) + 56 * mib - 1);
    require(cistern_free(block.ptr));
    EXPECT_FAILS(cistern_handle_find(pool->get(), "grown", &handle), CISTERN_STALE);
}

TEST_P(ResizePages, BuffersThatAreGrownAgainAndAgainReuseTheIdleMemory) {
    for (int round = 0; round < 12; ++round) {
        std::array<void *, 2> blocks{};
        for (size_t size = mib; size <= 16 * mib; size *= 2) {
            for (void *&block : blocks) require(cistern_realloc(pool->get(), size, 0, &block));
        }
        for (void *block : blocks) require(cistern_free(block));
    }
    EXPECT_LE(pool->stats().peak_held_bytes, 80 * mib);
}

TEST_P(ResizePages, ShrinkingKeepsTheIdleLimit) {
    pool.emplace(spec("idle_limit=8MiB"));
    void *block = pool->alloc(128 * mib);
    require(cistern_realloc(pool->get(), mib, 0, &block));
    EXPECT_LE(pool->stats().held_bytes, 40 * mib);
}

TEST_P(ResizePages, LosesNothingToASuspendOnAnotherThread) {
    Filled block = filled(9 * mib);
    std::atomic<bool> is_done{false};
    std::thread other{[&] {
        for (int round = 0; round < 20; ++round) {
            if (cistern_pool_suspend(pool->get(), nullptr) == CISTERN_OK) {
                EXPECT_OK(cistern_pool_resume(pool->get(), nullptr));
            }
            std::this_thread::sleep_for(std::chrono::microseconds(300));
        }
        is_done = true;
    }};
    for (size_t step = 0; !is_done; ++step) {
        void *neighbour = nullptr;
        cistern_alloc(pool->get(), 300 * kib, 0, &neighbour);
        const cistern_status status = resize(block, step % 2 == 0 ? 14 * mib : 9 * mib);
        EXPECT_TRUE(status == CISTERN_OK || status == CISTERN_BUSY) << cistern_last_error();
        EXPECT_OK(cistern_free(neighbour));
    }
    other.join();
    EXPECT_TRUE(is_intact(block));
}

TEST(Realloc, ACopyIsWhollyBeforeAMigrationOrRefused) {
    for (int round = 0; round < 100; ++round) {
        const OpenPool source{"os,pool=direct"};
        const OpenPool target{"os"};
        void *block = source.alloc(4 * kib);
        std::thread other{[&] {
            for (size_t step = 0; cistern_realloc(source.get(), (step % 2 == 0 ? 64 : 4) * kib, 0,
                                                  &block) == CISTERN_OK;)
                ++step;
        }};
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        const cistern_status status =
            cistern_pool_migrate(source.get(), target.get(), nullptr, nullptr);
        other.join();
        ASSERT_EQ(status, CISTERN_OK);
        ASSERT_EQ(target.stats().live_blocks, 1U);
        ASSERT_EQ(source.stats().live_blocks, 0U);
    }
}

TEST(Realloc, AsksEachCallbackOnceForWhatItLacks) {
    const OpenPool pool{"os,limit=64MiB"};
    pool.alloc(30 * mib);
    void *block = pool.alloc(30 * mib);
    std::vector<size_t> sizes;
    const auto note = [](cistern_pool *, size_t size, void *data) {
        static_cast<std::vector<size_t> *>(data)->push_back(size);
    };
    require(cistern_pressure_add_callback(note, &sizes));
    EXPECT_FAILS(cistern_realloc(pool.get(), 50 * mib, 0, &block), CISTERN_OUT_OF_MEMORY);
    cistern_pressure_remove_callback(note, &sizes);
    EXPECT_EQ(sizes, std::vector{20 * mib});
}

TEST(Realloc, KeepsTheMappingsOfAStablePool) {
    const OpenPool pool{"os,backing=stable"};
    void *block = pool.alloc(20 * mib);
    pool.alloc(mib);
    size_t unmapped = 0;
    const auto count = [](cistern_region_event event, const cistern_region_info *, void *data) {
        if (event == CISTERN_REGION_UNMAPPING) ++*static_cast<size_t *>(data);
    };
    require(cistern_region_add_callback(count, &unmapped));
    EXPECT_OK(cistern_realloc(pool.get(), 30 * mib, 0, &block));
    cistern_region_remove_callback(count, &unmapped);
    EXPECT_EQ(unmapped, 0U);
}

TEST_P(ResizePages, LeavesAPinnedPageWhereItIs) {
    Filled block = filled(20 * mib);
    filled(mib);
    char *old = static_cast<char *>(block.ptr);
    require(cistern_region_pin(old + 10 * mib, 1));
    ASSERT_OK(resize(block, 30 * mib));
    EXPECT_TRUE(is_intact(block));
    EXPECT_OK(cistern_region_unpin(old + 10 * mib, 1));
}

TEST_P(ResizeWithFaults, ChangesNothingWhicheverCallOfTheDriverFails) {
    simulated::Control &simulation = *gpu->simulation();
    for (size_t nth = 1;; ++nth) {
        limit_to(16 * mib);
        filled(300 * kib);
        Filled block = filled(7 * mib);
        filled(300 * kib);
        const void *base = block.ptr;
        simulation.fail_call(nth);
        const cistern_status status = resize(block, 11 * mib);
        const bool has_failed = !simulation.failed_call().empty();
        simulation.fail_call(0);
        ASSERT_TRUE(is_intact(block)) << nth;
        ASSERT_TRUE(status == CISTERN_OK || (has_failed && block.ptr == base)) << nth;
        ASSERT_EQ(pool->stats().live_blocks, 3U);
        if (!has_failed) break;
    }
}

INSTANTIATE_TEST_SUITE_P(Host, Resize,
                         testing::Values(Pair{{}, "pool=heap"},
                                         Pair{{}, "pool=heap,backing=native"},
                                         Pair{{}, "pool=heap,shareable=on"},
                                         Pair{{}, "pool=direct"}));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, Resize,
                         testing::Values(Pair{Backend::simulated_cuda, "pool=heap"}));
INSTANTIATE_TEST_SUITE_P(RealCuda, Resize,
                         testing::Values(Pair{Backend::real_cuda, "pool=heap"},
                                         Pair{Backend::real_cuda, "pool=heap,backing=native"}));
INSTANTIATE_TEST_SUITE_P(Host, ResizePages,
                         testing::Values(Pair{{}, "pool=heap"}, Pair{{}, "pool=heap,prefault=on"},
                                         Pair{{}, "pool=heap,shareable=on"}));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, ResizePages,
                         testing::Values(Pair{Backend::simulated_cuda, "pool=heap"}));
INSTANTIATE_TEST_SUITE_P(RealCuda, ResizePages,
                         testing::Values(Pair{Backend::real_cuda, "pool=heap"}));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, ResizeWithFaults,
                         testing::Values(Pair{Backend::simulated_cuda, "pool=heap"}));

}  // namespace
}  // namespace cistern::test
