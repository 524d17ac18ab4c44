// Timeline and FenceJoin, on a table of events.
#include "pools/heap/order/fence_join.hpp"
#include "test/heap/fake_device.hpp"

namespace cistern::heap::test {
namespace {

using State = Timeline::State;

class Order : public OnFakeDevice {
protected:
    // The tag of a free that follows some work on the stream.
    Tag free_after_work() {
        FakeDevice::queue(*stream);
        if (timeline.may_skip()) timeline.skip_record();
        if (timeline.state() == State::eager) timeline.record(stream);
        return timeline.tag_of_frees();
    }

    bool has_passed(Tag tag) {
        EXPECT_EQ(timeline.poll(), CISTERN_OK);
        return timeline.has_passed(tag);
    }

    HeapLock lock;
    Locked locked{lock};
    FakeStream *stream = device.create_stream();
    FakeStream *other = device.create_stream();
    Timeline timeline{config};
};

TEST_F(Order, ALazyTimelineRecordsOnceForManyFreesAndOnlyWhenAsked) {
    ASSERT_OK(timeline.open(State::lazy, stream));
    const Tag first = free_after_work();
    EXPECT_EQ(free_after_work(), first);
    EXPECT_EQ(device.records, 0U);
    ASSERT_OK(timeline.order_before(first, other));
    EXPECT_EQ(device.records, 1U);
    EXPECT_TRUE(other->queued.covers(stream->queued));
    EXPECT_GT(free_after_work(), first);
}

TEST_F(Order, TagsPassOneByOneWithTheirWork) {
    ASSERT_OK(timeline.open(State::eager, stream));
    const Tag first = free_after_work();
    EXPECT_FALSE(has_passed(first));
    const Tag second = free_after_work();
    device.run(*stream, 1);
    EXPECT_TRUE(has_passed(first));
    EXPECT_FALSE(has_passed(second));
    device.run(*stream, 1);
    EXPECT_TRUE(has_passed(second));
}

TEST_F(Order, AStreamWaitsForTheFenceOfItsTagAndNoOlderOne) {
    ASSERT_OK(timeline.open(State::eager, stream));
    EXPECT_FALSE(has_passed(free_after_work()));
    ASSERT_OK(timeline.order_before(free_after_work(), other));
    EXPECT_TRUE(other->queued.covers(stream->queued));
}

TEST_F(Order, WhatAPollHasAskedAfterDoesNotMergeWithLaterFrees) {
    ASSERT_OK(timeline.open(State::eager, stream));
    const Tag first = free_after_work();
    const Tag second = free_after_work();
    EXPECT_TRUE(timeline.can_merge(first, second));
    EXPECT_FALSE(has_passed(second));
    EXPECT_FALSE(timeline.can_merge(second, free_after_work()));
}

TEST_F(Order, ASkippedFreeIsStillOwedAfterARecordThatFailed) {
    ASSERT_OK(timeline.open(State::eager_skipping, stream));
    FakeDevice::queue(*stream);
    timeline.skip_record();
    device.fails_next_record = true;
    EXPECT_EQ(timeline.record(stream), CISTERN_DRIVER_ERROR);
    EXPECT_FALSE(has_passed(timeline.tag_of_frees()));
    EXPECT_TRUE(timeline.owes_record());
}

TEST_F(Order, AFreeDuringAFenceOverTheContextIsNotPaidByIt) {
    ASSERT_OK(timeline.open(State::eager_skipping, stream));
    const Tag before = free_after_work();
    Tag during = 0;
    device.during_host_wait = [&] {
        const Locked as_another_thread{lock};
        during = free_after_work();
    };
    ASSERT_OK(timeline.wait(locked, true));
    EXPECT_EQ(device.context_fences, 1U);
    EXPECT_TRUE(has_passed(before));
    EXPECT_FALSE(has_passed(during));
}

TEST_F(Order, WorkThatIsQueuedOnAStreamOutOfReachIsBehindNoEarlierRecord) {
    ASSERT_OK(timeline.open(State::eager, stream));
    free_after_work();
    FakeDevice::queue(*stream);
    const Tag queued = timeline.tag_of_queued_work();
    device.run(*stream, 1);
    EXPECT_FALSE(timeline.can_fence(queued));
    EXPECT_FALSE(has_passed(queued));
}

TEST_F(Order, ALazyStreamThatIsHeldOffOrCannotBeBorrowedIsNotTouched) {
    ASSERT_OK(timeline.open(State::lazy, stream));
    const Tag tag = free_after_work();
    timeline.hold_off(true);
    EXPECT_FALSE(timeline.can_fence(tag));
    EXPECT_FALSE(has_passed(tag));
    timeline.hold_off(false);
    device.forbids_borrowing = true;
    EXPECT_EQ(timeline.order_before(tag, other), CISTERN_UNSUPPORTED);
    EXPECT_TRUE(timeline.hold_off_if_refused());
    EXPECT_FALSE(timeline.hold_off_if_refused());
    EXPECT_EQ(device.records, 0U);
}

TEST_F(Order, AGraphsTagPassesOnlyAtItsRelease) {
    ASSERT_OK(timeline.open(State::captured, nullptr));
    const Tag tag = timeline.tag_of_frees();
    EXPECT_FALSE(has_passed(tag));
    EXPECT_EQ(timeline.wait(locked, true), CISTERN_UNSUPPORTED);
    timeline.close();
    EXPECT_TRUE(has_passed(tag));
}

TEST_F(Order, AJoinWaitsOnceForEachLaterTagAndEndsBehindThemAll) {
    Timeline own{config};
    ASSERT_OK(own.open(State::eager, other));
    ASSERT_OK(timeline.open(State::eager, stream));
    const Tag first = free_after_work();
    EXPECT_FALSE(has_passed(first));
    const Tag second = free_after_work();
    FenceJoin join{own, other};
    for (const Tag tag : {first, first, second, first}) ASSERT_OK(join.follow(timeline, tag));
    EXPECT_EQ(device.stream_waits, 2U);
    Tag joined = 0;
    ASSERT_OK(join.finish(joined));
    ASSERT_OK(own.poll());
    EXPECT_FALSE(own.has_passed(joined));
    ASSERT_OK(own.wait(locked, false));
    EXPECT_TRUE(device.done().covers(stream->queued));
}

}  // namespace
}  // namespace cistern::heap::test
