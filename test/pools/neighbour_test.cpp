// What the heap pool does to its neighbours: other threads, streams, contexts and captures.
#include <future>

#include "test/support/gpu_pool.hpp"

namespace cistern::test {
namespace {

using namespace std::chrono_literals;

class Neighbours : public testing::Test {
protected:
    ~Neighbours() override { expect_driver_left_clean(*gpu); }

    // The call is left waiting for the stall, while this thread must still be able to use the pool.
    static void expect_pool_usable_during(const OpenPool &pool, Stall &stall,
                                          const std::function<bool()> &has_begun) {
        auto trimmed = std::async(std::launch::async, cistern_pool_trim, pool.get(), 0);
        while (!has_begun() && !stall.released()) std::this_thread::sleep_for(1ms);
        EXPECT_OK(cistern_free(pool.alloc(100 * kib)));
        EXPECT_FALSE(stall.released());
        stall.release();
        EXPECT_EQ(trimmed.get(), CISTERN_OK);
    }

    std::unique_ptr<Gpu> gpu = open_gpu(Backend::simulated_cuda);
};

TEST_F(Neighbours, ATrimThatWaitsInTheDriversFreeHoldsUpNoOtherThread) {
    const OpenPool pool(gpu->spec("backing=native"));
    (void)pool.alloc(100 * kib);
    ASSERT_OK(cistern_free(pool.alloc(32 * mib)));
    const auto stall = gpu->stall(gpu->create_stream(), 5s);
    expect_pool_usable_during(pool, *stall,
                              [&] { return gpu->simulation()->calls("cuMemFree_v2") != 0; });
}

TEST_F(Neighbours, ATrimThatWaitsForTheWholeContextHoldsUpNoOtherThread) {
    const OpenPool pool(gpu->spec());
    void *recorded = gpu->create_stream();
    char *block = pool.alloc(32 * mib);
    ASSERT_OK(cistern_record_stream(block, recorded));
    ASSERT_OK(cistern_free(block));
    const auto stall = gpu->stall(recorded, 5s);
    expect_pool_usable_during(pool, *stall,
                              [&] { return gpu->simulation()->calls("cuMemHostUnregister") != 0; });
}

TEST_F(Neighbours, StreamsThatComeAndGoSpoilNoCapture) {
    const OpenPool pool(gpu->spec());
    void *captured = gpu->create_stream();
    gpu->begin_capture(captured);
    for (int round = 0; round < 100; ++round) {
        void *stream = gpu->create_stream();
        char *block = pool.alloc(100 * kib);
        ASSERT_OK(cistern_record_stream(block, stream));
        ASSERT_OK(cistern_free(block));
        gpu->destroy_stream(stream);
    }
    EXPECT_TRUE(gpu->end_capture(captured));
}

TEST_F(Neighbours, BlocksRecordedOnStreamsThatHaveVanishedComeBackInTheEnd) {
    const OpenPool pool(gpu->spec());
    for (int round = 0; round < 500; ++round) {
        void *stream = gpu->create_stream();
        char *block = pool.alloc(32 * mib);
        ASSERT_OK(cistern_record_stream(block, stream));
        ASSERT_OK(cistern_free(block));
        gpu->destroy_stream(stream);
        gpu->simulation()->run_all();
    }
    EXPECT_LE(pool.stats().peak_held_bytes, 64 * (32 * mib));
}

TEST_F(Neighbours, AStreamDoesNotWaitForAPendingBlockThatIsTooSmallForIt) {
    const OpenPool pool(gpu->spec("streams=declared"));
    void *const streams[]{gpu->create_stream(), gpu->create_stream(), gpu->create_stream()};
    char *block = pool.alloc_on(streams[0], 2 * mib);
    (void)pool.alloc(2 * mib);
    const auto stall = gpu->stall(streams[1], 5s);
    ASSERT_OK(cistern_record_stream(block, streams[1]));
    const auto other_stall = gpu->stall(streams[0], 5s);
    ASSERT_OK(cistern_free_async(block, streams[0]));
    (void)pool.alloc_on(streams[2], 64 * mib);
    gpu->synchronize(streams[2]);
    EXPECT_FALSE(stall->released());
}

TEST_F(Neighbours, AReleaseAndATrimLeaveNoEventInTheStreamsContext) {
    for (const char *keys : {"streams=checked", "streams=declared"}) {
        const OpenPool pool(gpu->spec(keys));
        gpu->set_current_context(gpu->create_context());
        void *stream = gpu->create_stream();
        ASSERT_OK(cistern_free_async(pool.alloc_on(stream, mib), stream));
        ASSERT_OK(cistern_stream_release(pool.get(), stream));
        ASSERT_EQ(pool.held_after_trim(), 0U);
        EXPECT_EQ(gpu->simulation()->resources().events, 0U);
        gpu->set_current_context(nullptr);
    }
}

TEST_F(Neighbours, ARequestThatTheDeviceCannotMeetTakesNoneOfIt) {
    gpu = open_gpu(Backend::simulated_cuda, {.capacity_bytes = 4 * gib});
    const OpenPool pool(gpu->spec());
    void *others = gpu->driver_alloc(CISTERN_MEMORY_DEVICE, 3 * gib);
    void *ptr = nullptr;
    EXPECT_FAILS(cistern_alloc(pool.get(), 2 * gib, 0, &ptr), CISTERN_OUT_OF_MEMORY,
                 {"1.0 GiB free on the device"});
    EXPECT_EQ(pool.stats().peak_held_bytes, 0U);
    gpu->driver_free(CISTERN_MEMORY_DEVICE, others);
}

TEST_F(Neighbours, AutoGivesTheKindOfMemoryThatWasAskedForOrSaysWhyNot) {
    EXPECT_STREQ(OpenPool("auto,memory=host").provider_info().name, "os");
    EXPECT_EQ(OpenPool("auto,memory=pinned" + gpu->spec_suffix()).provider_info().kind,
              CISTERN_MEMORY_PINNED);
    EXPECT_FAILS(try_open("auto,memory=managed,driver=/no/such/driver.so"), CISTERN_UNAVAILABLE,
                 {"no GPU here has managed memory", "cuda: ", "/no/such/driver.so"});
}

}  // namespace
}  // namespace cistern::test
