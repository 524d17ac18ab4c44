// A GPU pool leaves the thread's context, its capture mode and every capture as it found them.
#include <sys/mman.h>

#include "test/providers/fixture.hpp"
#include "test/support/child.hpp"

namespace cistern::test {
namespace {

using namespace std::chrono_literals;

const std::vector<std::string> configurations{"pool=heap",     "streams=declared", "backing=native",
                                              "memory=pinned", "memory=managed",   "pool=direct"};

using Guest = EitherGpu;
CISTERN_ON_EITHER_GPU(Guest);

TEST_P(Guest, LeavesTheContextAndCaptureModeAsItFoundThem) {
    const std::array<void *, 3> contexts{nullptr, gpu->primary_context(), gpu->create_context()};
    for (void *context : contexts) {
        gpu->set_current_context(context);
        gpu->set_capture_mode(CaptureMode::thread_local_only);
        for (const std::string &keys : configurations) {
            expect_working(OpenPool{gpu->spec(keys)});
            void *ptr = nullptr;
            const OpenPool direct{gpu->spec("pool=direct")};
            EXPECT_FAILS(cistern_alloc(direct.get(), size_t{1} << 50, 0, &ptr),
                         CISTERN_OUT_OF_MEMORY);
            EXPECT_EQ(gpu->current_context(), context) << keys;
            EXPECT_EQ(gpu->capture_mode(), CaptureMode::thread_local_only) << keys;
        }
    }
    gpu->set_capture_mode(CaptureMode::global);
}

TEST_P(Guest, APoolWithNoStreamOrderRefusesACapturingStreamAndLeavesItsCaptureIntact) {
    void *stream = gpu->create_stream();
    for (const char *keys : {"pool=direct", "pool=direct,memory=managed"}) {
        const OpenPool pool{gpu->spec(keys)};
        char *block = pool.alloc_on(stream, kib);
        void *ptr = nullptr;
        gpu->begin_capture(stream);
        EXPECT_FAILS(cistern_alloc_async(pool.get(), kib, 0, stream, &ptr), CISTERN_UNSUPPORTED,
                     {"captur"});
        EXPECT_FAILS(cistern_free_async(block, stream), CISTERN_UNSUPPORTED, {"captur"});
        EXPECT_OK(cistern_fill_async(block, "x", 1, kib, stream));
        EXPECT_FAILS(cistern_stream_synchronize(pool.get(), stream), CISTERN_UNSUPPORTED,
                     {"captur"});
        EXPECT_TRUE(gpu->end_capture(stream)) << keys;
        EXPECT_OK(cistern_free_async(block, stream));
    }
    gpu->destroy_stream(stream);
}

TEST_P(Guest, SpoilsNoCaptureByGrowingCopyingOrTrimmingOnAnyThread) {
    void *captured = gpu->create_stream();
    void *other = gpu->create_stream();
    for (const std::string &keys : configurations) {
        const OpenPool pool{gpu->spec(keys)};
        const auto work = [&] {
            EXPECT_OK(cistern_free_async(pool.alloc_on(other, 40 * mib), other));
            expect_working(pool);
        };
        gpu->begin_capture(captured);
        work();
        on_another_thread(work);
        EXPECT_TRUE(gpu->end_capture(captured)) << keys;
    }
    gpu->destroy_stream(other);
    gpu->destroy_stream(captured);
}

TEST_P(Guest, KeepsOffTheDefaultStreamWhileABlockingStreamIsCaptured) {
    void *blocking = gpu->create_stream(true);
    const OpenPool pool{gpu->spec()};
    EXPECT_OK(cistern_free_async(pool.alloc_on(nullptr, mib), nullptr));
    gpu->begin_capture(blocking);
    EXPECT_FAILS(cistern_stream_synchronize(pool.get(), nullptr), CISTERN_UNSUPPORTED, {"captur"});
    // The freed block cannot be fenced now, and must not stop the pool from growing.
    EXPECT_OK(cistern_free(pool.alloc(100 * mib)));
    EXPECT_EQ(pool.held_after_trim(), 0U);
    EXPECT_TRUE(gpu->end_capture(blocking));
    gpu->destroy_stream(blocking);
}

TEST_P(Guest, OrdersReuseBehindAStreamOfAnotherContext) {
    const OpenPool pool{gpu->spec("memory=pinned")};
    const OwnedProvider owner = create_provider(gpu->spec(), setup_with({}, gpu->create_context()));
    const OpenPool foreign{owner.get(), nullptr};
    void *stream = nullptr;
    ASSERT_OK(cistern_stream_create(foreign.get(), &stream));
    char *block = pool.alloc_on(stream, mib);
    EXPECT_OK(cistern_fill_async(block, "\1", 1, mib, stream));
    EXPECT_OK(cistern_free_async(block, stream));
    char *next = pool.alloc_on(nullptr, mib);
    EXPECT_OK(cistern_fill_async(next, "\2", 1, mib, nullptr));
    EXPECT_OK(cistern_stream_synchronize(pool.get(), nullptr));
    EXPECT_OK(cistern_stream_synchronize(pool.get(), stream));
    EXPECT_TRUE(holds(next, mib, 2));
    EXPECT_OK(cistern_stream_destroy(foreign.get(), stream));
}

TEST_P(Guest, CopiesForeignMemoryOfEveryKind) {
    for (const auto kind : {CISTERN_MEMORY_DEVICE, CISTERN_MEMORY_PINNED, CISTERN_MEMORY_MANAGED}) {
        auto *foreign = static_cast<char *>(gpu->driver_alloc(kind, 4 * kib));
        const OpenPool pool{gpu->spec()};
        EXPECT_FALSE(is_live(foreign));
        EXPECT_OK(cistern_copy(foreign + kib, pool.alloc_painted(kib, 9), kib));
        EXPECT_EQ(gpu->read(foreign + kib, kib), Bytes(kib, 9));
        gpu->driver_free(kind, foreign);
    }
}

using SimulatedGuest = SimulatedGpu;

TEST_F(SimulatedGuest, TrimsBehindAWriteOnItsOwnDeviceFromAnyThread) {
    void *elsewhere = gpu->primary_context();
    gpu->select_device(1);
    for (void *context : {elsewhere, static_cast<void *>(nullptr)}) {
        for (void *stream : {gpu->create_stream(), static_cast<void *>(nullptr)}) {
            const OpenPool pool{gpu->spec("", 1)};
            char *block = pool.alloc_on(stream, 4 * mib);
            const auto stall = gpu->stall(stream, 30ms);
            gpu->queue_write(block, 1, 4 * mib, stream);
            ASSERT_OK(cistern_free_async(block, stream));
            on_another_thread([&] {
                gpu->set_current_context(context);
                EXPECT_EQ(pool.held_after_trim(), 0U);
                EXPECT_EQ(gpu->current_context(), context);
            });
            EXPECT_EQ(simulation().pending_work(), 0U);
        }
    }
}

TEST_F(SimulatedGuest, AsksAgainOnceADeviceAddressHasBecomeHostMemory) {
    auto *foreign = static_cast<char *>(gpu->driver_alloc(CISTERN_MEMORY_DEVICE, kib));
    const OpenPool pool{gpu->spec()};
    paint(foreign, kib, 1);
    EXPECT_EQ(simulation().calls("cuMemsetD8Async"), 1U);
    gpu->driver_free(CISTERN_MEMORY_DEVICE, foreign);

    const auto page_bytes = static_cast<size_t>(getpagesize());
    char *page = foreign - address_of(foreign) % page_bytes;
    void *host = mmap(page, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_EQ(host, page);
    paint(foreign, kib, 2);
    EXPECT_EQ(simulation().calls("cuMemsetD8Async"), 1U);
    EXPECT_EQ(foreign[kib - 1], 2);
    munmap(host, page_bytes);
}

TEST_P(Guest, KeepsItsAddressesFromOtherMemoryInAForkedChild) {
    for (const std::string &keys : configurations) {
        const OpenPool pool{gpu->spec(keys)};
        char *block = pool.alloc(8 * mib, mib);
        // NVIDIA's driver does this to managed memory.
        const bool is_simulated = gpu->simulation() != nullptr;
        if (is_simulated) madvise(block + mib, 5 * mib, MADV_DONTFORK);
        EXPECT_TRUE(passes_in_fork([&] {
            for (char *at = block; at < block + 8 * mib; at += mib)
                EXPECT_NE(mmap(at, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), at);
        })) << keys;
        if (is_simulated) madvise(block + mib, 5 * mib, MADV_DOFORK);
        EXPECT_OK(cistern_free(block));
    }
}

TEST_F(SimulatedGuest, RefusesInAForkedChildWithoutCallingTheDriver) {
    for (const std::string &keys : configurations) {
        OpenPool pool{gpu->spec(keys)};
        char *block = pool.alloc_painted(kib, 3);
        EXPECT_TRUE(passes_in_fork([&] {
            const size_t calls = simulation().calls();
            void *ptr = nullptr;
            EXPECT_FAILS(cistern_alloc(pool.get(), kib, 0, &ptr), CISTERN_UNSUPPORTED, {"fork"});
            EXPECT_FAILS(cistern_pool_trim(pool.get(), 0), CISTERN_UNSUPPORTED, {"fork"});
            expect_working(OpenPool{"os"});
            EXPECT_OK(cistern_free(block));
            EXPECT_OK(pool.close());
            EXPECT_EQ(simulation().calls(), calls);
            EXPECT_FAILS(try_open(gpu->spec()), CISTERN_UNAVAILABLE, {"fork"});
        })) << keys;
        EXPECT_TRUE(holds(block, kib, 3));
    }
}

}  // namespace
}  // namespace cistern::test
