// Size classes, bins, spans, the search and the index, on offsets alone.
#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <random>
#include <vector>

#include "pools/heap/space/free_bins.hpp"
#include "pools/heap/space/size_class.hpp"
#include "src/support/hash_map.hpp"
#include "test/heap/on_offsets.hpp"

namespace cistern::heap::test {
namespace {

TEST(SizeClasses, EachSizeGetsTheSmallestClassThatHoldsIt) {
    for (size_t size = 1; size <= largest_small_bytes; ++size) {
        const SizeClass size_class = class_of(size);
        ASSERT_LT(size_class, class_count);
        ASSERT_GE(size_of(size_class), size);
        ASSERT_TRUE(size_class == 0 || size_of(size_class - 1) < size) << size;
        ASSERT_LE(size_of(size_class), size + std::max<size_t>(15, size / 4));
    }
}

TEST(SizeClasses, KeepTheAlignmentOfTheSize) {
    for (size_t alignment = 16; alignment <= largest_small_bytes; alignment *= 2) {
        for (size_t size = alignment; size <= largest_small_bytes; size += alignment) {
            ASSERT_EQ(size_of(class_of(size)) % alignment, 0U) << size << " at " << alignment;
        }
    }
}

TEST(FreeBins, FindAFitWithinABinOfTheBest) {
    std::mt19937_64 random{1};
    const auto any_size = [&] {
        return (random() % (size_t{1} << (random() % 39)) + 1) * unit_bytes;
    };
    std::vector<Span> spans(300);
    std::multimap<size_t, Span *> by_size;
    FreeBins bins;
    const auto insert = [&](Span *span) {
        span->size = any_size();
        bins.insert(span);
        by_size.emplace(span->size, span);
    };
    for (Span &span : spans) insert(&span);

    for (int round = 0; round < 20000; ++round) {
        const size_t size = any_size();
        Span *found = bins.find(size);
        // A span this much larger is in a later bin, so it cannot be overlooked.
        const auto sure = by_size.lower_bound(size + size / 32 + unit_bytes);
        if (found == nullptr) {
            ASSERT_EQ(sure, by_size.end()) << size;
            continue;
        }
        ASSERT_GE(found->size, size);
        if (sure != by_size.end()) {
            ASSERT_LE(found->size, sure->first + sure->first / 32);
        }
        bins.remove(found);
        auto entry = by_size.lower_bound(found->size);
        while (entry->second != found) ++entry;
        by_size.erase(entry);
        insert(found);
    }
}

TEST(FreeBins, PreferTheExactSize) {
    constexpr size_t size = size_t{100} << 20;
    std::vector<Span> spans{
        {.size = size + unit_bytes}, {.size = size}, {.size = size - unit_bytes}};
    FreeBins bins;
    for (Span &span : spans) bins.insert(&span);
    EXPECT_EQ(bins.find(size), &spans[1]);
}

TEST(HashMap, AgreesWithAnOrderedMap) {
    cistern_services services{};
    services.bookkeeping_alloc = [](size_t size) { return std::calloc(1, size); };
    services.bookkeeping_free = [](void *ptr, size_t) { std::free(ptr); };
    support::HashMap<int> map{services};
    std::map<uint64_t, int *> reference;
    std::vector<int> values(16);
    std::mt19937_64 random{2};
    for (int round = 0; round < 50000; ++round) {
        const uint64_t key = random() % 500 * 256;
        ASSERT_EQ(map.find(key), reference.contains(key) ? reference[key] : nullptr);
        if (random() % 2 == 0) {
            ASSERT_EQ(map.prepare(), CISTERN_OK);
            map.set(key, reference[key] = &values[random() % values.size()]);
        } else if (reference.erase(key) != 0) {
            map.erase(key);
        }
        ASSERT_EQ(map.size(), reference.size());
    }
}

using Space = OnOffsets;

TEST_F(Space, SpansMergeWithinALaneAndKeepTheLaterTag) {
    Span *low = carve(0, 2);
    Span *middle = carve(2, 2);
    Span *high = carve(4, 2);
    spans.release(low, busy, 1);
    spans.release(high, busy, 3);
    const Span *merged = spans.release(middle, busy, 2);
    EXPECT_EQ(merged->size, 6 * cell);
    EXPECT_EQ(merged->tag, 3U);
    EXPECT_EQ(merged->after->lane, &host);
}

TEST_F(Space, ASearchJoinsLanesOnlyForAStreamThatCanWait) {
    spans.release(carve(0, 200), busy, busy.timeline.tag_of_frees());
    const Request request{250 * cell, unit_bytes};
    Search search{offers};
    EXPECT_EQ(search.best_run(request, {host, nullptr, false}, true).first, nullptr);

    FakeStream *own = device.create_stream();
    Lane lane{config};
    ASSERT_OK(lane.timeline.open(Timeline::State::lazy, own));
    const Requester requester{lane, own, true};
    const Fit fit = search.best_run(request, requester, true);
    ASSERT_EQ(fit.start, origin);
    Span *span = nullptr;
    ASSERT_OK(take(spans, fit, request.size, requester, span));
    EXPECT_TRUE(own->queued.covers(stream->queued));
    EXPECT_FALSE(lane.timeline.has_passed(span->tag));
    EXPECT_EQ(span->after->size, 6 * cell);
}

TEST_F(Space, AQuickSearchAmongManyLanesFindsTheTightestAndPassesOverWhatIsOutOfReach) {
    std::deque<Lane> lanes;
    carve(0, 256);
    Span *rest = range.first_span;
    for (size_t cells = 1; cells <= 20; ++cells) {
        Lane &lane = lanes.emplace_back(config);
        ASSERT_OK(lane.timeline.open(Timeline::State::captured, nullptr));
        ASSERT_OK(spans.prepare());
        Span *hole = rest;
        rest = spans.cut_back(spans.cut_back(hole, cells * cell), cell);
        spans.release(hole, lane, cells > 12 ? lane.timeline.tag_of_frees() : 0);
    }
    Search search{offers};
    for (size_t cells = 1; cells <= 13; ++cells) {
        const Fit fit = search.best_run({cells * cell, unit_bytes}, {host, nullptr, false}, false);
        EXPECT_EQ(fit.first == nullptr ? 0 : fit.first->size, cells <= 12 ? cells * cell : 0);
    }
}

TEST(SkippedFrees, LeaveExactlyTheOtherAddressesAsGaps) {
    std::mt19937_64 random{5};
    for (int round = 0; round < 500; ++round) {
        SkippedFrees skipped;
        skipped.restart(1, SIZE_MAX);
        std::array<bool, 100> is_gap{};
        std::fill(is_gap.begin() + 10, is_gap.begin() + 80, true);
        for (size_t count = random() % 8; count != 0; --count) {
            const Span block{.base = random() % 85, .size = 1 + random() % 15};
            ASSERT_TRUE(skipped.add(block));
            std::fill_n(&is_gap.at(block.base), block.size, false);
        }
        std::array<bool, 100> found{};
        for (auto gap = skipped.first_gap({10, 80}); gap.begin != gap.end;
             gap = skipped.first_gap({gap.end, 80}))
            std::fill(&found.at(gap.begin), &found.at(gap.end), true);
        ASSERT_EQ(found, is_gap);
    }
}

TEST_F(Space, WhatIsCutFromSkippedFreesStaysApartThoughTheyHaveJustBeenRecorded) {
    Lane lane{config};
    ASSERT_OK(lane.timeline.open(Timeline::State::eager_skipping, stream));
    Span *gap = carve(0, 4);
    Span *skipped = carve(4, 4);
    lane.skipped.restart(lane.timeline.tag_of_skipped_free(), SIZE_MAX);
    ASSERT_TRUE(lane.skipped.add(*skipped));
    spans.release_skipped(skipped, lane);
    ASSERT_OK(lane.timeline.record(stream));
    spans.release_unskipped(gap, lane);
    EXPECT_EQ(gap->size, 4 * cell);
    EXPECT_EQ(gap->after, skipped);
}

TEST_F(Space, APartOfAHoleThatIsKeptForLargerBlocksIsNoFit) {
    Span *low = carve(0, 4);
    Span *high = carve(4, 252);
    spans.release(low, busy, busy.timeline.tag_of_frees());
    ASSERT_OK(busy.timeline.poll());
    spans.release(high, busy, busy.timeline.tag_of_frees());
    ASSERT_TRUE(is_part_of_hole(*low));
    const Request request{2 * cell, unit_bytes};
    EXPECT_EQ(fit_in(busy, request).start, origin);
    range.cut_shift = 2;
    EXPECT_EQ(fit_in(busy, request).first, nullptr);
}

TEST_F(Space, TheIndexFindsABlockFromEachOfItsBytesAndNoOther) {
    Span *span = carve(70, 130);
    range.index.add_block(span);
    uintptr_t base = 0;
    size_t size = 0;
    for (uintptr_t address = origin; address < origin + range_bytes; address += cell / 2) {
        const bool is_inside = address >= span->base && address < span->end();
        ASSERT_EQ(range.index.query(address, base, size), is_inside);
        ASSERT_EQ(range.index.block_at(address).exists(), address == span->base);
    }
    EXPECT_EQ(base, span->base);
    EXPECT_EQ(size, span->size);
    range.index.remove_block(span);
    EXPECT_FALSE(range.index.query(span->base, base, size));
}

}  // namespace
}  // namespace cistern::heap::test
