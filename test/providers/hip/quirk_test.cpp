// What HIP's releases get wrong, and a pool must get right all the same: on the simulated ones,
// which imitate each fault, and on the real one.
#include <future>

#include "test/providers/vendors/every_gpu.hpp"
#include "test/support/gpu_hip.hpp"
#include "test/support/variable.hpp"

#ifndef _WIN32
#include "test/sharing/peer.hpp"
#endif

namespace cistern::test {
namespace {

using namespace std::chrono_literals;

class HipQuirk : public EveryGpu {
protected:
    [[nodiscard]] bool is_hip7() const { return hip_version(GetParam()) >= gpu::hip::release(7); }

    [[nodiscard]] std::string paged_spec() const {
        return gpu->spec(gpu->spec_suffix().ends_with("=on") ? "" : "virtual_memory=on");
    }

    // The pool's only block, freed on the stream behind a write of 1.
    char *free_behind_a_write(const OpenPool &pool, void *stream) {
        char *block = pool.alloc_on(stream, whole);
        gpu->queue_write(block, 1, whole, stream);
        require(cistern_free_async(block, stream));
        return block;
    }

    static constexpr size_t whole = 2 * mib;
    static constexpr const char *one_block = "limit=2M,backing=native";
};

INSTANTIATE_TEST_SUITE_P(, HipQuirk,
                         testing::Values(Backend::simulated_hip6, Backend::simulated_hip7,
                                         Backend::real_hip),
                         testing::PrintToStringParamName());

TEST_P(HipQuirk, MemoryFreedOnAStreamThatIsGoneServesEveryKindOfTaker) {
    const OpenPool pool{gpu->spec(one_block)};
    void *taker = new_stream();
    const std::array<std::function<void()>, 3> ways{
        [&] { EXPECT_OK(cistern_free(pool.alloc(whole))); },
        [&] { EXPECT_OK(cistern_free_async(pool.alloc_on(taker, whole), taker)); },
        [&] { EXPECT_EQ(pool.held_after_trim(), 0U); }};
    for (const auto &take : ways) {
        void *brief = gpu->create_stream();
        free_behind_a_write(pool, brief);
        gpu->destroy_stream(brief);
        take();
    }
}

// HIP forgets the stream first, and then waits for its work.
TEST_P(HipQuirk, ATakerWaitsForAStreamThatAnotherThreadIsDestroying) {
#ifdef _WIN32
    GTEST_SKIP() << "streams wait for events here";
#endif
    const OpenPool pool{gpu->spec(one_block)};
    void *taker = new_stream();
    void *brief = gpu->create_stream();
    const auto stall = gpu->stall(brief);
    free_behind_a_write(pool, brief);
    const auto destroyed = std::async(std::launch::async, [&] { gpu->destroy_stream(brief); });
    EXPECT_EQ(destroyed.wait_for(50ms), std::future_status::timeout);
    char *block = pool.alloc_on(taker, whole);
    gpu->queue_write(block, 2, whole, taker);
    std::this_thread::sleep_for(20ms);
    EXPECT_FALSE(stall->released());
    stall->release();
    destroyed.wait();
    gpu->synchronize(taker);
    EXPECT_TRUE(holds(block, whole, 2));
}

TEST_P(HipQuirk, ACaptureGetsTheMemoryOfItsStreamsWarmUp) {
    for (void *stream : {new_stream(), gpu->per_thread_stream()}) {
        const OpenPool pool{gpu->spec(one_block)};
        const char *warm = free_behind_a_write(pool, stream);
        gpu->synchronize(stream);
        gpu->begin_capture(stream);
        cistern_capture *bracket = nullptr;
        require(cistern_capture_begin(pool.get(), stream, &bracket));
        EXPECT_EQ(pool.alloc_on(stream, whole), warm);
        EXPECT_TRUE(gpu->end_capture(stream));
        cistern_capture_release(bracket);
    }
}

TEST_P(HipQuirk, TheHostWaitsForWorkFromBeforeAStreamsCapture) {
    const OpenPool pool{gpu->spec(one_block)};
    void *stream = new_stream();
    const auto stall = gpu->stall(stream, 50ms);
    const char *block = free_behind_a_write(pool, stream);
    gpu->begin_capture(stream);
    EXPECT_EQ(pool.alloc(whole), block);
    EXPECT_TRUE(stall->released());
    EXPECT_TRUE(gpu->end_capture(stream));
}

// So on HIP it does not matter when a capture begins, as the pool turns to the default stream.
TEST_P(HipQuirk, UsingTheDefaultStreamSpoilsNoCaptureOfABlockingOne) {
    const OpenPool pool{gpu->spec()};
    char *block = pool.alloc(kib);
    void *blocking = gpu->create_stream(true);
    gpu->begin_capture(blocking, CaptureMode::relaxed);
    gpu->queue_write(block, 1, kib, nullptr);
    (void)gpu->is_idle(nullptr);
    gpu->synchronize(nullptr);
    EXPECT_TRUE(gpu->end_capture(blocking));
    EXPECT_TRUE(holds(block, kib, 1));
    gpu->destroy_stream(blocking);
}

TEST_P(HipQuirk, ATakerComesAfterAStreamThatIsBeingDestroyedWhereHipCannotWaitForAWord) {
    // A real runtime has read its settings by now, and the test's own stalls need that.
    const VariableScope setting{"AMD_DIRECT_DISPATCH", "0"};
    const OpenPool pool{gpu->spec(one_block)};
    for (void *taker : {new_stream(), static_cast<void *>(nullptr)}) {
        void *brief = gpu->create_stream();
        const auto stall = gpu->stall(brief, 300ms);
        free_behind_a_write(pool, brief);
        const auto destroyed = std::async(std::launch::async, [&] { gpu->destroy_stream(brief); });
        destroyed.wait_for(50ms);
        char *block = pool.alloc_on(taker, whole);
        gpu->queue_write(block, 2, whole, taker);
        gpu->synchronize(taker);
        destroyed.wait();
        EXPECT_TRUE(holds(block, whole, 2));
        EXPECT_OK(cistern_free(block));
    }
    EXPECT_TRUE(gpu->simulation() == nullptr || simulation().calls("hipStreamWaitValue64") == 0);
}

TEST_P(HipQuirk, VirtualMemoryServesBlocksOfAnySizeAndFillsThemWhole) {
    const OpenPool pool{paged_spec()};
    std::vector<std::pair<char *, size_t>> blocks;
    for (const size_t size : {2 * mib, 8 * mib, 2 * mib, 41 * mib + 12, 6 * mib, 300 * kib}) {
        char *block = blocks.emplace_back(pool.alloc(size), size).first;
        const std::string pattern(4, static_cast<char>(blocks.size()));
        EXPECT_OK(cistern_fill(block, pattern.data(), pattern.size(), size));
    }
    unsigned char value = 0;
    for (const auto &[block, size] : blocks) {
        EXPECT_TRUE(holds(block, size, ++value));
        EXPECT_OK(cistern_free(block));
    }
    EXPECT_EQ(pool.held_after_trim(), 0U);
}

TEST_P(HipQuirk, AResetTakesAPoolsPagesToo) {
    OpenPool old{paged_spec()};
    char *live = old.alloc_painted(5 * mib, 1);
    require(cistern_free(old.alloc(kib)));
    ASSERT_TRUE(gpu->reset_device());
    const OpenPool fresh{paged_spec()};
    char *kept = fresh.alloc_painted(5 * mib, 2);
    void *block = nullptr;
    EXPECT_FAILS(cistern_alloc(old.get(), kib, 0, &block), CISTERN_UNAVAILABLE, {"has been reset"});
    EXPECT_OK(cistern_free(live));
    EXPECT_OK(old.close());
    EXPECT_TRUE(holds(kept, 5 * mib, 2));
}

TEST_P(HipQuirk, ManagedMemoryInACaptureWorksOrIsRefusedAndLeavesItIntact) {
    const OpenPool pool{gpu->spec("memory=managed")};
    void *stream = new_stream();
    char *advised = pool.alloc(whole, whole);
    ASSERT_OK(cistern_advise(advised, whole, CISTERN_ADVICE_READ_MOSTLY, 0));
    gpu->begin_capture(stream);
    void *more = nullptr;
    const cistern_status status = cistern_alloc(pool.get(), 256 * mib, 0, &more);
    if (is_hip7() && status != CISTERN_OK) {
        EXPECT_FAILS(status, CISTERN_UNSUPPORTED, {"end the capture"});
    } else {
        EXPECT_OK(status);
    }
    EXPECT_OK(cistern_free(advised));
    EXPECT_TRUE(gpu->end_capture(stream));
}

#ifndef _WIN32

TEST_P(HipQuirk, ExportedMemoryGoesBackOrIsCountedAndUsedAgain) {
    constexpr size_t size = 64 * mib;
    const Peer importer{gpu->spec(), GetParam()};
    const auto share_and_free = [&](const OpenPool &pool) {
        char *block = pool.alloc(size);
        paint(block, kib, 5);
        char *imported = importer.open(handle_of(block));
        EXPECT_TRUE(importer.holds(imported, kib, 5));
        importer.close(imported);
        require(cistern_free(block));
    };
    (void)importer.usage();
    paint(OpenPool{gpu->spec()}.alloc(kib), kib, 0);  // HIP takes memory of its own at first
    const size_t before = gpu->free_bytes();
    const auto taken_bytes = [&] { return before - std::min(before, gpu->free_bytes()); };
    constexpr size_t hips_own_bytes = 16 * mib;
    for (const char *keys : {"shareable", "shareable", "shareable,pool=direct", "shareable"}) {
        SCOPED_TRACE(keys);
        const OpenPool pool{gpu->spec(keys)};
        for (int round = 0; round < 3; ++round) {
            share_and_free(pool);
            const size_t held_bytes = pool.held_after_trim();
            if (std::strstr(keys, "direct") == nullptr) {
                EXPECT_EQ(held_bytes, is_hip7() ? size : 0);
            }
            EXPECT_LE(taken_bytes(), (is_hip7() ? size : 0) + hips_own_bytes);
        }
    }
}

TEST_P(HipQuirk, ExportedBlocksThatGrowHoldAFewTimesTheLargestAtMost) {
    constexpr size_t largest = 120 * mib;
    const Peer importer{gpu->spec(), GetParam()};
    const OpenPool pool{gpu->spec("shareable")};
    for (size_t size = 2 * mib; size <= largest; size += 2 * mib) {
        char *block = pool.alloc(size);
        importer.close(importer.open(handle_of(block)));
        require(cistern_free(block));
    }
    EXPECT_LE(pool.held_after_trim(), 4 * largest);
}

#endif

using SimulatedHipQuirk = HipQuirk;
INSTANTIATE_TEST_SUITE_P(, SimulatedHipQuirk,
                         testing::Values(Backend::simulated_hip6, Backend::simulated_hip7),
                         testing::PrintToStringParamName());

TEST_P(SimulatedHipQuirk, AResetOfTheOnlyDeviceTakesPinnedMemoryAndThePoolsCounters) {
    become({.device_count = 1});
    for (int life = 0; life < 2; ++life) {
        OpenPool pool{gpu->spec("memory=pinned")};
        free_behind_a_write(pool, gpu->create_stream());
        ASSERT_TRUE(gpu->reset_device());
        EXPECT_OK(pool.close());
    }
    EXPECT_EQ(simulation().calls("hipHostFree"), 0U);
}

// HIP calls a stream busy for a moment after it has written a word.
TEST_P(SimulatedHipQuirk, AFullPoolTakesAFreeSlotFromAStreamThatIsNeverSeenIdle) {
    const OpenPool pool{gpu->spec(one_block)};
    const OpenPool other{gpu->spec()};
    char *elsewhere = other.alloc(kib);
    char *spare = pool.alloc_on(nullptr, kib);
    for (void *next = nullptr;
         cistern_alloc_async(pool.get(), kib, 0, nullptr, &next) == CISTERN_OK;) {
    }
    require(cistern_free_async(spare, nullptr));
    const simulated::Control::Interruption keep_busy = [&](std::string_view call) {
        if (call == "hipStreamQuery") gpu->queue_write(elsewhere, 1, kib, nullptr);
    };
    simulation().interrupt_own_calls(&keep_busy);
    void *block = nullptr;
    EXPECT_OK(cistern_alloc(pool.get(), kib, 0, &block));
    simulation().interrupt_own_calls(nullptr);
    EXPECT_EQ(block, spare);
    gpu->synchronize(nullptr);
}

TEST_P(SimulatedHipQuirk, WhatTheProviderKeepsForTheProcessDoesNotGrow) {
    void *stream = new_stream();
    constexpr size_t pools = 300;
    for (size_t count = 0; count < pools; ++count)
        free_behind_a_write(OpenPool{gpu->spec(one_block)}, stream);
    EXPECT_EQ(simulation().calls("hipHostMalloc"), 1U);
    EXPECT_EQ(simulation().calls("hipMalloc"), pools + 1);
}

}  // namespace
}  // namespace cistern::test
