// The simulated GPU's own rules. If it let misuse pass, the tests that lean on it would prove
// nothing.
#include <set>

#include "test/providers/fixture.hpp"
#include "test/support/child.hpp"
#include "test/support/gpu_cuda.hpp"

namespace cistern::gpu::cuda {
namespace {

using test::Bytes;
using test::kib;
using test::mib;

class Simulation : public test::SimulatedGpu {
protected:
    void SetUp() override { gpu->set_current_context(gpu->primary_context()); }
    void TearDown() override { EXPECT_EQ(simulation().violations().size(), violations_); }

    void expect_violation(const char *words) {
        const test::Violations all = simulation().violations();
        ASSERT_EQ(all.size(), ++violations_);
        EXPECT_NE(all.back().find(words), std::string::npos) << all.back();
    }

    void *block() { return gpu->driver_alloc(CISTERN_MEMORY_DEVICE, kib); }
    Stream stream(bool blocking = false) { return as_stream(gpu->create_stream(blocking)); }

    Event event() {
        Event created = nullptr;
        check(api.cuEventCreate(&created, event_disable_timing));
        return created;
    }

    PageHandle page(size_t size = 2 * mib) {
        const PageProperties properties{
            allocation_pinned, 0, {location_device, 0}, {}, 0, 0, 0, {}};
        PageHandle created = 0;
        check(api.cuMemCreate(&created, size, &properties, 0));
        return created;
    }

    Address map(PageHandle mapped, size_t size = 2 * mib) {
        const Access access{{location_device, 0}, access_read_write};
        Address base = 0;
        check(api.cuMemAddressReserve(&base, size, 0, 0, 0));
        check(api.cuMemMap(base, size, 0, mapped, 0));
        check(api.cuMemSetAccess(base, size, &access, 1));
        return base;
    }

