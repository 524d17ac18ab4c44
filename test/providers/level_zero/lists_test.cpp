// Command lists as streams, and the events behind them.
#include "providers/gpu/level_zero/signals.hpp"
#include "test/providers/level_zero/fixture.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

// Each has its own way to wait for a list whose handle is not at hand.
constexpr int api_minors[]{14, 6, 4};

TEST_F(LevelZero, RefusesTheNullStreamAndLosesNothing) {
    for (const char *keys : {"streams=checked", "streams=declared", "pool=direct"}) {
        SCOPED_TRACE(keys);
        const OpenPool pool{gpu->spec(keys)};
        char *block = pool.alloc_painted(128, 1);
        void *ptr = nullptr;
        const auto words = {"no default stream", "cistern_stream_create"};
        EXPECT_INVALID(cistern_alloc_async(pool.get(), 100, 0, nullptr, &ptr), words);
        EXPECT_INVALID(cistern_free_async(block, nullptr), words);
        EXPECT_INVALID(cistern_record_stream(block, nullptr), words);
        EXPECT_INVALID(cistern_fill_async(block, "x", 1, 128, nullptr), words);
        EXPECT_INVALID(cistern_copy_async(block, block + 64, 64, nullptr), words);
        EXPECT_INVALID(cistern_stream_synchronize(pool.get(), nullptr), words);
        EXPECT_INVALID(cistern_stream_release(pool.get(), nullptr), words);
        EXPECT_EQ(pool.stats().live_blocks, 1U);
        EXPECT_TRUE(holds(block, 128, 1));
    }
}

TEST_F(LevelZero, ReusesAFewEventsWhileTheListsKeepUp) {
    const OpenPool pool{gpu->spec("limit=2M")};
    void *const streams[]{gpu->create_stream(), gpu->create_stream()};
    for (int round = 0; round < 500; ++round) {
        void *stream = streams[round % 2];
        char *block = pool.alloc_on(stream, 2 * mib);
        gpu->queue_write(block, 1, 64, stream);
        ASSERT_OK(cistern_free_async(block, stream));
        if (round % 4 == 3) gpu->synchronize(stream);
    }
    EXPECT_GE(simulation().calls("zeCommandListAppendBarrier"), 500U);
    EXPECT_LE(live_events(), 32U);
}

TEST_F(LevelZero, WaitsForAListThatIsFarBehindRatherThanTakeMoreEvents) {
    constexpr size_t backlog = ze::Signals::longest_backlog;
    const OpenPool pool{gpu->spec()};
    void *stream = gpu->create_stream();
    const auto use_blocks = [&](size_t count) {
        for (size_t round = 0; round < count; ++round) {
            require(cistern_free_async(pool.alloc_on(stream, 64), stream));
        }
    };
    gpu->queue_write(pool.alloc(64), 1, 64, stream);
    use_blocks(backlog - 8);
    EXPECT_EQ(simulation().pending_work(), 1U);
    use_blocks(100);
    EXPECT_EQ(simulation().pending_work(), 0U);
    EXPECT_LE(live_events(), backlog + 1);
}

// The simulated GPU refuses to reset an event that a list has yet to wait for.
TEST_F(LevelZero, KeepsAnEventThatHasPassedWhileAStalledListStillWaitsForIt) {
    const OpenPool pool{gpu->spec("limit=4M")};
    void *first = gpu->create_stream();
    void *second = gpu->create_stream();
    char *other = pool.alloc_on(first, 2 * mib);
    char *block = pool.alloc_on(first, 2 * mib);
    gpu->queue_write(block, 1, 64, first);
    ASSERT_OK(cistern_free_async(block, first));
    const auto stall = gpu->stall(second);
    ASSERT_EQ(pool.alloc_on(second, 2 * mib), block);
    for (int round = 0; round < 20; ++round) {
        ASSERT_OK(cistern_free_async(other, first));
        ASSERT_OK(cistern_stream_synchronize(pool.get(), first));
        other = pool.alloc_on(first, 2 * mib);
    }
    EXPECT_GT(simulation().calls("zeEventDestroy"), 20U);
    EXPECT_FALSE(stall->released());
}

