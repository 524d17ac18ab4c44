// The part of the contract that takes the GPU's own calls: to stall a stream, or to use one behind
// the pool's back. In most tests a stalled stream still has to write a block that is freed, and the
// pool has no other memory to give. That work must never reach the memory's next owner.
#include "test/conformance/fixture.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

TEST_P(EveryGpuPool, OrdersReuseOnAnyStreamBehindAFreeOnAnyOther) {
    void *const streams[]{new_stream(), new_stream(), default_stream()};
    for (const auto &pair : {std::pair{0, 1}, {0, 0}, {0, 2}, {2, 0}}) {
        SCOPED_TRACE(testing::PrintToString(pair));
        with_one_block_to_spare([&](char *block, size_t size) {
            write_late(block, size, streams[pair.first]);
            ASSERT_OK(cistern_free_async(block, streams[pair.first]));
            expect_next_owner_is_safe(size, streams[pair.second]);
        });
    }
}

TEST_P(EveryGpuPool, GivesAPlainAllocationNoBlockWithWorkPending) {
    with_one_block_to_spare([&](char *block, size_t size) {
        void *stream = new_stream();
        write_late(block, size, stream);
        ASSERT_OK(cistern_free_async(block, stream));
        void *zeroed = nullptr;
        ASSERT_OK(cistern_alloc_zeroed(pool->get(), size, 0, &zeroed));
        finish();
        EXPECT_TRUE(holds(zeroed, size, 0));
    });
}

TEST_P(EveryGpuPool, KeepsTheOrderWhenTheStreamIsDestroyedAndItsHandleReused) {
    with_one_block_to_spare([&](char *block, size_t size) {
        void *stream = new_stream();
        write_late(block, size, stream);
        ASSERT_OK(cistern_free_async(block, stream));
        destroy(stream);
        expect_next_owner_is_safe(size, new_stream());
    });
}

TEST_P(EveryGpuPool, KeepsTheOrderOfAStreamThatItMadeAndDestroyed) {
    void *next = new_stream();
    with_one_block_to_spare([&](char *block, size_t size) {
        void *stream = nullptr;
        ASSERT_OK(cistern_stream_create(pool->get(), &stream));
        write_late(block, size, stream);
        EXPECT_OK(cistern_free_async(block, stream));
        EXPECT_OK(cistern_stream_destroy(pool->get(), stream));
        expect_next_owner_is_safe(size, next);
    });
}

TEST_P(EveryGpuPool, KeepsTheOrderOfAStreamThatIsUsedAgainAfterItsRelease) {
    with_one_block_to_spare([&](char *block, size_t size) {
        void *stream = new_stream();
        ASSERT_OK(cistern_free_async(block, stream));
        ASSERT_OK(cistern_stream_release(pool->get(), stream));
        block = pool->alloc_on(stream, size);
        write_late(block, size, stream);
        ASSERT_OK(cistern_free_async(block, stream));
        expect_next_owner_is_safe(size, new_stream());
    });
}

TEST_P(EveryGpuPool, KeepsEveryDependencyWhenItMergesOrSplitsFreeMemory) {
    void *const streams[]{new_stream(), new_stream(), default_stream()};
    for (const size_t size : {64 * kib, mib}) {
        for (const size_t next_size : {limit_bytes, 16 * kib}) {
            SCOPED_TRACE(testing::Message() << size << " then " << next_size);
            limit_to(limit_bytes);
            const std::vector blocks = pool->exhaust(size);
            for (void *stream : streams) stall(stream);
            for (size_t index = 0; index < blocks.size(); ++index) {
                gpu->queue_write(blocks[index], old_value, size, streams[index % 3]);
                ASSERT_OK(cistern_free_async(blocks[index], streams[index % 3]));
            }
            // A merge on a stream that never runs must not use the dependencies up.
            void *merging = new_stream();
            ASSERT_OK(cistern_free_async(pool->alloc_on(merging, 2 * mib), merging));
            expect_next_owner_is_safe(next_size, new_stream());
        }
    }
}

TEST_P(EveryGpuPool, KeepsTheOrderThroughAnOwnerThatNeverUsedTheBlock) {
    void *first = new_stream();
    for (void *second : {first, new_stream()}) {
        for (const bool plain_free : {true, false}) {
            SCOPED_TRACE(testing::Message()
                         << "same " << (second == first) << ", plain " << plain_free);
            with_one_block_to_spare([&](char *block, size_t size) {
                void *third = new_stream();
                write_late(block, size, first);
                ASSERT_OK(cistern_free_async(block, first));
                block = pool->alloc_on(second, size);
                ASSERT_OK(plain_free ? cistern_free(block) : cistern_free_async(block, third));
                expect_next_owner_is_safe(size, third);
            });
        }
    }
}

TEST_P(EveryGpuPool, WaitsForARecordedStreamsWorkFromBeforeAndAfterTheRecord) {
    for (const bool record_first : {true, false}) {
        for (const bool plain_free : {true, false}) {
            SCOPED_TRACE(testing::Message()
                         << "first " << record_first << ", plain " << plain_free);
            with_one_block_to_spare([&](char *block, size_t size) {
                void *recorded = new_stream();
                void *own = new_stream();
                if (record_first) require(cistern_record_stream(block + size - 1, recorded));
                write_late(block, size, recorded);
                if (!record_first) require(cistern_record_stream(block, recorded));
                ASSERT_OK(cistern_record_stream(block, own));
                ASSERT_OK(plain_free ? cistern_free(block) : cistern_free_async(block, own));
                expect_next_owner_is_safe(size, own);
            });
        }
    }
}

