// What the provider promises to a pool, op by op.
#include <set>

#include "test/providers/bare_provider.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

using simulated::Failure;

using Ops = EitherGpu;
CISTERN_ON_EITHER_GPU(Ops);

TEST_P(Ops, GivesEveryStreamItsOwnIdEvenWhenAHandleComesBack) {
    const BareProvider provider{*gpu};
    std::set<uint64_t> ids{provider.describe_stream(nullptr).id};
    const auto expect_new = [&](void *stream, uint64_t flags) {
        const cistern_stream_info info = provider.describe_stream(stream);
        EXPECT_EQ(info.flags, flags);
        EXPECT_TRUE(ids.insert(info.id).second);
        EXPECT_EQ(provider.describe_stream(stream).id, info.id);
    };
    for (int round = 0; round < 3; ++round) {
        void *stream = gpu->create_stream();
        expect_new(stream, 0);
        gpu->destroy_stream(stream);
        on_another_thread([&] { expect_new(gpu->per_thread_stream(), CISTERN_STREAM_PER_THREAD); });
    }
}

TEST_P(Ops, SeesACaptureAndRecordsNothingIntoIt) {
    const BareProvider provider{*gpu};
    const cistern_stream_ops &ops = *provider.streams;
    void *blocking = gpu->create_stream(true);
    for (void *stream : {blocking, static_cast<void *>(nullptr)}) {
        void *event = nullptr;
        gpu->begin_capture(blocking);
        EXPECT_EQ(provider.describe_stream(blocking).flags, CISTERN_STREAM_CAPTURING);
        ASSERT_EQ(ops.create_event(provider.self, stream, &event), CISTERN_OK);
        EXPECT_EQ(ops.record_event(provider.self, event, stream), CISTERN_UNSUPPORTED);
        EXPECT_EQ(ops.wait_event(provider.self, stream, event), CISTERN_UNSUPPORTED);
        EXPECT_EQ(ops.query_stream(provider.self, stream), CISTERN_UNSUPPORTED);
        EXPECT_EQ(ops.synchronize_stream(provider.self, stream), CISTERN_UNSUPPORTED);
        EXPECT_EQ(ops.query_event(provider.self, event), CISTERN_OK);
        EXPECT_EQ(ops.destroy_event(provider.self, event), CISTERN_OK);
        EXPECT_TRUE(gpu->end_capture(blocking));
    }
    gpu->destroy_stream(blocking);
}

TEST_P(Ops, AnEventIsBusyUntilItsStreamHasRun) {
    const BareProvider provider{*gpu};
    const cistern_stream_ops &ops = *provider.streams;
    void *stream = gpu->create_stream();
    void *event = nullptr;
    ASSERT_EQ(ops.create_event(provider.self, stream, &event), CISTERN_OK);
    const auto stall = gpu->stall(stream);
    EXPECT_EQ(ops.record_event(provider.self, event, stream), CISTERN_OK);
    EXPECT_EQ(ops.query_event(provider.self, event), CISTERN_BUSY);
    EXPECT_EQ(ops.query_stream(provider.self, stream), CISTERN_BUSY);
    stall->release();
    EXPECT_EQ(ops.synchronize_event(provider.self, event), CISTERN_OK);
    EXPECT_EQ(ops.query_event(provider.self, event), CISTERN_OK);
    EXPECT_EQ(ops.destroy_event(provider.self, event), CISTERN_OK);
    gpu->destroy_stream(stream);
}

TEST_P(Ops, RecordsEverywhereBehindADestroyedStream) {
    for (const simulated::Profile &profile : {simulated::discrete, simulated::no_stream_ids}) {
        become(profile, GetParam());
        const BareProvider provider{*gpu};
        void *block = gpu->driver_alloc(CISTERN_MEMORY_DEVICE, kib);
        void *stream = gpu->create_stream();
        void *event = nullptr;
        ASSERT_EQ(provider.streams->create_event(provider.self, stream, &event), CISTERN_OK);
        const auto stall = gpu->stall(stream, std::chrono::milliseconds(30));
        gpu->queue_write(block, 6, kib, stream);
        gpu->destroy_stream(stream);
        EXPECT_EQ(provider.streams->record_event_everywhere(provider.self, event, 0), CISTERN_OK);
        EXPECT_EQ(provider.streams->synchronize_event(provider.self, event), CISTERN_OK);
        EXPECT_EQ(gpu->read(block, kib), Bytes(kib, 6));
        EXPECT_EQ(provider.streams->destroy_event(provider.self, event), CISTERN_OK);
        gpu->driver_free(CISTERN_MEMORY_DEVICE, block);
    }
}

TEST_P(Ops, ClassifiesEveryKindWithNoContextCurrent) {
    const BareProvider provider{*gpu};
    const auto classify = [&](const void *ptr) {
        std::pair<cistern_memory_kind, int32_t> answer{CISTERN_MEMORY_HOST, 99};
        EXPECT_EQ(
            provider.classification->classify(provider.self, ptr, &answer.first, &answer.second),
            CISTERN_OK)
            << BareProvider::message();
        return answer;
    };
    EXPECT_EQ(classify(&provider), std::pair(CISTERN_MEMORY_UNKNOWN, -1));
    EXPECT_FALSE(gpu->has_primary_context(0));
    for (const auto kind : {CISTERN_MEMORY_DEVICE, CISTERN_MEMORY_PINNED, CISTERN_MEMORY_MANAGED}) {
        auto *block = static_cast<char *>(gpu->driver_alloc(kind, kib));
        EXPECT_EQ(classify(block + 100), std::pair(kind, kind == CISTERN_MEMORY_PINNED ? -1 : 0));
        gpu->driver_free(kind, block);
    }
}

