// Threads that take and free large blocks at once, each on a stream of its own.
#include <random>

#include "test/support/gpu_pool.hpp"
#include "test/support/invariants.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

// The backend, and the pool's keys.
class ThreadsOnOwnStreams : public testing::TestWithParam<std::tuple<Backend, std::string>> {
protected:
    static constexpr size_t thread_count = 4;
    static constexpr size_t block_count = 48;
    static constexpr size_t mark_bytes = 16;

    struct Block {
        char *base = nullptr;
        size_t size = 0;
        uint8_t mark = 0;
    };

    void SetUp() override {
        gpu = open_gpu(std::get<0>(GetParam()));
        if (gpu == nullptr) GTEST_SKIP() << "no such GPU here";
        pool.emplace(gpu->spec(std::get<1>(GetParam())));
        for (void *&stream : streams) stream = gpu->create_stream();
    }

    void churn(size_t thread, int rounds) {
        std::mt19937_64 random{thread};
        for (int round = 0; round < rounds; ++round) {
            Block &block = blocks.at(thread).at(random() % block_count);
            require(cistern_free_async(block.base, streams.at(thread)));
            block.size = (257 + random() % (256U << random() % 5)) * 256;
            block.base = pool->alloc_on(streams.at(thread), block.size);
            block.mark = round % 8 == 0 ? static_cast<uint8_t>(1 + random() % 255) : 0;
            if (block.mark != 0)
                gpu->queue_write(block.base, block.mark, mark_bytes, streams.at(thread));
            ASSERT_EQ(block_at(block.base + block.size - 1).base, block.base);
        }
    }

    std::unique_ptr<Gpu> gpu;
    std::optional<OpenPool> pool;
    std::array<void *, thread_count> streams{};
    std::array<std::array<Block, block_count>, thread_count> blocks{};
};

TEST_P(ThreadsOnOwnStreams, ShareNoByteAndAreCountedExactly) {
    {
        const Background reader{[&] {
            EXPECT_STREQ(broken_invariant_of(pool->get()), nullptr);
            std::this_thread::sleep_for(std::chrono::milliseconds{1});
        }};
        on_threads(thread_count, [&](size_t thread) { churn(thread, 4000); });
    }
    gpu->synchronize_device();
    size_t live_bytes = 0;
    for (const auto &own : blocks) {
        for (const Block &block : own) {
            live_bytes += block.size;
            EXPECT_EQ(block_at(block.base + block.size / 2).size, block.size);
            EXPECT_TRUE(block.mark == 0 || holds(block.base, mark_bytes, block.mark));
        }
    }
    const cistern_stats stats = pool->stats();
    EXPECT_EQ(stats.live_blocks, thread_count * block_count);
    EXPECT_EQ(stats.live_bytes, live_bytes);
    EXPECT_GE(stats.peak_live_bytes, live_bytes);
    EXPECT_LE(stats.peak_live_bytes, stats.peak_held_bytes);

    for (void *stream : streams) retire_stream(*gpu, stream, *pool, std::get<1>(GetParam()));
    ASSERT_OK(cistern_pool_reset(pool->get()));
    EXPECT_EQ(pool->held_after_trim(), 0U);
    pool.reset();
    expect_driver_left_clean(*gpu);
}

INSTANTIATE_TEST_SUITE_P(
    , ThreadsOnOwnStreams,
    testing::Combine(testing::Values(Backend::simulated_cuda, Backend::real_cuda),
                     testing::Values("streams=checked", "streams=declared", "backing=native")));

}  // namespace
}  // namespace cistern::test
