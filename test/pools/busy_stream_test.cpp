// Created streams that free so often that the pool stops recording an event each time.
#include "test/pools/capture_fixture.hpp"

namespace cistern::test {
namespace {

class BusyStream : public Capture {
protected:
    static constexpr size_t size = 16 * kib;

    void churn(void *on, int frees = 100) {
        for (int count = 0; count < frees; ++count)
            require(cistern_free_async(pool->alloc_on(on, size), on));
    }

    // The last free of a stream that is then destroyed, with a write to the block still held back.
    char *vanish_with_a_write_pending() {
        void *brief = gpu->create_stream();
        churn(brief);
        gpu->synchronize(brief);
        char *block = pool->alloc_on(brief, size);
        held_back = gpu->stall(brief, std::chrono::milliseconds(50));
        gpu->queue_write(block, 1, size, brief);
        require(cistern_free_async(block, brief));
        if (next_owner) next_owner(brief);
        gpu->destroy_stream(brief);
        return block;
    }

    void expect_the_write_to_harm_no_later_owner() {
        const std::vector blocks = pool->exhaust(size);
        EXPECT_EQ(blocks.size(), 2 * mib / size);
        for (char *block : blocks) gpu->queue_write(block, 2, size, stream);
        gpu->synchronize(stream);
        held_back.reset();
        gpu->synchronize_device();
        for (char *block : blocks) EXPECT_TRUE(holds(block, size, 2));
    }

    std::function<void(void *)> next_owner;
    std::unique_ptr<Stall> held_back;
};

INSTANTIATE_TEST_SUITE_P(, BusyStream,
                         testing::Values(CaptureCase{Backend::simulated_cuda, Told::nothing},
                                         CaptureCase{Backend::real_cuda, Told::nothing}),
                         testing::PrintToStringParamName());

TEST_P(BusyStream, RecordsFewEvents) {
    if (gpu->simulation() == nullptr) GTEST_SKIP() << "it counts a simulated driver's calls";
    churn(stream, 5000);
    EXPECT_LT(gpu->simulation()->calls("cuEventRecord"), 100U);
}

TEST_P(BusyStream, KeepsItsLastBlockFromOthersUntilItsWorkHasRun) {
    open("limit=2M");
    vanish_with_a_write_pending();
    expect_the_write_to_harm_no_later_owner();
}

TEST_P(BusyStream, DoesSoTooOnADriverThatUnpinsWithoutWaiting) {
    if (gpu->simulation() == nullptr) GTEST_SKIP() << "it takes a simulated driver";
    become({.unpinning_waits = false}, "limit=2M");
    vanish_with_a_write_pending();
    expect_the_write_to_harm_no_later_owner();
}

TEST_P(BusyStream, DoesSoTooWhenTheNextOwnerFreesTheBlockElsewhere) {
    open("limit=2M");
    next_owner = [&](void *on) {
        char *block = pool->alloc_on(on, size);
        on_another_thread([&] { EXPECT_OK(cistern_free(block)); });
    };
    vanish_with_a_write_pending();
    expect_the_write_to_harm_no_later_owner();
}

TEST_P(BusyStream, IsWaitedForWithoutSpoilingACaptureThatThePoolNeverSaw) {
    for (const bool is_blocking : {false, true}) {
        vanish_with_a_write_pending();
        Graph &graph = begin(new_stream(is_blocking));
        const auto trim = [&] { EXPECT_EQ(pool->held_after_trim(), 0U); };
        is_blocking ? trim() : on_another_thread(trim);
        EXPECT_TRUE(held_back->released());
        EXPECT_TRUE(graph.try_end());
        held_back.reset();
    }
}

TEST_P(BusyStream, LeavesItsLargeBlocksToOtherStreamsWithNoWait) {
    char *large = pool->alloc_on(stream, 64 * mib);
    churn(stream, 1);
    held_back = gpu->stall(stream);
    ASSERT_OK(cistern_free_async(large, stream));
    churn(stream);
    const size_t held_bytes = pool->stats().held_bytes;
    void *other = new_stream();
    for (const size_t bytes : {60 * mib, 70 * mib})
        ASSERT_OK(cistern_free_async(pool->alloc_on(other, bytes), other));
    EXPECT_LE(pool->stats().held_bytes, held_bytes + 40 * mib);
    EXPECT_FALSE(held_back->released());
    held_back.reset();
}

TEST_P(BusyStream, RecordsFewEventsForLargeBlocksUnlessAnotherStreamComesForThem) {
    if (gpu->simulation() == nullptr) GTEST_SKIP() << "it counts a simulated driver's calls";
    const auto records_in_churn = [&] {
        const size_t before = gpu->simulation()->calls("cuEventRecord");
        for (size_t count = 0; count < 2000; ++count)
            require(cistern_free_async(pool->alloc_on(stream, mib + count % 7 * kib), stream));
        return gpu->simulation()->calls("cuEventRecord") - before;
    };
    require(cistern_free_async(pool->alloc_on(stream, 512 * mib), stream));
    EXPECT_LT(records_in_churn(), 200U);
    pool->alloc_on(new_stream(), 256 * mib);
    EXPECT_GE(records_in_churn(), 2000U);
}

TEST_P(BusyStream, ThatVanishesKeepsOnlyItsLastLargeBlocksFromOthers) {
    void *brief = gpu->create_stream();
    require(cistern_free_async(pool->alloc_on(brief, 128 * mib), brief));
    char *before = pool->alloc_on(brief, 50 * mib);
    char *last = pool->alloc_on(brief, 2 * mib);
    churn(brief);
    // A driver may load the kernel for a size of write at its first use, and wait for the device.
    for (const size_t bytes : {mib, 2 * mib}) gpu->queue_write(before, 1, bytes, brief);
    require(cistern_free_async(before, brief));
    gpu->synchronize(brief);
    held_back = gpu->stall(brief);
    gpu->queue_write(last, 1, 2 * mib, brief);
    require(cistern_free_async(last, brief));
    gpu->destroy_stream(brief);

    const size_t held_bytes = pool->stats().held_bytes;
    std::vector<char *> blocks;
    for (int count = 0; count < 120; ++count) blocks.push_back(pool->alloc_on(stream, mib));
    EXPECT_EQ(pool->stats().held_bytes, held_bytes);
    for (int count = 0; count < 20; ++count) blocks.push_back(pool->alloc_on(stream, mib));
    for (char *block : blocks) gpu->queue_write(block, 2, mib, stream);
    EXPECT_FALSE(held_back->released());
    gpu->synchronize(stream);
    held_back.reset();
    gpu->synchronize_device();
    for (char *block : blocks) EXPECT_TRUE(holds(block, mib, 2));
}

TEST_P(BusyStream, ManyThatVanishStrandLittle) {
    size_t held_bytes = 0;
    for (int count = 0; count < 300; ++count) {
        void *brief = gpu->create_stream();
        churn(brief, 70);
        gpu->destroy_stream(brief);
        if (count == 100) held_bytes = pool->stats().held_bytes;
    }
    EXPECT_LE(pool->stats().held_bytes, held_bytes + 2 * mib);
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

}  // namespace
}  // namespace cistern::test
