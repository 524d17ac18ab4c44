// How long a mapping lasts: no longer than its exporter's memory, and no shorter than its use.
#include "test/sharing/fixture.hpp"

namespace cistern::test {
namespace {

TEST_P(Sharing, AnIdleImporterLetsGoOfWhatItsExporterGivesUp) {
    constexpr size_t size = 24 * mib;
    const size_t mappings = own_usage().shared_mappings;
    const auto has_nothing = [&] {
        return pool->stats().imported_bytes == 0 && own_usage().shared_mappings == mappings;
    };
    for (const Order order : {Order::trim, Order::suspend, Order::migrate, Order::close_pool}) {
        start_peer("shareable,ipc_timeout_ms=60000");
        char *theirs = peer->alloc(size);
        char *ptr = opened(*pool, peer->handle_of(theirs));
        const size_t imported = pool->stats().imported_bytes;
        EXPECT_GE(imported, size);
        ASSERT_OK(cistern_ipc_close(ptr));
        EXPECT_EQ(pool->stats().imported_bytes, imported);
        const size_t free_bytes = GetParam().backend == Backend::real_cuda ? gpu->free_bytes() : 0;
        if (order == Order::trim || order == Order::close_pool) peer->free(theirs);
        const Message answer = peer->ask({order});
        // Only pages can be suspended.
        if (order == Order::suspend && answer.status == CISTERN_UNSUPPORTED) {
            require(cistern_pool_trim(pool->get(), 0));
            continue;
        }
        ASSERT_EQ(answer.status, CISTERN_OK) << answer.text;
        // A pool keeps what its driver would not take back.
        if (order != Order::close_pool &&
            (pool->provider_info().flags & CISTERN_PROVIDER_KEEPS_EXPORTS) != 0)
            peer->must({Order::close_pool});
        EXPECT_TRUE(has_nothing()) << "after order " << static_cast<int>(order);
        if (free_bytes != 0 && order == Order::trim) {
            EXPECT_TRUE(soon([&] { return gpu->free_bytes() >= free_bytes + size / 2; }));
        }
    }
    start_peer();
    ASSERT_OK(try_import(*pool, peer->handle_of(peer->alloc(size))));
    kill_peer();
    EXPECT_TRUE(soon(has_nothing));
}

TEST_P(Sharing, MovingPagesDropAfterAMereFreeAndOthersServeTheNextBlock) {
    if (GetParam().keys == "pool=direct") GTEST_SKIP() << "its free gives the memory back";
    start_peer();
    char *theirs = peer->alloc(3 * mib);
    ASSERT_OK(try_import(*pool, peer->handle_of(theirs)));
    const size_t imported = pool->stats().imported_bytes;
    peer->free(theirs);
    if (pool->setting("backing") == "moving") {
        EXPECT_TRUE(soon([&] { return pool->stats().imported_bytes == 0; }));
    } else {
        EXPECT_EQ(pool->stats().imported_bytes, imported);
        ASSERT_OK(try_import(*pool, peer->handle_of(peer->alloc(3 * mib))));
        EXPECT_EQ(pool->stats().imported_bytes, imported);
    }
}

TEST_P(Sharing, LettingGoSpoilsNoCaptureOnAnotherThread) {
    if (gpu == nullptr || !gpu->traits().capture) GTEST_SKIP() << "there are no captures";
    start_peer("shareable,ipc_timeout_ms=60000");
    char *theirs = peer->alloc(mib);
    ASSERT_OK(try_import(*pool, peer->handle_of(theirs)));
    void *stream = gpu->create_stream();
    gpu->begin_capture(stream);
    peer->free(theirs);
    peer->must({Order::close_pool});
    EXPECT_TRUE(gpu->end_capture(stream));
    EXPECT_EQ(pool->stats().imported_bytes, 0U);
    gpu->destroy_stream(stream);
}

// A driver may give both pools one pointer, and so does a block that is used in place.
TEST_P(Sharing, TwoPoolsWithOneBlockOpenCloseInAnyOrder) {
    start_peer();
    char *theirs = peer->alloc(mib);
    peer->paint(theirs, mib, 6);
    for (const cistern_ipc_handle &handle :
         {peer->handle_of(theirs), handle_of(pool->alloc_painted(mib, 6))}) {
        for (const char *keys : {"", "ipc_cache_pages=0"}) {
            for (const size_t first : {0U, 1U}) {
                OpenPool pools[]{OpenPool{spec(keys)}, OpenPool{spec(keys)}};
                char *pointers[]{opened(pools[0], handle), opened(pools[1], handle)};
                for (OpenPool &each : pools) EXPECT_FAILS(each.close(), CISTERN_BUSY);
                ASSERT_OK(cistern_ipc_close(pointers[first]));
                ASSERT_OK(pools[first].close());
                EXPECT_TRUE(holds(pointers[1 - first], mib, 6));
                EXPECT_FAILS(pools[1 - first].close(), CISTERN_BUSY, {"1 open import"});
                ASSERT_OK(cistern_ipc_close(pointers[1 - first]));
                EXPECT_FAILS(cistern_ipc_close(pointers[0]), CISTERN_UNKNOWN_POINTER);
                EXPECT_OK(pools[1 - first].close());
            }
        }
    }
}

TEST_P(Sharing, TheLastCloseWaitsForTheStreamsThatWereRecorded) {
    if (gpu == nullptr) GTEST_SKIP() << "there are no streams";
    start_peer();
    char *theirs = peer->alloc(4 * kib);
    const cistern_ipc_handle handle = peer->handle_of(theirs);
    const OpenPool importer{spec("ipc_cache_pages=0")};
    for (const uint8_t value : {uint8_t{1}, uint8_t{2}}) {
        char *ptr = opened(importer, handle);
        ASSERT_EQ(opened(importer, handle), ptr);
        void *stream = gpu->create_stream();
        ASSERT_OK(cistern_record_stream(ptr + 8, stream));
        ASSERT_OK(cistern_ipc_close(ptr));
        const auto stall = gpu->stall(stream, std::chrono::milliseconds{100});
        gpu->queue_write(ptr, value, 4 * kib, stream);
        const bool goes_early = value == 2;
        if (goes_early) {
            require(cistern_stream_release(importer.get(), stream));
            gpu->destroy_stream(stream);
        }
        ASSERT_OK(cistern_ipc_close(ptr));
        EXPECT_TRUE(peer->holds(theirs, 4 * kib, value));
        if (!goes_early) gpu->destroy_stream(stream);
    }
}

}  // namespace
}  // namespace cistern::test
