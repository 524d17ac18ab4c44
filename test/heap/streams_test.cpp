// Lanes, captures, pending blocks and the router, with no pool on top.
#include "pools/heap/invariants.hpp"
#include "test/heap/fake_device.hpp"

namespace cistern::heap::test {
namespace {

class Streams : public OnFakeDevice {
protected:
    static constexpr size_t size = 4 * FakeDevice::page_bytes;

    Caller caller_on(FakeStream *stream) {
        Caller caller{.has_stream = stream != nullptr, .stream = stream};
        EXPECT_EQ(parts.router.find_lane(locked, caller), CISTERN_OK);
        return caller;
    }

    Span *alloc() {
        const Requester on_host{parts.lanes.host(), nullptr, false};
        Backing::Plan plan;
        Span *span = nullptr;
        EXPECT_EQ(parts.backing.plan({size, unit_bytes}, on_host, plan), CISTERN_OK);
        EXPECT_EQ(parts.backing.grow({size, unit_bytes}, on_host.lane, true, 0, plan), CISTERN_OK);
        EXPECT_EQ(take(parts.spans, plan.fit, size, on_host, span), CISTERN_OK);
        parts.large.hand_out(span);
        return span;
    }

    // Frees a block on the host, after work on it on both streams.
    void free_after_both() {
        Span *span = alloc();
        for (FakeStream *stream : {first, second}) {
            ASSERT_OK(parts.router.record(locked, span->range->entry,
                                          reinterpret_cast<void *>(span->base), stream));
            FakeDevice::queue(*stream);
        }
        ASSERT_OK(parts.pending.free({{}, span}, caller_on(nullptr).requester()));
        parts.large.note_gone(size);
        for (FakeStream *stream : {first, second})
            ASSERT_OK(caller_on(stream).requester().pay_owed_record());
    }

    size_t pending_after_collect() {
        EXPECT_EQ(parts.lanes.poll(), CISTERN_OK);
        parts.pending.collect();
        return parts.pending.bytes();
    }