TEST_P(EveryGpuPool, WaitsForARecordedStreamThatIsDestroyedBeforeTheFree) {
    with_one_block_to_spare([&](char *block, size_t size) {
        void *recorded = new_stream();
        ASSERT_OK(cistern_record_stream(block, recorded));
        write_late(block, size, recorded);
        if (gpu->traits().exclusive_streams) require(cistern_stream_release(pool->get(), recorded));
        destroy(recorded);
        void *next = new_stream();
        ASSERT_OK(cistern_free_async(block, next));
        expect_next_owner_is_safe(size, next);
    });
}

TEST_P(EveryGpuPool, WaitsForRecordedStreamsAfterAReset) {
    with_one_block_to_spare([&](char *block, size_t size) {
        void *recorded = new_stream();
        write_late(block, size, recorded);
        ASSERT_OK(cistern_record_stream(block, recorded));
        ASSERT_OK(cistern_pool_reset(pool->get()));
        expect_next_owner_is_safe(limit_bytes, new_stream());
    });
}

TEST_P(EveryGpuPool, TakesThePerThreadHandleForAnotherStreamOnEachThread) {
    if (!gpu->traits().per_thread_stream) GTEST_SKIP() << "this vendor has no such stream";
    void *per_thread = gpu->per_thread_stream();
    for (const bool owner_ends : {false, true}) {
        with_one_block_to_spare([&](char *block, size_t size) {
            const auto owner = [&] {
                write_late(block, size, per_thread);
                ASSERT_OK(cistern_free_async(block, per_thread));
            };
            owner_ends ? on_another_thread(owner) : owner();
            on_another_thread([&] { expect_next_owner_is_safe(size, per_thread); });
        });
    }
}

TEST_P(EveryGpuPool, KeepsTheOrderOfBlocksLeftInAnEndedThreadsCache) {
    with_one_block_to_spare([&](char *block, size_t size) {
        void *stream = new_stream();
        write_late(block, size, stream);
        on_another_thread([&] { ASSERT_OK(cistern_free_async(block, stream)); });
        expect_next_owner_is_safe(size, new_stream());
    });
}

TEST_P(EveryGpuPool, WaitsForPendingWorkBeforeItGivesMemoryBack) {
    for (const size_t size : small_and_large) {
        for (const bool closing : {false, true}) {
            OpenPool passing(spec());
            void *stream = new_stream();
            char *block = passing.alloc(size);
            write_late(block, size, stream);
            ASSERT_OK(cistern_free_async(block, stream));
            EXPECT_TRUE(closing ? passing.close() == CISTERN_OK : passing.held_after_trim() == 0);
            EXPECT_TRUE(was_waited_for(stream));
        }
    }
}

TEST_P(EveryGpuPool, StrandsNoMemoryOnStreamsThatHaveFinished) {
    limit_to(plenty_bytes());
    void *const streams[]{new_stream(), new_stream()};
    std::vector<char *> blocks(plenty_bytes() / mib);
    for (size_t index = 0; index < blocks.size(); ++index) {
        blocks[index] = pool->alloc_on(streams[index % 2], mib);
    }
    for (size_t index = 0; index < blocks.size(); ++index) {
        ASSERT_OK(cistern_free_async(blocks[index], streams[index % 2]));
    }
    finish();
    void *third = new_stream();
    void *ptr = nullptr;
    EXPECT_OK(cistern_alloc_async(pool->get(), plenty_bytes(), 0, third, &ptr));
    EXPECT_FAILS(cistern_alloc_async(pool->get(), mib, 0, third, &ptr), CISTERN_OUT_OF_MEMORY,
                 {"live", "limit"});
}

std::string repeated(const std::string &pattern, size_t count) {
    std::string bytes;
    while (count-- > 0) bytes += pattern;
    return bytes;
}

TEST_P(EveryGpuPool, QueuesAnAsynchronousTransferBehindTheStreamsWork) {
    void *stream = new_stream();
    const std::vector blocks = pool->alloc_many(2, 999);
    for (const std::string pattern : {"a", "abc"}) {
        stall(stream);
        gpu->queue_write(blocks[0], 'w', 999, stream);
        EXPECT_OK(cistern_fill_async(blocks[0] + 3, pattern.data(), pattern.size(), 996, stream));
        EXPECT_OK(cistern_copy_async(blocks[1], blocks[0], 999, stream));
        finish();
        const std::vector<uint8_t> bytes = gpu->read(blocks[1], 999);
        EXPECT_EQ(std::string(bytes.begin(), bytes.end()),
                  "www" + repeated(pattern, 996 / pattern.size()));
    }
}

TEST_P(EveryGpuPool, CopiesAndFillsWithoutWaitingForTheCallersStreams) {
    const std::vector blocks = pool->alloc_many(2, 999);
    const auto transfer = [&](const char *pattern) {
        EXPECT_OK(cistern_fill(blocks[0], pattern, 3, 999));
        EXPECT_OK(cistern_copy(blocks[1], blocks[0], 999));
        EXPECT_EQ(read_back(blocks[1], 999), repeated(pattern, 333));
    };
    // A driver may wait for the device when it first loads its own copy kernels.
    transfer("abc");
    for (void *stream : {new_stream(), default_stream()}) {
        const auto held = gpu->stall(stream, std::chrono::seconds(5));
        transfer(stream == default_stream() ? "def" : "ghi");
        EXPECT_FALSE(held->released());
    }
}

}  // namespace
}  // namespace cistern::test
