// Slabs, large blocks and the threads' caches, on offsets alone.
#include <set>

#include "pools/heap/blocks/booths.hpp"
#include "pools/heap/blocks/cache_registry.hpp"
#include "pools/heap/fast_path.hpp"
#include "test/heap/on_offsets.hpp"

namespace cistern::heap::test {
namespace {

class Blocks : public OnOffsets {
protected:
    static constexpr SizeClass size_class = class_of(256);

    // Makes one slab, and takes all its slots through the cache.
    std::set<void *> take_slab(ThreadCache &thread, LaneCache &cache) {
        EXPECT_EQ(slabs.create(carve(0, 1), size_class, *cache.lane), CISTERN_OK);
        std::set<void *> blocks;
        while (void *block = caches.refill_and_take(thread, cache, size_class))
            EXPECT_TRUE(blocks.insert(block).second);
        return blocks;
    }

    void drain() {
        const StoppedCaches stopped{caches, nullptr};
        caches.drain();
    }

    std::atomic<size_t> brackets{0};
    Slabs slabs{config, spans};
    LargeBlocks large{spans};
    CacheRegistry caches{config, slabs, large};
    ThreadCache *own = caches.create(host, brackets);
};

TEST_F(Blocks, WhatABoothDidIsTakenInWithTheLockAndAnIdleOneIsShut) {
    HeapLock lock;
    Booths booths{config, lock, spans, large, caches};
    spans.release(carve(0, 256), busy, 0);
    booths.open(Locked{lock}, busy);
    ASSERT_TRUE(busy.has_open_booth && lock.has_guests());

    Booth &booth = *busy.booth;
    const auto alloc = [&](size_t size) {
        Span *span = busy.bins.find(size);
        booth.large.hand_out_front(span, size, unit_bytes);
        return span;
    };
    const Span *kept = alloc(100 * cell);
    booth.large.take_back(alloc(100 * cell), busy);
    EXPECT_EQ(large.bytes(), 0U);
    {
        const Locked locked{lock};
        EXPECT_FALSE(booth.lock.try_lock());
        EXPECT_EQ(large.count(), 1U);
        EXPECT_EQ(large.bytes(), kept->size);
        EXPECT_EQ(caches.peak_bytes(), 200 * cell);
    }
    for (int stops = 0; stops < 64; ++stops) const Locked locked{lock};
    EXPECT_FALSE(busy.has_open_booth || lock.has_guests());
    EXPECT_TRUE(booth.lock.try_lock());
}

TEST_F(Blocks, AQueryPassesOverWhatABoothHasEmptied) {
    LargeBlocksOf<BlockIndex::Writers::several> shared{spans};
    Span *brief = carve(130, 2);
    shared.hand_out(brief);
    shared.take_back(brief, host);
    shared.hand_out(carve(1, 250));
    uintptr_t base = 0;
    size_t size = 0;
    ASSERT_TRUE(range.index.query(origin + 249 * cell, base, size));
    EXPECT_EQ(base, origin + cell);
}

TEST_F(Blocks, ASlabGivesEachSlotOnceAndDissolvesWhenAllAreBack) {
    const std::set<void *> blocks = take_slab(*own, own->host);
    EXPECT_EQ(blocks.size(), cell / 256);
    for (void *block : blocks) {
        EXPECT_TRUE(try_free_small(own, &range, block));
        EXPECT_FALSE(try_free_small(own, &range, block));
    }
    EXPECT_EQ(slabs.taken_blocks(), blocks.size());
    drain();
    EXPECT_EQ(slabs.bytes(), 0U);
    EXPECT_TRUE(is_one_free_span());
}

TEST_F(Blocks, AStreamsSlotsStayOutOfOtherCachesAndDissolveBehindItsWork) {
    LaneCache &cache = *caches.add_lane(*own, 1, stream, busy);
    own->find(1, stream);
    for (void *block : take_slab(*own, cache)) {
        EXPECT_FALSE(try_free_small(own, &range, block));
        brackets = 1;
        EXPECT_FALSE(try_free_on(own, &range, block, stream));
        brackets = 0;
        EXPECT_TRUE(try_free_on(own, &range, block, stream));
    }
    drain();
    EXPECT_EQ(pending_bytes(busy), cell);
}

TEST_F(Blocks, ACachedLargeBlockIsNotLiveAndServesOnlyItsOwnSize) {
    void *block = large.hand_out(carve(0, 32));
    ASSERT_TRUE(try_free_large(own, &range, block));
    EXPECT_FALSE(try_free_large(own, &range, block));
    void *again = nullptr;
    EXPECT_FALSE(try_alloc_large(own, 29 * cell, 0, again));
    ASSERT_TRUE(try_alloc_large(own, 32 * cell, 0, again));
    EXPECT_EQ(again, block);
    ASSERT_TRUE(try_free_large(own, &range, block));
    drain();
    EXPECT_EQ(large.bytes(), 0U);
    EXPECT_EQ(large.peak_bytes(), 32 * cell);
    EXPECT_TRUE(is_one_free_span());
}

TEST_F(Blocks, MemoryThatGoesBackUnusedIsStillBehindTheWorkThatItCameWith) {
    Lane lane{config};
    ASSERT_OK(lane.timeline.open(Timeline::State::eager, stream));
    const auto inherited = [&](size_t first_cell) {
        Span *span = carve(first_cell, 1);
        span->lane = &lane;
        span->tag = lane.timeline.tag_of_queued_work();
        return span;
    };
    Span *block = inherited(0);
    large.hand_out(block);
    large.take_back(block, lane);
    EXPECT_EQ(pending_bytes(lane), cell);

    ASSERT_OK(slabs.create(inherited(2), size_class, lane));
    slabs.unclaim(Slabs::claim(lane, size_class));
    EXPECT_EQ(pending_bytes(lane), 2 * cell);
}

TEST_F(Blocks, AStoppedCacheServesNothing) {
    void *block = large.hand_out(carve(0, 32));
    {
        const StoppedCaches stopped{caches, nullptr};
        EXPECT_FALSE(try_free_large(own, &range, block));
    }
    EXPECT_TRUE(try_free_large(own, &range, block));
}

}  // namespace
}  // namespace cistern::heap::test