    HeapLock lock;
    Locked locked{lock};
    Parts parts{config};
    FakeStream *first = device.create_stream();
    FakeStream *second = device.create_stream();
};

TEST_F(Streams, EachHasItsOwnLaneInTheStateThatItsKindNeeds) {
    const Lane *lane = caller_on(first).lane;
    EXPECT_EQ(caller_on(first).lane, lane);
    EXPECT_NE(caller_on(second).lane, lane);
    EXPECT_EQ(caller_on(nullptr).lane, &parts.lanes.host());
    for (const auto &[flags, state] : {std::pair{uint64_t{0}, Timeline::State::eager_skipping},
                                       {CISTERN_STREAM_ID_REUSED, Timeline::State::eager},
                                       {CISTERN_STREAM_PERMANENT, Timeline::State::lazy_default}})
        EXPECT_EQ(caller_on(device.create_stream(flags)).lane->timeline.state(), state);
}

TEST_F(Streams, OneThatMayBeNewUnderAnOldIdComesAfterTheOldOne) {
    first->flags = CISTERN_STREAM_ID_REUSED;
    Timeline &timeline = caller_on(first).lane->timeline;
    FakeDevice::queue(*first);
    ASSERT_OK(timeline.record(first));
    timeline.tag_of_frees();
    FakeStream successor{first->number, first->flags};
    caller_on(&successor);
    EXPECT_TRUE(successor.queued.covers(first->queued));
}

TEST_F(Streams, AReleasedLaneServesAnotherOnlyOnceItsWorkHasPassed) {
    const Lane *lane = caller_on(first).lane;
    FakeDevice::queue(*first);
    ASSERT_OK(
        parts.router.release(locked, first, {sizeof(cistern_stream_info), first->number + 1, 0}));
    EXPECT_NE(caller_on(second).lane, lane);
    device.finish(first->queued);
    EXPECT_EQ(caller_on(device.create_stream()).lane, lane);
}

TEST_F(Streams, AClosedLaneIsNotSpareWhileFreesInCachesOrARecordedBlockNeedIt) {
    Lane &freed_on = *caller_on(first).lane;
    FakeDevice::queue(*first);
    ASSERT_OK(freed_on.timeline.record(first));
    parts.lanes.close(freed_on);
    Lane &recorded_on = *caller_on(second).lane;
    EXPECT_NE(&recorded_on, &freed_on);

    ASSERT_OK(parts.pending.record({{}, alloc()}, recorded_on));
    parts.lanes.close(recorded_on);
    EXPECT_NE(caller_on(device.create_stream()).lane, &recorded_on);
}

TEST_F(Streams, ThoseThatVanishLeaveFewLanes) {
    for (int round = 0; round < 500; ++round) {
        FakeStream *stream = device.create_stream();
        caller_on(stream);
        stream->is_destroyed = true;
    }
    size_t count = 0;
    for ([[maybe_unused]] const Lane *lane : parts.lanes.all()) ++count;
    EXPECT_LT(count, 64U);
}

TEST_F(Streams, ABlockOfSeveralIsPendingUntilAllHavePassed) {
    free_after_both();
    device.finish(first->queued);
    EXPECT_EQ(pending_after_collect(), size);
    device.finish(second->queued);
    EXPECT_EQ(pending_after_collect(), 0U);
    EXPECT_EQ(find_broken_invariant(locked, parts), nullptr);
}

TEST_F(Streams, OneThatAdoptsAPendingBlockComesAfterAllItsUsers) {
    free_after_both();
    bool adopted = false;
    ASSERT_OK(parts.pending.adopt(caller_on(nullptr).requester(), 0, adopted));
    EXPECT_FALSE(adopted);
    FakeStream *third = device.create_stream();
    ASSERT_OK(parts.pending.adopt(caller_on(third).requester(), 0, adopted));
    EXPECT_TRUE(adopted);
    EXPECT_TRUE(third->queued.covers(first->queued) && third->queued.covers(second->queued));
}

TEST_F(Streams, ABlockThatIsFreedInABracketIsTheGraphsUntilItsRelease) {
    Capture *capture = nullptr;
    ASSERT_OK(
        parts.captures.begin(first, {sizeof(cistern_stream_info), first->number + 1, 0}, capture));
    const Caller caller = caller_on(first);
    ASSERT_TRUE(caller.is_captured);
    EXPECT_FALSE(caller.requester().can_wait);
    ASSERT_OK(parts.pending.free({{}, alloc()}, caller.requester()));
    parts.captures.end(*capture);
    EXPECT_FALSE(caller_on(first).is_captured);
    EXPECT_EQ(pending_after_collect(), size);
    parts.captures.release(capture);
    EXPECT_EQ(pending_after_collect(), 0U);
}

TEST_F(Streams, OnlyAGraphsOwnBlocksServeItAgainAndTheyStayItsOwn) {
    Capture *capture = nullptr;
    ASSERT_OK(
        parts.captures.begin(first, {sizeof(cistern_stream_info), first->number + 1, 0}, capture));
    const Caller caller = caller_on(first);
    Span *older = alloc();
    Span *own = alloc();
    keep_for_graph(*own, *caller.lane);
    ASSERT_OK(parts.pending.free({{}, older}, caller.requester()));
    EXPECT_TRUE(caller.lane->bins.empty());
    EXPECT_FALSE(belongs_in(*own, parts.lanes.host()));
    ASSERT_OK(parts.pending.free({{}, own}, caller.requester()));
    EXPECT_EQ(pending_bytes(*caller.lane), size);
}

TEST_F(Streams, TheCheckOfInvariantsNamesWhatIsBroken) {
    Span *span = alloc();
    EXPECT_EQ(find_broken_invariant(locked, parts), nullptr);
    span->size -= unit_bytes;
    EXPECT_STREQ(find_broken_invariant(locked, parts), "spans tile each range");
    span->size += unit_bytes;
    span->state = SpanState::free;
    EXPECT_STREQ(find_broken_invariant(locked, parts),
                 "bins hold exactly the free and vacant spans");
    span->state = SpanState::lent;
    EXPECT_STREQ(find_broken_invariant(locked, parts), "large blocks add up");
    parts.large.note_gone(size);
    EXPECT_STREQ(find_broken_invariant(locked, parts), "no two live blocks share a physical byte");
    ++device.held_bytes;
    EXPECT_STREQ(find_broken_invariant(locked, parts),
                 "pages and segments add up to the held bytes");
}

}  // namespace
}  // namespace cistern::heap::test
