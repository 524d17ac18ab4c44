// What the heap pool spends: driver calls, waits on the host, events and memory.
#include "test/support/gpu_pool.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

constexpr size_t sizes[]{1, 1000, 64 * kib, 64 * kib + 1, 3 * mib};

// The parameter is the pool's keys.
class HeapCost : public testing::TestWithParam<std::string> {
protected:
    ~HeapCost() override {
        EXPECT_OK(cistern_pool_reset(pool.get()));
        EXPECT_OK(pool.close());
        expect_driver_left_clean(*gpu);
    }

    size_t calls_in(const std::function<void()> &body) {
        const size_t before = gpu->working_calls();
        body();
        return gpu->working_calls() - before;
    }

    size_t calls_when_warm(const std::function<void()> &body) {
        // Streams take each other's memory until each has enough of its own.
        for (int round = 0; round < 10; ++round) body();
        return calls_in([&] {
            for (int round = 0; round < 20; ++round) body();
        });
    }

    void use_every_size(void *stream) const {
        std::vector<char *> blocks;
        for (const size_t size : sizes) {
            for (int count = 0; count < 10; ++count) blocks.push_back(pool.alloc_on(stream, size));
        }
        for (char *block : blocks) require(cistern_free_async(block, stream));
    }

    void write_and_free(char *block, size_t size, void *stream) const {
        gpu->queue_write(block + size - 1, 1, 1, stream);
        require(cistern_free_async(block, stream));
    }

    // What one round needs, many rounds may need a few times over, but not more and more of.
    void expect_bounded(int rounds, const std::function<void(int)> &round) {
        for (int index = 0; index < rounds / 10; ++index) round(index);
        const size_t held_bytes = pool.stats().peak_held_bytes;
        const size_t events = driver.resources().events;
        for (int index = rounds / 10; index < rounds; ++index) round(index);
        EXPECT_LE(pool.stats().peak_held_bytes, 2 * held_bytes);
        EXPECT_LE(driver.resources().events, 2 * events + 64);
    }

    std::unique_ptr<Gpu> gpu = open_gpu(Backend::simulated_cuda);
    simulated::Control &driver = *gpu->simulation();
    OpenPool pool{gpu->spec(GetParam())};
};

TEST_P(HeapCost, AWarmAllocationAndFreeCallNoDriver) {
    EXPECT_EQ(calls_when_warm([&] {
                  std::vector<char *> blocks;
                  for (const size_t size : sizes) {
                      for (char *block : pool.alloc_many(10, size)) blocks.push_back(block);
                  }
                  free_all(blocks);
              }),
              0U);
}

