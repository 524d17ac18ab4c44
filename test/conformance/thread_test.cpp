// Several threads in one pool.
#include <array>
#include <random>

#include "test/conformance/fixture.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

// A block carries its own address at both ends, so a second owner or a lost page shows.
char *stamped(char *block) {
    require(cistern_copy(block, &block, sizeof block));
    require(cistern_copy(block + block_at(block).size - sizeof block, &block, sizeof block));
    return block;
}

void check_and_free(char *block) {
    if (block == nullptr) return;
    const std::string stamp(reinterpret_cast<const char *>(&block), sizeof block);
    EXPECT_EQ(read_back(block, sizeof block), stamp);
    EXPECT_EQ(read_back(block + block_at(block).size - sizeof block, sizeof block), stamp);
    EXPECT_OK(cistern_free(block));
}

// Threads swap new blocks for ones that others made, and free those.
void trade_blocks(const OpenPool &pool, int rounds) {
    std::array<std::atomic<char *>, 32> shelf{};
    on_threads(4, [&](size_t thread) {
        std::minstd_rand random(static_cast<unsigned>(thread + 1));
        for (int round = 0; round < rounds; ++round) {
            const size_t size = 16 + random() % (random() % 8 == 0 ? 200 * kib : 2 * kib);
            check_and_free(shelf[random() % shelf.size()].exchange(stamped(pool.alloc(size))));
        }
    });
    for (char *block : shelf) check_and_free(block);
}

TEST_P(EveryPool, LetsThreadsFreeEachOthersBlocks) {
    trade_blocks(*pool, gpu == nullptr ? 3000 : 200);
    EXPECT_EQ(pool->stats().live_blocks, 0U);
    EXPECT_EQ(pool->stats().live_bytes, 0U);
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(EveryPool, TrimsWhileOtherThreadsRun) {
    limit_to(16 * mib);
    {
        const Background trimming([&] {
            EXPECT_LE(pool->held_after_trim(), 16 * mib);
            std::this_thread::sleep_for(std::chrono::microseconds(200));
        });
        trade_blocks(*pool, gpu == nullptr ? 3000 : 200);
    }
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

void fill_caches(const OpenPool &pool) {
    for (size_t size = 16; size <= 128 * kib; size *= 2) {
        free_all(pool.alloc_many(3, size));
        require(cistern_free_async(pool.alloc_on(default_stream(), size), default_stream()));
    }
}

TEST_P(EveryPool, TrimsTheCachesOfSleepingAndOfEndedThreads) {
    const Background sleeping([&] { fill_caches(*pool); }, Background::Then::sleep);
    on_another_thread([&] { fill_caches(*pool); });
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(EveryPool, TakesBackOtherThreadsCachesBeforeItFails) {
    limit_to(4 * mib);
    const Background sleeping([&] { fill_caches(*pool); }, Background::Then::sleep);
    EXPECT_TRUE(holds(pool->alloc_painted(4 * mib, 1), 4 * mib, 1));
}

TEST_P(EveryPool, CountsAndResetsTheBlocksOfOtherThreads) {
    char *block = nullptr;
    const Background sleeping(
        [&] {
            fill_caches(*pool);
            block = pool->alloc(100);
        },
        Background::Then::sleep);
    on_another_thread([&] { pool->alloc(100); });
    EXPECT_EQ(pool->stats().live_blocks, 2U);
    EXPECT_FAILS(pool->close(), CISTERN_BUSY);
    EXPECT_OK(cistern_pool_reset(pool->get()));
    EXPECT_FALSE(is_live(block));
    EXPECT_EQ(pool->held_after_trim(), 0U);
    EXPECT_OK(pool->close());
}

TEST_P(EveryPool, RefusesASecondFreeFromAnotherThread) {
    for (const size_t size : small_and_large) {
        char *block = pool->alloc(size);
        ASSERT_OK(cistern_free(block));
        on_another_thread([&] { EXPECT_FAILS(cistern_free(block), CISTERN_UNKNOWN_POINTER); });
    }
    EXPECT_EQ(pool->stats().live_blocks, 0U);
}

TEST_P(EveryPool, KeepsToItsLimitWhenThreadsRaceForIt) {
    limit_to(8 * mib);
    std::atomic<size_t> granted{0};
    on_threads(4, [&](size_t) { granted += pool->exhaust(mib).size(); });
    EXPECT_EQ(granted, 8U);
    EXPECT_EQ(pool->stats().peak_held_bytes, 8 * mib);
}

TEST_P(EveryPool, AnswersAQueryThatRacesAFreeATrimOrAClose) {
    char *kept = pool->alloc(100);
    std::array<std::atomic<char *>, 4> watched{};
    const Background asking([&] {
        ASSERT_EQ(block_at(kept + 99).base, kept);
        for (char *address : watched) {
            auto info = sized<cistern_block_info>();
            const cistern_status status = cistern_query(address, &info);
            if (status == CISTERN_UNKNOWN_POINTER) continue;
            ASSERT_OK(status);
            ASSERT_LT(address_of(address) - address_of(info.base), info.size);
            ASSERT_LT(info.size, mib);
            ASSERT_EQ(info.kind, kind);
        }
    });
    for (size_t round = 0; round < 30; ++round) {
        const OpenPool passing(spec());
        std::vector<char *> blocks;
        for (size_t index = 0; index < watched.size(); ++index) {
            const size_t size = small_and_large[index % 2] + 256 * round;
            watched[index] = blocks.emplace_back((index < 2 ? passing : *pool).alloc(size)) + 900;
        }
        free_all(blocks);
        ASSERT_OK(cistern_pool_trim(round % 2 == 0 ? passing.get() : pool->get(), 0));
    }
}

}  // namespace
}  // namespace cistern::test