    const Api api{test::simulated_library_path()};

private:
    size_t violations_ = 0;
};

TEST_F(Simulation, DeviceMemoryFaultsWhenTheHostTouchesIt) {
    testing::GTEST_FLAG(death_test_style) = "threadsafe";
    EXPECT_DEATH(*static_cast<volatile char *>(block()) = 1, "");
}

TEST_F(Simulation, AbortsOnACallAfterItsExitHandler) {
    const auto call_late = [] {
        // A library that has not started yet, so that this hook is older than its own.
        static const Api *const late =
            new Api{test::simulated_library_path("installed/libcuda.so.1")};
        (void)std::atexit([] { late->cuInit(0); });
        late->cuInit(0);
        std::exit(0);
    };
    testing::GTEST_FLAG(death_test_style) = "threadsafe";
    EXPECT_DEATH(call_late(), "cuInit was called after the driver's exit handler");
}

TEST_F(Simulation, HoldsMoreThanTheHostCouldAndCountsItAgainstItsCapacity) {
    const size_t size = 64 * test::gib;
    const Address base = map(page(size), size);
    gpu->queue_write(to_pointer(base + size - 2), 5, 1, nullptr);
    gpu->synchronize(nullptr);
    EXPECT_EQ(gpu->read(to_pointer(base + size - 3), 3), (Bytes{0xd7, 5, 0xd7}));
    EXPECT_EQ(gpu->free_bytes(), 16 * test::gib);
    EXPECT_THROW(page(size), std::runtime_error);
}

TEST_F(Simulation, APageShowsAtTwoAddressesAndLivesUntilUnmapped) {
    const PageHandle shared = page();
    const std::array addresses{map(shared), map(shared)};
    check(api.cuMemRelease(shared));
    gpu->queue_write(to_pointer(addresses[0] + 10), 8, 4, nullptr);
    gpu->synchronize(nullptr);
    EXPECT_EQ(gpu->read(to_pointer(addresses[1] + 10), 4), Bytes(4, 8));
    const size_t before = gpu->free_bytes();
    for (const Address address : addresses) check(api.cuMemUnmap(address, 2 * mib));
    EXPECT_EQ(gpu->free_bytes(), before + 2 * mib);
}

TEST_F(Simulation, CatchesMisuseOfVirtualMemory) {
    const PageHandle mapped = page(4 * mib);
    const Address base = map(mapped, 4 * mib);
    EXPECT_EQ(api.cuMemUnmap(base, 2 * mib), Status::invalid_value);
    expect_violation("whole mappings");
    EXPECT_EQ(api.cuMemAddressFree(base, 4 * mib), Status::invalid_value);
    expect_violation("still mapped");
    gpu->queue_write(to_pointer(base), 1, 1, nullptr);
    check(api.cuMemUnmap(base, 4 * mib));
    expect_violation("unmapped under queued work");
    simulation().run_all();
    expect_violation("wrote unmapped memory");
    check(api.cuMemMap(base, 4 * mib, 0, mapped, 0));
    EXPECT_EQ(api.cuMemsetD8Async(base, 1, 1, nullptr), Status::invalid_value);
    expect_violation("accessible");
}

TEST_F(Simulation, APlainCopyNeedsAccessToAnotherDevicesMappedPages) {
    const Address mapped = map(page());
    gpu->select_device(1);
    const Address far = to_address(block());
    Stream far_stream = stream();
    EXPECT_EQ(api.cuMemcpyAsync(far, mapped, kib, far_stream), Status::invalid_value);
    expect_violation("no access");
    const Access access{{location_device, 1}, access_read_write};
    check(api.cuMemSetAccess(mapped, 2 * mib, &access, 1));
    EXPECT_EQ(api.cuMemcpyAsync(far, mapped, kib, far_stream), Status::success);
}

TEST_F(Simulation, RefusesHintsOnOtherMemoryAndCopiesAcrossARegistrationsEdge) {
    EXPECT_EQ(api.cuMemPrefetchAsync(to_address(block()), kib, 0, nullptr), Status::invalid_value);
    expect_violation("managed allocation");
    Bytes host(kib);
    check(api.cuMemHostRegister_v2(host.data(), 100, host_register_portable));
    EXPECT_EQ(api.cuMemcpyAsync(to_address(block()), to_address(host.data()), kib, nullptr),
              Status::invalid_value);
    expect_violation("not all mapped");
    check(api.cuMemHostUnregister(host.data()));
}
TEST_F(Simulation, SynchronizingRunsOnlyWhatItDependsOn) {
    const std::array streams{stream(), stream(), stream()};
    for (Stream each : streams) gpu->queue_write(block(), 1, kib, each);
    Event link = event();
    check(api.cuEventRecord(link, streams[0]));
    check(api.cuStreamWaitEvent(streams[1], link, 0));
    EXPECT_EQ(api.cuEventQuery(link), Status::not_ready);
    gpu->synchronize(streams[1]);
    EXPECT_EQ(api.cuEventQuery(link), Status::success);
    EXPECT_FALSE(gpu->is_idle(streams[2]));
    simulation().run(streams[2]);
    EXPECT_TRUE(gpu->is_idle(streams[2]));
}

TEST_F(Simulation, TheLegacyStreamWaitsForBlockingStreamsAlone) {
    Stream apart = stream();
    for (void *each : {static_cast<void *>(stream(true)), gpu->per_thread_stream(),
                       static_cast<void *>(apart), static_cast<void *>(nullptr)}) {
        gpu->queue_write(block(), 1, kib, each);
    }
    gpu->synchronize(nullptr);
    EXPECT_EQ(simulation().pending_work(), 1U);
    EXPECT_FALSE(gpu->is_idle(apart));
}

TEST_F(Simulation, AStallBlocksASynchronizeAndAFreeUntilItIsReleased) {
    Stream stalled = stream();
    const auto first = gpu->stall(stalled, std::chrono::milliseconds(20));
    gpu->synchronize(stalled);
    EXPECT_TRUE(first->released());
    const auto second = gpu->stall(stalled, std::chrono::milliseconds(20));
    gpu->driver_free(CISTERN_MEMORY_DEVICE, block());
    EXPECT_TRUE(second->released());
}

TEST_F(Simulation, TheSeedDecidesARandomOrder) {
    const auto last_writer = [&](uint64_t seed) {
        gpu.reset();
        become({.order = simulated::Order::random, .seed = seed});
        void *target = block();
        gpu->queue_write(target, 1, 1, stream());
        gpu->queue_write(target, 2, 1, stream());
        for (int count = 0; simulation().pending_work() != 0;) api.cuDeviceGetCount(&count);
        return gpu->read(target, 1).front();
    };
    std::set<uint8_t> writers;
    for (uint64_t seed = 0; seed < 16; ++seed) {
        EXPECT_EQ(last_writer(seed), last_writer(seed));
        writers.insert(last_writer(seed));
    }
    EXPECT_EQ(writers, (std::set<uint8_t>{1, 2}));
}

TEST_F(Simulation, ADestroyedStreamsWorkRunsAndItsHandleComesBack) {
    void *target = block();
    Stream first = stream();
    std::array<unsigned long long, 2> ids{};
    check(api.cuStreamGetId(first, &ids[0]));
    gpu->queue_write(target, 3, kib, first);
    gpu->destroy_stream(first);
    EXPECT_EQ(api.cuStreamQuery(first), Status::invalid_handle);
    expect_violation("cuStreamQuery: stale stream");
    ASSERT_EQ(stream(), first);
    check(api.cuStreamGetId(first, &ids[1]));
    EXPECT_NE(ids[0], ids[1]);
    EXPECT_TRUE(gpu->is_idle(first));
    gpu->synchronize_device();
    EXPECT_EQ(gpu->read(target, kib), Bytes(kib, 3));
}

TEST_F(Simulation, CatchesTheWrongContextNoContextAndOldSymbols) {
    gpu->select_device(1);
    EXPECT_EQ(api.cuEventRecord(event(), stream()), Status::invalid_handle);
    expect_violation("another context");
    Address address = 0;
    test::on_another_thread(
        [&] { EXPECT_EQ(api.cuMemAlloc_v2(&address, 1), Status::invalid_context); });
    expect_violation("no context");
    void *old = dlsym(dlopen(test::simulated_library_path().c_str(), RTLD_NOW), "cuMemAlloc");
    EXPECT_NE(reinterpret_cast<Status (*)()>(old)(), Status::success);
    expect_violation("older generation");
}

TEST_F(Simulation, AnUnsafeCallOnAnyThreadSpoilsACaptureUnlessRelaxed) {
    Stream captured = stream();
    Event idle = event();
    for (const auto mode : {test::CaptureMode::relaxed, test::CaptureMode::global}) {
        const bool relaxed = mode == test::CaptureMode::relaxed;
        gpu->begin_capture(captured);
        test::on_another_thread([&] {
            gpu->set_capture_mode(mode);
            EXPECT_EQ(api.cuEventQuery(idle),
                      relaxed ? Status::success : Status::capture_unsupported);
        });
        EXPECT_EQ(gpu->end_capture(captured), relaxed);
    }
    expect_violation("spoiled a capture");
}

TEST_F(Simulation, SomeCallsSpoilACaptureInAnyMode) {
    Stream captured = stream(true);
    Event inside = event();
    unsigned long long id = 0;
    CaptureStatus status{};
    gpu->set_capture_mode(test::CaptureMode::relaxed);
    const auto expect_spoiled = [&](Status expected, const auto &call) {
        gpu->begin_capture(captured);
        EXPECT_EQ(api.cuStreamIsCapturing(nullptr, &status), Status::capture_implicit);
        check(api.cuEventRecord(inside, captured));
        EXPECT_EQ(call(), expected);
        expect_violation("spoiled a capture");
        EXPECT_FALSE(gpu->end_capture(captured));
    };
    expect_spoiled(Status::capture_implicit, [&] { return api.cuStreamQuery(nullptr); });
    expect_spoiled(Status::captured_event, [&] { return api.cuEventQuery(inside); });
    expect_spoiled(Status::capture_unsupported, [&] { return api.cuStreamGetId(captured, &id); });
    expect_spoiled(Status::capture_unsupported, api.cuCtxSynchronize);
}

TEST_F(Simulation, CountsCallsAndResourcesAndFailsTheNthCall) {
    EXPECT_NE(block(), nullptr);
    EXPECT_EQ(simulation().calls(), 0U);
    simulation().fail_call(2, simulated::Failure::out_of_memory);
    Address address = 0;
    for (const Status expected : {Status::success, Status::out_of_memory, Status::success}) {
        EXPECT_EQ(api.cuMemAlloc_v2(&address, kib), expected);
    }
    event();
    EXPECT_EQ(simulation().failed_call(), "cuMemAlloc_v2");
    EXPECT_EQ(simulation().calls("cuMemAlloc_v2"), 3U);
    EXPECT_EQ(simulation().calls(), 4U);
    EXPECT_EQ(simulation().resources(),
              (simulated::Resources{.events = 1, .allocations = 2, .bytes = 2 * kib}));
    gpu.reset();
    EXPECT_EQ(api.simulation->resources(), simulated::Resources{.abandoned = 3});
    become({});
}

}  // namespace
}  // namespace cistern::gpu::cuda