TEST_P(HeapCost, QueriesOnSixteenThreadsCallNoDriver) {
    std::vector<char *> blocks;
    for (const size_t size : sizes) blocks.push_back(pool.alloc(size));
    const auto ask = [&](size_t) {
        size_t right = 0;
        for (size_t round = 0; round < 62'500; ++round) {
            right += is_live(blocks[round % blocks.size()]) && !is_live(&right) ? 1U : 0U;
        }
        EXPECT_EQ(right, 62'500U);
    };
    EXPECT_EQ(calls_in([&] { on_threads(16, ask); }), 0U);
}

TEST_P(HeapCost, ReuseOnOneStreamNeitherWaitsNorGrows) {
    void *stream = gpu->create_stream();
    const auto stall = gpu->stall(stream, std::chrono::seconds(5));
    use_every_size(stream);
    use_every_size(stream);
    const size_t held_bytes = pool.stats().held_bytes;
    for (int round = 0; round < 20; ++round) use_every_size(stream);
    EXPECT_EQ(pool.stats().held_bytes, held_bytes);
    EXPECT_EQ(driver.calls("cuStreamWaitEvent"), 0U);
    EXPECT_FALSE(stall->released());
}

TEST_P(HeapCost, ASecondStreamTakesTheFirstOnesMemoryWithoutGrowingOrWaiting) {
    for (const size_t size : {32 * kib, 4 * mib}) {
        ASSERT_EQ(pool.held_after_trim(), 0U);
        void *first = gpu->create_stream();
        void *second = gpu->create_stream();
        const auto stall = gpu->stall(first, std::chrono::seconds(5));
        std::vector<char *> blocks(64 * mib / size);
        for (char *&block : blocks) block = pool.alloc_on(first, size);
        for (char *block : blocks) write_and_free(block, size, first);
        const size_t held_bytes = pool.stats().held_bytes;
        for (char *&block : blocks) block = pool.alloc_on(second, size);
        // The last few small blocks are in a cache, which is not drained for every request.
        EXPECT_LE(pool.stats().held_bytes, held_bytes + (size < mib ? held_bytes / 16 : 0));
        EXPECT_FALSE(stall->released());
        for (char *block : blocks) write_and_free(block, size, second);
    }
}

TEST_P(HeapCost, APlainAllocationGrowsRatherThanWaitsForAStream) {
    void *stream = gpu->create_stream();
    const auto stall = gpu->stall(stream, std::chrono::seconds(5));
    char *pending = pool.alloc_on(stream, 32 * mib);
    write_and_free(pending, 32 * mib, stream);
    EXPECT_NE(pool.alloc(32 * mib), pending);
    EXPECT_FALSE(stall->released());
}

TEST_P(HeapCost, ManyStreamsThatTakeTurnsAllKeepTheirEvents) {
    std::vector<void *> streams(300);
    for (void *&stream : streams) stream = gpu->create_stream();
    size_t created = 0;
    for (int round = 0; round < 8; ++round) {
        if (round == 4) created = driver.calls("cuEventCreate");
        for (void *stream : streams) require(cistern_free_async(pool.alloc_on(stream, 1), stream));
    }
    EXPECT_EQ(driver.calls("cuEventCreate"), created);
}

TEST(SlabLimit, HasLargerBlocksPlacedExactly) {
    EXPECT_EQ(block_at(OpenPool{"os"}.alloc(9000)).size, 10 * kib);
    EXPECT_EQ(block_at(OpenPool{"os,slab_limit=8KiB"}.alloc(9000)).size, 9 * kib);
    for (const char *size : {"0", "1KiB", "5KiB", "128KiB"})
        EXPECT_INVALID(try_open(std::string{"os,slab_limit="} + size), {"slab_limit"});
}

TEST_P(HeapCost, ReleasingAStreamDoesNotWaitForIt) {
    void *stream = gpu->create_stream();
    const auto stall = gpu->stall(stream, std::chrono::seconds(5));
    use_every_size(stream);
    EXPECT_OK(cistern_stream_release(pool.get(), stream));
    EXPECT_FALSE(stall->released());
}

TEST_P(HeapCost, ThousandsOfShortLivedStreamsLeaveEventsAndMemoryBounded) {
    expect_bounded(3000, [&](int round) {
        void *stream = gpu->create_stream();
        for (const size_t size : sizes) write_and_free(pool.alloc_on(stream, size), size, stream);
        retire_stream(*gpu, stream, pool, GetParam());
        if (round % 10 == 0) driver.run_all();
    });
}

TEST_P(HeapCost, ShortLivedStreamsThatNeverMakeThePoolGrowLeaveEventsBounded) {
    expect_bounded(3000, [&](int) {
        void *stream = gpu->create_stream();
        write_and_free(pool.alloc_on(stream, 256), 256, stream);
        retire_stream(*gpu, stream, pool, GetParam());
        driver.run_all();
    });
}

TEST_P(HeapCost, ShortLivedThreadsLeaveEventsAndMemoryBounded) {
    expect_bounded(300, [&](int) {
        on_another_thread([&] { use_every_size(gpu->per_thread_stream()); });
        driver.run_all();
    });
}

TEST_P(HeapCost, GrowingInSmallStepsTakesFewAllocationsAndLittleExtra) {
    constexpr size_t total_bytes = 512 * mib;
    (void)pool.alloc_many(total_bytes / (256 * kib), 256 * kib);
    const simulated::Resources taken = driver.resources();
    EXPECT_LE(taken.pages + taken.allocations, total_bytes / (6 * mib));
    EXPECT_LE(taken.bytes, total_bytes + total_bytes / 16);
}

TEST_P(HeapCost, EachOfManyStreamsWithOneSmallBlockHoldsLittle) {
    constexpr size_t streams = 200;
    for (size_t count = 0; count < streams; ++count) {
        void *stream = gpu->create_stream();
        pool.alloc_on(stream, 4 * kib);
        require(cistern_stream_release(pool.get(), stream));
        gpu->destroy_stream(stream);
    }
    EXPECT_LE(pool.stats().held_bytes, streams * 80 * kib);
}

TEST_P(HeapCost, AFailureSaysWhereTheMemoryIs) {
    const OpenPool limited(gpu->spec(GetParam() + ",limit=8MiB"));
    const std::vector blocks = limited.exhaust(mib);
    free_all({blocks[0], blocks[2], blocks[3]});
    void *ptr = nullptr;
    EXPECT_FAILS(cistern_alloc(limited.get(), 4 * mib, 0, &ptr), CISTERN_OUT_OF_MEMORY,
                 {"cuda:0", "5.0 MiB live", "cached", "pending", "idle", "largest free"});
}

TEST_P(HeapCost, PlainAllocationsFreedOnAStreamStayBounded) {
    for (void *stream : {gpu->create_stream(), static_cast<void *>(nullptr)}) {
        expect_bounded(2000, [&](int) {
            for (const size_t size : sizes) write_and_free(pool.alloc(size), size, stream);
            driver.run_all();
        });
    }
}

TEST_P(HeapCost, BlocksThatOneStreamMakesAndAnotherFreesStayBounded) {
    void *producer = gpu->create_stream();
    void *consumer = gpu->create_stream();
    expect_bounded(2000, [&](int round) {
        for (const size_t size : sizes) {
            char *block = pool.alloc_on(producer, size);
            if (round % 2 == 0) require(cistern_record_stream(block, producer));
            write_and_free(block, size, consumer);
        }
        driver.run_all();
    });
}

INSTANTIATE_TEST_SUITE_P(, HeapCost,
                         testing::Values("streams=checked", "streams=declared",
                                         "streams=checked,backing=native"));

class DeclaredHeapCost : public HeapCost {};

// The per-thread stream is the exception: only its own thread can record an event on it.
TEST_P(DeclaredHeapCost, AWarmAllocationAndFreeOnOneStreamCallNoDriver) {
    for (void *stream : {gpu->create_stream(), static_cast<void *>(nullptr)}) {
        ASSERT_EQ(pool.held_after_trim(), 0U);
        EXPECT_EQ(calls_when_warm([&] { use_every_size(stream); }), 0U) << stream;
    }
}

TEST_P(DeclaredHeapCost, StreamsThatEachKeepToTheirOwnBlocksCallNoDriver) {
    void *const streams[]{gpu->create_stream(), gpu->create_stream(), gpu->create_stream()};
    EXPECT_EQ(calls_when_warm([&] {
                  for (const size_t size : sizes) {
                      char *blocks[3];
                      for (size_t at = 0; at < 3; ++at)
                          blocks[at] = pool.alloc_on(streams[at], size);
                      for (size_t at = 0; at < 3; ++at) {
                          require(cistern_free_async(blocks[at], streams[at]));
                      }
                  }
              }),
              0U);
}

// Threads that shared a slab would write to the same lines of its bookkeeping at every call.
TEST(HeapThreads, KeepTheirOwnSlabsWhileThePoolGrows) {
    constexpr size_t slab_bytes = 64 * kib;
    const OpenPool pool{"os"};
    char *theirs = nullptr;
    const Background other{[&] { theirs = pool.alloc(64); }, Background::Then::sleep};
    pool.alloc(16 * mib);
    EXPECT_NE(address_of(pool.alloc(64)) / slab_bytes, address_of(theirs) / slab_bytes);
}

INSTANTIATE_TEST_SUITE_P(, DeclaredHeapCost,
                         testing::Values("streams=declared", "streams=declared,backing=native",
                                         "streams=declared,memory=pinned"));

}  // namespace
}  // namespace cistern::test
