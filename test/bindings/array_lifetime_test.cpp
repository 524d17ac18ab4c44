// How long arrays and their pools last, on any thread.
#include <barrier>
#include <cistern/cistern.hpp>
#include <random>
#include <thread>

#include "test/bindings/places.hpp"

namespace cistern::test {
namespace {

using Line = Array<int, 1>;

bool is_open(cistern_pool *pool) {
    auto stats = sized<cistern_stats>();
    return cistern_pool_stats(pool, &stats) == CISTERN_OK;
}

// Only the heap keeps anything for each thread.
class ArraysOf : public testing::TestWithParam<const char *> {};
INSTANTIATE_TEST_SUITE_P(, ArraysOf, testing::Values("os", "os,pool=direct"));

TEST_P(ArraysOf, CloseThePoolWithTheLastOfThem) {
    std::optional<Pool> pool{GetParam()};
    cistern_pool *handle = pool->get();
    Line early{*pool, 1};
    Line elsewhere;
    std::thread{[&] {
        early = {};
        elsewhere = {*pool, 1};
    }}.join();
    pool.reset();
    EXPECT_FAILS(cistern_pool_reset(handle), CISTERN_BUSY, {"arrays own 1 "});
    Line late{elsewhere.pool(), 1};
    elsewhere = {};
    EXPECT_FAILS(cistern_pool_reset(handle), CISTERN_BUSY, {"arrays own 1 "});
    late = {};
    EXPECT_FALSE(is_open(handle));

    // It has the slot of the last, in which these threads had counts.
    const Pool next{GetParam()};
    EXPECT_EQ(Line(next, 1).size(), 1U);
    EXPECT_OK(cistern_pool_reset(next.get()));
}

TEST_P(ArraysOf, PassBetweenThreadsWhileThePoolIsLeftToThem) {
    constexpr int thread_count = 4;
    for (unsigned round = 0; round < 20; ++round) {
        std::optional<Pool> pool{GetParam()};
        cistern_pool *handle = pool->get();
        std::array<std::atomic<cistern_array *>, 8> table{};
        std::barrier started{thread_count + 1};
        const auto work = [&](unsigned seed) {
            std::minstd_rand random{seed};
            const cistern_shape shape{sizeof shape, sizeof(int), 0, CISTERN_ELEMENT_INTEGER, 0, 1,
                                      {3},          {}};
            cistern_array *own = nullptr;
            require(cistern_array_create(handle, &shape, &own));
            started.arrive_and_wait();
            for (int step = 0; step < 300; ++step) {
                cistern_array *made = nullptr;
                require(cistern_array_create(handle, &shape, &made));
                require(cistern_array_release(
                    table.at(random() % table.size()).exchange(std::exchange(own, made))));
            }
            require(cistern_array_release(own));
        };
        std::vector<std::thread> threads;
        threads.reserve(thread_count);
        for (unsigned at = 1; at <= thread_count; ++at)
            threads.emplace_back(work, round * thread_count + at);
        started.arrive_and_wait();
        pool.reset();
        for (std::thread &thread : threads) thread.join();
        for (cistern_array *array : table) {
            EXPECT_TRUE(is_open(handle));
            EXPECT_OK(cistern_array_release(array));
        }
        EXPECT_FALSE(is_open(handle));
    }
}

TEST_P(ArraysOf, KeepAResetOffWhileOthersPassBetweenThreads) {
    const Pool pool{GetParam()};
    const Line kept{pool, 1};
    std::atomic<cistern_array *> passed{nullptr};
    const auto pass = [&](const std::stop_token &stop, bool makes) {
        while (!stop.stop_requested()) {
            cistern_array *made = nullptr;
            const cistern_shape shape{sizeof shape, 1, 0, CISTERN_ELEMENT_OTHER, 0, 0, {}, {}};
            if (makes) cistern_array_create(pool.get(), &shape, &made);
            require(cistern_array_release(passed.exchange(made)));
        }
    };
    {
        const std::jthread maker{pass, true};
        const std::jthread taker{pass, false};
        for (int round = 0; round < 300; ++round)
            ASSERT_EQ(cistern_pool_reset(pool.get()), CISTERN_BUSY);
    }
    EXPECT_OK(cistern_array_release(passed));
}

TEST(AnImportedArray, IsReleasedAfterADeviceReset) {
    const auto gpu = open_gpu(Backend::simulated_cuda);
    const Line own{Pool{gpu->spec("shareable")}, 100};
    std::optional<Pool> importer{gpu->spec()};
    cistern_pool *handle = importer->get();
    Line opened = Line::open(*importer, own.ipc_handle(), {100});
    importer.reset();
    ASSERT_TRUE(gpu->reset_device());
    opened = {};
    EXPECT_FALSE(is_open(handle));
}

TEST(ManyArrays, EachGuardItsBlockAndAreFoundByAddress) {
    const Pool pool{"os"};
    std::vector<void *> addresses;
    for (int at = 0; at < 5000; ++at) {
        const Line line{pool, 4};
        require(cistern_array_retain(line.handle()));
        require(cistern_array_detach(line.handle()));
        addresses.push_back(line.data());
    }
    for (void *address : addresses) {
        ASSERT_EQ(cistern_free(address), CISTERN_BUSY);
        cistern_array *found = nullptr;
        ASSERT_OK(cistern_array_find(address, 4 * sizeof(int), 1, &found));
        ASSERT_OK(cistern_array_release(found));
        ASSERT_OK(cistern_free(pool.allocate(4 * sizeof(int))));
    }
    EXPECT_EQ(pool.stats().live_blocks, 0U);
}

TEST(AnArray, StaysWholeIfItsReleaseFails) {
    const Pool pool{"os"};
    const cistern_shape shape{sizeof shape, 1, 4096, CISTERN_ELEMENT_UNSIGNED, 0, 1, {8 << 20}, {}};
    cistern_array *array = nullptr;
    ASSERT_OK(cistern_array_create(pool.get(), &shape, &array));
    void *block = Array<uint8_t, 1>{array}.data();
    {
        const Pool inner{"fixed,address=" + std::to_string(reinterpret_cast<uintptr_t>(block)) +
                         ",size=8MiB"};
        const Buffer<char> buffer{inner, 100};
        EXPECT_FAILS(cistern_array_release(array), CISTERN_BUSY, {"another pool"});
    }
    for (int at = 0; at < 10'000; ++at) ASSERT_NE(Line(pool, 1 + at % 500).handle(), array);
    EXPECT_FAILS(cistern_free(block), CISTERN_BUSY, {"release the array"});
    EXPECT_OK(cistern_array_release(array));
    EXPECT_EQ(pool.stats().live_blocks, 0U);
}

}  // namespace
}  // namespace cistern::test
