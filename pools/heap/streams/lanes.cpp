#include "pools/heap/streams/lanes.hpp"

namespace cistern::heap {

namespace {

// With no memory for its bookkeeping, the rest of the hole just stays out of reach.
void cut_to_skipped(Spans &spans, Lane &lane, Span *hole) {
    for (SkippedFrees::Extent rest{hole->base, hole->end()};;) {
        const auto [begin, end] = lane.skipped.first_gap(rest);
        if (begin == end || spans.prepare() != CISTERN_OK) return;
        Span *gap = spans.carve({hole, begin}, end - begin);
        hole = gap->after;
        rest.begin = end;
        spans.release_unskipped(gap, lane);
    }
}

}  // namespace

Lanes::Lanes(const Config &config) : config_{config}, host_{config}, by_id_{config.services} {
    all_.push(&host_);
}

Lanes::~Lanes() {
    for (Lane *lane : all_) {
        lane->timeline.destroy_events();
        if (lane != &host_) kit::destroy(config_.services, lane);
    }
}

cistern_status Lanes::find_spare(bool without_slabs, Lane *&spare) {
    for (Lane *lane : all_) {
        Timeline &timeline = lane->timeline;
        if (lane == &host_ || lane->has_stream() || lane->recorded_uses != 0 ||
            timeline.has_waiters() || (without_slabs && lane->has_slabs()))
            continue;
        // Its live small blocks may be behind any of its frees.
        timeline.tag_of_frees();
        CISTERN_TRY(timeline.poll());
        if (!timeline.has_all_passed()) continue;
        timeline.destroy_events();
        lane->stream_flags = 0;
        spare = lane;
        return CISTERN_OK;
    }
    spare = kit::create<Lane>(config_.services, config_);
    if (spare == nullptr) return CISTERN_OUT_OF_MEMORY;
    all_.push(spare);
    return CISTERN_OK;
}

cistern_status Lanes::open(const cistern_stream_info &info, void *stream, Lane *&lane) {
    CISTERN_TRY(by_id_.prepare());
    CISTERN_TRY(find_spare(false, lane));
    lane->stream_flags = info.flags;
    const bool is_declared =
        !config_.checks_streams && !lane->has(CISTERN_STREAM_PER_THREAD | CISTERN_STREAM_EXCLUSIVE);
    // A declared stream is released before another can take its id.
    if (is_declared) lane->stream_flags &= ~CISTERN_STREAM_ID_REUSED;
    // An idle limit must be met without waiting.
    const bool may_skip = config_.has_gentle_fence() && lets_lanes_skip_ &&
                          !lane->has(CISTERN_STREAM_ID_REUSED) &&
                          config_.idle_limit_bytes == SIZE_MAX;
    using State = Timeline::State;
    State state = may_skip ? State::eager_skipping : State::eager;
    if (is_declared) state = State::lazy;
    if (lane->has(CISTERN_STREAM_PERMANENT)) state = State::lazy_default;
    CISTERN_TRY(lane->timeline.open(state, stream));
    const auto low_bits = static_cast<uint32_t>(info.id);
    if (const auto swept = std::ranges::find(closed_ids_, low_bits);
        swept != closed_ids_.end() && low_bits != 0) {
        // Only once, or a stream that is released and used in turn would put it off for ever.
        *swept = 0;
        next_sweep_count_ += 2;
    }
    lane->skipped.resume();
    lane->stream_id = info.id;
    by_id_.set(info.id, lane);
    lane->timeline.hold_off(is_holding_off_);
    const StreamName name = StreamName::of(stream, info);
    for (Lane *other : all_) {
        if (other->capture == nullptr && other->name == name) other->name = {};
    }
    lane->name = name;
    return CISTERN_OK;
}

cistern_status Lanes::find_for_queued_work(const StreamName &name, Lane *&lane) {
    for (Lane *known : all_) {
        if (known->name != name || known->capture != nullptr || !known->has_stream() ||
            known->has(CISTERN_STREAM_ID_REUSED))
            continue;
        lane = known;
        return CISTERN_OK;
    }
    CISTERN_TRY(by_id_.prepare());
    CISTERN_TRY(find_spare(false, lane));
    CISTERN_TRY(lane->timeline.open(Timeline::State::eager, name.handle));

    lane->name = name;
    by_id_.set(lane->stream_id = --unowned_id_, lane);
    return CISTERN_OK;
}

void Lanes::hold_off(bool is_held) {
    is_holding_off_ = is_held;
    for (Lane *lane : all_) lane->timeline.hold_off(is_held);
}

bool Lanes::hold_off_refused() {
    bool is_news = false;
    for (Lane *lane : all_) is_news = lane->timeline.hold_off_if_refused() || is_news;
    return is_news;
}

void Lanes::close(Lane &lane) {
    by_id_.erase(lane.stream_id);
    lane.timeline.close();
}

void Lanes::close_unused(Lane &lane) {
    closed_ids_[closed_count_++ % closed_ids_.size()] = static_cast<uint32_t>(lane.stream_id);
    close(lane);
}

bool Lanes::is_unused(const Lane &lane) {
    return lane.timeline.is_eager() && !lane.was_looked_up && !lane.timeline.is_in_use &&
           lane.recorded_uses == 0 && lane.timeline.recorded() == lane.recorded_at_sweep;
}

// Streams that vanish with a record skipped strand their slabs, so once a few have, no more may.
void Lanes::finish_sweep() {
    constexpr size_t most_stranded_lanes = 8;
    size_t stranded_lanes = 0;
    for (Lane *lane : all_) {
        if (is_unused(*lane) && lane->timeline.may_skip()) ++stranded_lanes;
        lane->was_looked_up = lane->timeline.is_in_use = false;
        lane->recorded_at_sweep = lane->timeline.recorded();
    }
    lets_lanes_skip_ = stranded_lanes < most_stranded_lanes;
    next_sweep_count_ = by_id_.size() + std::max(least_sweep_step, by_id_.size() / 2);
}

bool Lanes::is_stranded(const Lane &lane) const {
    const bool is_unowned = lane.timeline.is_eager() && lane.stream_id >= unowned_id_;
    return (is_unowned || is_unused(lane)) && lane.timeline.owes_record();
}

void Lanes::fence_stranded(Locked &locked) {
    std::array<Timeline::Wait, 128> waits;
    for (Lane *lane = all_.first(); lane != nullptr;) {
        size_t count = 0;
        for (; lane != nullptr && count < waits.size(); lane = lane->next) {
            if (is_unused(*lane)) lane->timeline.tag_of_frees();
            if (!is_stranded(*lane) ||
                lane->timeline.plan_fence(locked, waits[count]) != CISTERN_OK)
                continue;
            // The fence is no sign of use.
            lane->recorded_at_sweep = waits[count++].tag;
        }
        if (Timeline::carry_out({waits.data(), count}, locked) != CISTERN_OK) return;
    }
}

cistern_status Lanes::forget_released(Locked &locked) {
    for (Lane *lane : all_) {
        Timeline &timeline = lane->timeline;
        if (lane->has_stream()) continue;
        timeline.tag_of_frees();
        CISTERN_TRY(timeline.wait_if_possible(locked, false));
        if (!lane->has_stream() && timeline.has_all_passed() && !timeline.has_waiters())
            timeline.destroy_events();
    }
    return CISTERN_OK;
}

cistern_status Lanes::poll(Timeline::Wanted wanted) {
    for (Lane *lane : all_) CISTERN_TRY(lane->timeline.poll(wanted));
    return CISTERN_OK;
}

bool Lanes::has_all_passed() const {
    for (const Lane *lane : all_) {
        if (lane->is_worth_waiting_for()) return false;
    }
    return true;
}

bool Lanes::expose_recorded(Spans &spans) {
    bool has_any = false;
    for (Lane *lane : all_) {
        if (!lane->skipped.are_owed(lane->timeline)) continue;
        std::array<Span *, SkippedFrees::most_blocks> holes{};
        size_t count = 0;
        lane->bins.visit_largest_first([&](Span *span) {
            if (span->size < lane->skipped.least_hole_bytes()) return false;
            if (lane->skipped.account_for(*span)) holes[count++] = span;
            return count < holes.size();
        });
        for (Span *hole : std::span{holes}.first(count)) cut_to_skipped(spans, *lane, hole);
        has_any = has_any || count != 0;
    }
    return has_any;
}

void Lanes::settle(Spans &spans) {
    for (Lane *lane : all_) {
        if (lane == &host_) continue;
        lane->bins.visit_largest_first([&](Span *span) {
            if (lane->timeline.has_passed(span->tag)) {
                lane->bins.remove(span);
                spans.release(span, host_, 0);
            }
            return true;
        });
    }
}

}  // namespace cistern::heap
