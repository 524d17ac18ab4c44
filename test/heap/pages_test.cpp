// The growth policy on numbers, and the backing, holes and aliases on a table of pages.
#include "pools/heap/pages/aliases.hpp"
#include "pools/heap/pages/growth_policy.hpp"
#include "pools/heap/space/search.hpp"
#include "test/heap/fake_device.hpp"

namespace cistern::heap::test {
namespace {

class GrowthPolicy : public OnFakeDevice {
protected:
    // The budget is 2% over this.
    static constexpr size_t peak = 10'000'000'000;
    static constexpr size_t slack = peak / 50;

    growth::Demand demand{.request_bytes = slack,
                          .missing_bytes = slack,
                          .held_bytes = peak,
                          .peak_bytes = peak,
                          .is_paged = true,
                          .may_alias = true};
};

TEST_F(GrowthPolicy, GrowsWithinTheBudgetAndMovesPagesBeyondIt) {
    EXPECT_EQ(growth::decide(config, demand).action, growth::Action::grow);
    EXPECT_EQ(growth::decide(config, demand).spare_bytes, slack);
    ++demand.held_bytes;
    EXPECT_EQ(growth::decide(config, demand).action, growth::Action::alias);

    device.info.flags &= ~CISTERN_PROVIDER_ALIASES_PAGES;
    const growth::Decision unaliased = growth::decide(Config{device.args()}, demand);
    EXPECT_EQ(unaliased.action, growth::Action::shed);
    EXPECT_EQ(unaliased.keep_bytes, peak);

    device.keys["backing"] = "stable";
    EXPECT_EQ(growth::decide(Config{device.args()}, demand).action, growth::Action::grow);
}

TEST_F(GrowthPolicy, LetsABlockThatJustMissesAHolePassTheBudgetButNotFarOrUnderPressure) {
    demand.held_bytes += slack;
    demand.largest_hole_bytes = slack - 256;
    EXPECT_TRUE(growth::depends_on_holes(config, demand));
    EXPECT_EQ(growth::decide(config, demand).action, growth::Action::grow);
    demand.is_pressed = true;
    EXPECT_EQ(growth::decide(config, demand).action, growth::Action::alias);
    demand.is_pressed = false;
    demand.held_bytes += slack;
    EXPECT_EQ(growth::decide(config, demand).action, growth::Action::alias);
}

TEST_F(GrowthPolicy, MovesThatNeverEndBuySlackUpToABoundAndRareOnesNone) {
    const auto slacks_after = [&](size_t blocks_per_move, size_t request_bytes) {
        growth::MoveAccount account;
        for (size_t moves = 0; moves < 100'000; ++moves)
            account.settle(config, {moves, moves * blocks_per_move, peak, request_bytes});
        return account.settle(config, {100'000, 100'000 * blocks_per_move, peak, request_bytes});
    };
    EXPECT_EQ(slacks_after(100, slack), 0U);
    EXPECT_EQ(slacks_after(10, slack), 5U);
    EXPECT_EQ(slacks_after(100, peak / 4096), 5U);
}

TEST_F(GrowthPolicy, FurtherSlackSparesMovesButIsNotSpentAhead) {
    demand.held_bytes += slack;
    demand.further_slacks = 1;
    EXPECT_EQ(growth::decide(config, demand).action, growth::Action::grow);
    EXPECT_EQ(growth::decide(config, demand).spare_bytes, 0U);
    demand.is_pressed = true;
    EXPECT_EQ(growth::decide(config, demand).action, growth::Action::alias);
}

TEST_F(GrowthPolicy, NeverAsksForLessThanIsNeededOrForPartOfAPage) {
    device.info.flags &= ~CISTERN_PROVIDER_EQUAL_PAGES;
    for (size_t request = config.step_bytes(); request < 1024 * gibibyte; request *= 3) {
        for (size_t held = 0; held < 1024 * gibibyte; held = 5 * held + mebibyte) {
            EXPECT_GE(growth::segment_bytes(config, request, held, false), request);
            EXPECT_GE(growth::reservation_bytes(config, request, held, 4 * gibibyte), request);
            EXPECT_EQ(
                growth::largest_page_bytes(config, request, false, held) % config.granule_bytes,
                0U);
        }
    }
}

class Pages : public OnFakeDevice {
protected:
    static constexpr size_t page = FakeDevice::page_bytes;

    void SetUp() override { ASSERT_OK(busy.timeline.open(Timeline::State::lazy, stream)); }

    Span *alloc(size_t size) {
        const Request request{size, unit_bytes};
        Backing::Plan plan;
        Span *span = nullptr;
        EXPECT_EQ(backing.plan(request, on_host, plan), CISTERN_OK);
        EXPECT_EQ(backing.grow(request, host, true, 0, plan), CISTERN_OK);
        EXPECT_EQ(take(spans, plan.fit, size, on_host, span), CISTERN_OK);
        span->state = SpanState::block;
        return span;
    }

    // Holes of these sizes, each before a block that ends on a page.
    void make_holes(std::initializer_list<size_t> sizes) {
        std::vector<Span *> blocks;
        for (const size_t size : sizes) {
            blocks.push_back(alloc(size));
            alloc(2 * page - size % page);
        }
        for (Span *block : blocks) spans.release(block, host, 0);
    }

    Span *create_alias(size_t size) {
        Span *span = nullptr;
        EXPECT_EQ(holes.survey({page, unit_bytes}, on_host), CISTERN_OK);
        EXPECT_EQ(aliases.create(holes, {size, unit_bytes}, on_host, span), CISTERN_OK);
        return span;
    }

    Span *reuse_alias(size_t size, const Requester &requester) {
        Span *span = nullptr;
        EXPECT_EQ(holes.survey({page, unit_bytes}, requester), CISTERN_OK);
        EXPECT_EQ(aliases.reuse(holes, {size, unit_bytes}, requester, span), CISTERN_OK);
        return span;
    }

    // Leaves work pending through the start of an alias, and none on the pages behind its end.
    void use_part_of_an_alias() {
        make_holes({2 * page, 2 * page});
        aliases.release(create_alias(4 * page), host, 0);
        Span *part = reuse_alias(2 * page, {busy, stream, true});
        ASSERT_NE(part, nullptr);
        device.use(part->base, part->size, FakeDevice::queue(*stream));
        aliases.release(part, busy, busy.timeline.tag_of_frees());
    }

    FakeStream *stream = device.create_stream();
    Lane host{config};
    Lane busy{config};

    const Requester on_host{host, nullptr, false};
    Spans spans{config.services};
    Backing backing{config, spans, host};
    Offers offers{spans};
    Holes holes{config, offers};
    Aliases aliases{config, spans, backing};
};

TEST_F(Pages, GrowthAddsOnlyWhatTheIdleMemoryBesideItLacks) {
    spans.release(alloc(3 * page), host, 0);
    alloc(5 * page);
    EXPECT_EQ(device.held_bytes, 5 * page);
}

TEST_F(Pages, AShrinkGivesBackOnlyPagesThatAreWhollyIdle) {
    make_holes({2 * page + page / 2});
    ASSERT_OK(backing.shrink(0));
    EXPECT_EQ(device.held_bytes, 2 * page);
}

TEST_F(Pages, AnAliasJoinsHolesWithNoNewMemoryAndServesAgainWithNoNewMapping) {
    make_holes({2 * page, 3 * page + page / 2});
    ASSERT_OK(holes.survey({page, unit_bytes}, on_host));
    const size_t size = holes.stitchable_bytes(unit_bytes);
    EXPECT_EQ(size, 5 * page + page / 2);
    const size_t held = device.held_bytes;
    Span *span = create_alias(size);
    device.claim(span->base, size, {});
    EXPECT_EQ(reuse_alias(page, on_host), nullptr);
    aliases.release(span, host, 0);
    const size_t moved = device.moved_pages;
    EXPECT_EQ(reuse_alias(size, on_host), span);
    EXPECT_EQ(device.moved_pages, moved);
    EXPECT_EQ(device.held_bytes, held);
}

TEST_F(Pages, AnAliasWithWorkPendingIsNotLentToOneWhoCannotWaitForIt) {
    use_part_of_an_alias();
    EXPECT_EQ(reuse_alias(2 * page, on_host), nullptr);
    EXPECT_EQ(device.stream_waits, 0U);
}

TEST_F(Pages, EachUseOfAnAliasFollowsTheOneBefore) {
    use_part_of_an_alias();
    // The pages behind its start go to another block, so the next use shares no byte with the last.
    Span *pending = busy.bins.find(2 * page);
    spans.carve_front(pending, pending->size)->state = SpanState::block;
    FakeStream *own = device.create_stream();
    Lane lane{config};
    ASSERT_OK(lane.timeline.open(Timeline::State::lazy, own));
    ASSERT_NE(reuse_alias(2 * page, {lane, own, true}), nullptr);
    EXPECT_TRUE(own->queued.covers(stream->queued));
}

TEST_F(Pages, AnAliasStaysMappedUntilItsWorkHasPassedAndItsPagesUntilThen) {
    use_part_of_an_alias();
    const size_t held = device.held_bytes;
    ASSERT_OK(aliases.unmap_unused());
    ASSERT_OK(backing.shrink(0));
    EXPECT_EQ(device.held_bytes, held);
    device.finish(stream->queued);
    ASSERT_OK(busy.timeline.poll());
    ASSERT_OK(aliases.unmap_unused());
    EXPECT_TRUE(aliases.empty());
    ASSERT_OK(backing.shrink(0));
    EXPECT_EQ(device.held_bytes, held - 2 * page);
}

TEST_F(Pages, AnAliasWhoseFirstPageIsAlsoItsLastLendsNoByteTwice) {
    // One page has the tail of a hole, a block, and the head of another hole.
    Span *low = alloc(page + page / 2);
    Span *between = alloc(page / 4);
    Span *high = alloc(page / 4 + page);
    alloc(page);
    spans.release(low, host, 0);
    spans.release(high, host, 0);
    aliases.release(create_alias(2 * page + 3 * page / 4), host, 0);
    spans.release(between, host, 0);
    EXPECT_EQ(reuse_alias(3 * page + page / 2, on_host), nullptr);
}

}  // namespace
}  // namespace cistern::heap::test