TEST_F(LevelZero, TouchesAListOnlyInCallsThatNameIt) {
    for (const char *keys : {"streams=checked", "streams=declared"}) {
        const OpenPool pool{gpu->spec(keys)};
        void *stream = gpu->create_stream();
        char *block = pool.alloc_on(stream, mib);
        gpu->queue_write(block, 1, mib, stream);
        ASSERT_OK(cistern_free_async(block, stream));
        const size_t barriers = simulation().calls("zeCommandListAppendBarrier");
        EXPECT_EQ(pool.held_after_trim(), 0U);
        EXPECT_EQ(simulation().calls("zeCommandListAppendBarrier"), barriers);
        EXPECT_EQ(simulation().calls("zeCommandListHostSynchronize"), 0U);
    }
}

TEST_F(LevelZero, WaitsForARecordedListBeforeItTrimsOrCloses) {
    for (const int minor : api_minors) {
        for (const char *keys : {"pool=heap", "pool=direct"}) {
            for (const bool closing : {false, true}) {
                SCOPED_TRACE(testing::Message() << minor << ", " << keys << ", " << closing);
                use({.level_zero_minor = minor});
                OpenPool pool{gpu->spec(keys)};
                void *stream = gpu->create_stream();
                char *block = pool.alloc(mib);
                ASSERT_OK(cistern_record_stream(block, stream));
                gpu->queue_write(block, 1, mib, stream);
                ASSERT_OK(cistern_free(block));
                EXPECT_TRUE(closing ? pool.close() == CISTERN_OK : pool.held_after_trim() == 0);
                EXPECT_EQ(simulation().pending_work(), 0U);
            }
        }
    }
}

TEST_F(LevelZero, LeavesARecordedListAloneOnceItIsReleased) {
    for (const int minor : api_minors) {
        for (const char *keys : {"pool=heap", "pool=direct"}) {
            use({.level_zero_minor = minor});
            const OpenPool pool{gpu->spec(keys)};
            void *stream = nullptr;
            ASSERT_OK(cistern_stream_create(pool.get(), &stream));
            const std::vector blocks = pool.alloc_many(2, mib);
            for (char *block : blocks) ASSERT_OK(cistern_record_stream(block, stream));
            gpu->queue_write(blocks[1], 1, mib, stream);
            ASSERT_OK(cistern_stream_destroy(pool.get(), stream));
            EXPECT_EQ(simulation().pending_work(), 0U);
            free_all(blocks);
            EXPECT_EQ(pool.held_after_trim(), 0U);
        }
    }
}

TEST_F(LevelZero, NeedsNoReleaseWhereTheDriverCanWaitForTheDevice) {
    const OpenPool pool{gpu->spec()};
    void *stream = gpu->create_stream();
    char *block = pool.alloc(mib);
    ASSERT_OK(cistern_record_stream(block, stream));
    gpu->destroy_stream(stream);
    ASSERT_OK(cistern_free(block));
    EXPECT_EQ(pool.held_after_trim(), 0U);
}

TEST_F(LevelZero, HoldsAReleaseBackWhileAnotherThreadsFenceUsesTheList) {
    static std::atomic<bool> is_fencing;
    static std::atomic<bool> is_released;
    const auto symbols = table_with(
        "zeCommandListHostSynchronize", +[](ze::List list, uint64_t timeout_ns) {
            is_fencing = true;
            std::this_thread::sleep_for(std::chrono::milliseconds(50));
            EXPECT_FALSE(is_released);
            return simulated_api().zeCommandListHostSynchronize(list, timeout_ns);
        });
    for (const char *keys : {"pool=heap", "pool=direct"}) {
        use({.level_zero_minor = 6});
        is_fencing = is_released = false;
        const OpenPool pool{create_provider("level_zero", setup_with(symbols)).get(), keys};
        void *stream = gpu->create_stream();
        char *block = pool.alloc(mib);
        ASSERT_OK(cistern_record_stream(block, stream));
        on_threads(2, [&](size_t thread) {
            if (thread == 0) {
                EXPECT_OK(cistern_free(block));
                EXPECT_EQ(pool.held_after_trim(), 0U);
                return;
            }
            kit::wait_until([] { return is_fencing.load(); });
            EXPECT_OK(cistern_stream_release(pool.get(), stream));
            is_released = true;
        });
    }
}

TEST_F(LevelZero, OrdersItsOwnCommandsOnADriverWhoseListsDoNot) {
    use({.level_zero_minor = 4});
    const OpenPool pool{gpu->spec()};
    char *block = pool.alloc(999);
    ASSERT_OK(cistern_fill(block, "abc", 3, 999));
    EXPECT_EQ(read_back(block + 993, 6), "abcabc");
}

}  // namespace
}  // namespace cistern::test