using SimulatedOps = SimulatedGpu;

TEST_F(SimulatedOps, DescribesAStreamWithTheFewestCalls) {
    const BareProvider provider{*gpu};
    void *stream = gpu->create_stream();
    const size_t before = simulation().calls();
    for (void *legacy : {static_cast<void *>(nullptr), reinterpret_cast<void *>(1)}) {
        EXPECT_EQ(provider.describe_stream(legacy).id, 0U);
        EXPECT_EQ(provider.describe_stream(legacy).flags, CISTERN_STREAM_PERMANENT);
    }
    EXPECT_EQ(simulation().calls(), before);
    provider.describe_stream(stream);
    EXPECT_EQ(simulation().calls(), before + 2);
}

TEST_F(SimulatedOps, DescribesAStreamForADriverThatWantsAContext) {
    become({.always_needs_a_context = true});
    const BareProvider provider{*gpu};
    EXPECT_EQ(provider.describe_stream(gpu->create_stream()).flags, 0U);
    EXPECT_EQ(gpu->current_context(), nullptr);
}

TEST_F(SimulatedOps, FallsBackOnHandlesWithoutStreamIds) {
    become(simulated::no_stream_ids);
    const BareProvider provider{*gpu};
    void *stream = gpu->create_stream();
    EXPECT_EQ(provider.describe_stream(stream).id, address_of(stream));
    EXPECT_EQ(provider.describe_stream(stream).flags, CISTERN_STREAM_ID_REUSED);
    const cistern_stream_info mine = provider.describe_stream(gpu->per_thread_stream());
    EXPECT_EQ(mine.flags, CISTERN_STREAM_ID_REUSED | CISTERN_STREAM_PER_THREAD);
    on_another_thread(
        [&] { EXPECT_NE(provider.describe_stream(gpu->per_thread_stream()).id, mine.id); });
}

TEST_F(SimulatedOps, PushesNoContextThatIsAlreadyCurrent) {
    const BareProvider provider{*gpu};
    gpu->set_current_context(gpu->primary_context());
    void *ptr = nullptr;
    ASSERT_EQ(provider.ops.alloc(provider.self, kib, &ptr), CISTERN_OK);
    EXPECT_EQ(provider.ops.free(provider.self, ptr, kib), CISTERN_OK);
    EXPECT_EQ(simulation().calls("cuCtxPushCurrent_v2"), 0U);
}

TEST_F(SimulatedOps, CreatesRdmaCapablePagesWhereTheDriverReallyAllows) {
    const auto rdma_pages_of_two = [&](size_t refused_call) {
        const BareProvider provider{*gpu};
        simulation().fail_call(refused_call, Failure::unsupported, "cuMemCreate");
        std::array<cistern_page, 2> pages{};
        for (cistern_page &page : pages) {
            EXPECT_EQ(provider.pages->create_page(provider.self, 2 * mib, &page), CISTERN_OK);
        }
        const size_t count = simulation().resources().rdma_pages;
        for (const cistern_page page : pages)
            provider.pages->release_page(provider.self, page, 2 * mib);
        return count;
    };
    EXPECT_EQ(rdma_pages_of_two(0), 2U);
    EXPECT_EQ(rdma_pages_of_two(1), 0U);
    become(simulated::integrated);
    EXPECT_EQ(rdma_pages_of_two(0), 0U);
}

TEST_F(SimulatedOps, TellsAddressExhaustionFromMemoryExhaustion) {
    become({.capacity_bytes = 6 * mib, .largest_reservation_bytes = gib});
    const BareProvider provider{*gpu};
    void *ptr = nullptr;
    EXPECT_EQ(provider.pages->reserve(provider.self, 2 * gib, &ptr), CISTERN_OUT_OF_MEMORY);
    EXPECT_EQ(BareProvider::message(),
              "cannot reserve an address range of 2.0 GiB: cuMemAddressReserve gave error 2 (out "
              "of memory)");
    EXPECT_FALSE(gpu->has_primary_context(0));
    EXPECT_EQ(provider.ops.alloc(provider.self, 8 * mib, &ptr), CISTERN_OUT_OF_MEMORY);
    EXPECT_EQ(BareProvider::message(),
              "cannot allocate 8.0 MiB: cuMemAlloc_v2 gave error 2 (out of memory), with 6.0 MiB "
              "free on the device");
}

TEST_F(SimulatedOps, ToleratesADriverThatIsShuttingDown) {
    const BareProvider provider{*gpu};
    void *ptr = nullptr;
    simulation().fail_call(1, Failure::shutting_down, "cuMemAlloc_v2");
    EXPECT_EQ(provider.ops.alloc(provider.self, kib, &ptr), CISTERN_UNAVAILABLE);
    void *block = gpu->driver_alloc(CISTERN_MEMORY_DEVICE, kib);
    simulation().fail_call(1, Failure::shutting_down, "cuMemFree_v2");
    EXPECT_EQ(provider.ops.free(provider.self, block, kib), CISTERN_OK);
    EXPECT_EQ(simulation().failed_call(), "cuMemFree_v2");
}

}  // namespace
}  // namespace cistern::test
