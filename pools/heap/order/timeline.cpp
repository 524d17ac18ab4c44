#include "pools/heap/order/timeline.hpp"

#include <algorithm>
#include <mutex>

namespace cistern::heap {

cistern_status Timeline::open(State state, void *stream) {
    CISTERN_ASSERT(state_ == State::closed && state != State::closed);
    const std::lock_guard lock{lock_};
    // An event is made for its stream, whose handle plan_fence does not have.
    if ((state == State::eager || state == State::eager_skipping) && fence(0).event == nullptr)
        CISTERN_TRY(
            config_.streams->create_event(config_.stream_provider, stream, &fence(0).event));
    state_ = state;
    stream_ = is_lazy() ? stream : nullptr;
    // What a capture has not used yet must not merge with what it has.
    if (state == State::captured) first_unpolled_ = tag_of_frees();
    return CISTERN_OK;
}

void Timeline::close() {
    CISTERN_ASSERT(state_ != State::closed);
    if (std::exchange(state_, State::closed) != State::captured) return;
    const std::lock_guard lock{lock_};
    recorded_.store(latest_, std::memory_order_relaxed);
    mark_passed(latest_);
}

void Timeline::destroy_events() {
    const std::lock_guard lock{lock_};
    for (Fence &spent : fences_) {
        if (spent.event != nullptr)
            config_.streams->destroy_event(config_.stream_provider, spent.event);
        spent = {};
    }
    first_ = count_ = 0;
    first_unpolled_ = 0;
    passed_ = recorded();
}

Tag Timeline::tag_of_queued_work() {
    // A record that another thread has begun may be ahead of the work, so it must finish first.
    const std::lock_guard lock{lock_};
    latest_ = std::max(latest_, state_ == State::closed ? recorded() : next_tag());
    return latest_;
}

Tag Timeline::tag_of_skipping_frees() {
    const std::lock_guard lock{lock_};
    if (has_skipped_ && has_skipped_.exchange(false)) skipped_ = next_tag();
    const Tag tag = std::max(recorded(), skipped_);
    latest_ = std::max(latest_, tag);
    return tag;
}

// record is given the fence to use, whose event may be null.
template <typename Record>
cistern_status Timeline::add_fence(Record record) {
    const bool is_new = count_ == 0 || (newest_is_awaited_ && count_ < fences_.size());
    Fence &target = fence(is_new ? count_ : count_ - 1);
    // A free that skips from here on may come after the event.
    const bool had_skipped = has_skipped_ && has_skipped_.exchange(false);
    if (const cistern_status status = record(target); status != CISTERN_OK) {
        if (had_skipped) has_skipped_ = true;
        return status;
    }
    target.tag = next_tag();
    recorded_.store(target.tag, std::memory_order_relaxed);
    if (is_new) {
        ++count_;
        newest_is_awaited_ = false;
    }
    return CISTERN_OK;
}

cistern_status Timeline::record(void *stream) {
    const cistern_stream_ops &ops = *config_.streams;
    const std::lock_guard lock{lock_};
    is_recording_.store(true, std::memory_order_relaxed);
    const cistern_status status = add_fence([&](Fence &target) {
        if (target.event == nullptr)
            CISTERN_TRY(ops.create_event(config_.stream_provider, stream, &target.event));
        return ops.record_event(config_.stream_provider, target.event, stream);
    });
    is_recording_.store(false, std::memory_order_release);
    return status;
}

// No bracketed capture that touching stream_ would harm begins while use runs.
template <typename Use>
cistern_status Timeline::borrow(Use use) const {
    return config_.services.borrow_stream(
        config_.owner, state_ == State::lazy_default ? nullptr : stream_,
        [](void *data) { return (*static_cast<Use *>(data))(); }, &use);
}

// The newest pending fence, or else any that has an event. The caller holds lock_.
Timeline::Fence &Timeline::existing_fence() {
    while (count_ == 0 && fence(0).event == nullptr) first_ = (first_ + 1) % fences_.size();
    return fence(count_ == 0 ? 0 : count_ - 1);
}

// An event that passes no sooner than the tag, which can be fenced and has not passed. It may be
// recorded again before it is used, which only makes it later.
cistern_status Timeline::event_for(Tag tag, void *&event) {
    if (tag > recorded()) CISTERN_TRY(borrow([this] { return record(stream_); }));
    const std::lock_guard lock{lock_};
    size_t position = 0;
    while (fence(position).tag < tag) ++position;
    CISTERN_ASSERT(position < count_);
    event = fence(position).event;
    return CISTERN_OK;
}

cistern_status Timeline::order_before(Tag tag, void *stream) {
    if (has_passed(tag)) return CISTERN_OK;
    void *event = nullptr;
    const cistern_status status = event_for(tag, event);
    if (hold_ != Hold::held) hold_ = status == CISTERN_UNSUPPORTED ? Hold::refused : Hold::none;
    CISTERN_TRY(status);
    return config_.streams->wait_event(config_.stream_provider, stream, event);
}

cistern_status Timeline::order_after(Timeline &other, Tag tag, void *stream) {
    const auto order = [&] { return other.order_before(tag, stream); };
    return state_ == State::lazy_default ? borrow(order) : order();
}

// The caller holds lock_.
void Timeline::mark_passed(Tag tag) {
    passed_ = std::max(passed_, tag);
    for (; count_ != 0 && fence(0).tag <= passed_; --count_) first_ = (first_ + 1) % fences_.size();
}

// An event takes a moment to pass even on an idle stream, so this asks the stream first.
cistern_status Timeline::pass_or_record() {
    const cistern_status status = config_.streams->query_stream(config_.stream_provider, stream_);
    if (status != CISTERN_OK) return status == CISTERN_BUSY ? record(stream_) : status;
    const std::lock_guard lock{lock_};
    recorded_.store(latest_, std::memory_order_relaxed);
    mark_passed(latest_);
    return CISTERN_OK;
}

cistern_status Timeline::poll(Wanted wanted) {
    if (has_all_passed() || state_ == State::captured) return CISTERN_OK;
    if (wanted == Wanted::free_spans) first_unpolled_ = latest_ + 1;
    const cistern_stream_ops &ops = *config_.streams;
    if (can_record() && owes_record()) {
        // While a capture forbids touching the stream, its memory just stays pending.
        const cistern_status status = borrow([this] { return pass_or_record(); });
        if (status != CISTERN_UNSUPPORTED) CISTERN_TRY(status);
        if (has_all_passed()) return CISTERN_OK;
    }
    const std::lock_guard lock{lock_};
    while (count_ != 0) {
        const cistern_status status = ops.query_event(config_.stream_provider, fence(0).event);
        if (status == CISTERN_BUSY) break;
        CISTERN_TRY(status);
        mark_passed(fence(0).tag);
    }
    newest_is_awaited_ = true;
    return CISTERN_OK;
}

bool Timeline::passes_by(Locked &locked, Tag tag, Deadline deadline) {
    locked.wait_until([&] {
        if (poll(Wanted::tags_only) != CISTERN_OK || has_passed(tag) || tag > recorded() ||
            is_overdue())
            return true;
        if (std::chrono::steady_clock::now() <= deadline) return false;
        overdue_ = tag;
        return true;
    });
    return has_passed(tag);
}

cistern_status Timeline::wait(Locked &locked, bool may_fence_context) {
    // Only a capture keeps it from a lazy stream, and any other fence would spoil that.
    return wait_for_latest(locked, config_.has_gentle_fence() || (may_fence_context && is_eager()));
}

cistern_status Timeline::wait_for_latest(Locked &locked, bool may_fence_context) {
    if (has_all_passed()) return CISTERN_OK;
    Wait wait{this, latest_};
    cistern_status outcome =
        can_fence(latest_) ? event_for(latest_, wait.event) : CISTERN_UNSUPPORTED;
    if (outcome != CISTERN_UNSUPPORTED) {
        CISTERN_TRY(outcome);
    } else if (may_fence_context && (is_eager() || is_lazy())) {
        CISTERN_TRY(plan_fence(locked, wait));
        outcome = CISTERN_OK;
    } else {
        wait.tag = recorded();
        if (has_passed(wait.tag)) return outcome;
        CISTERN_TRY(event_for(wait.tag, wait.event));
    }
    CISTERN_TRY(carry_out({&wait, 1}, locked));
    return outcome;
}

cistern_status Timeline::plan_fence(const Locked & /*locked*/, Wait &wait) {
    const std::lock_guard lock{lock_};
    if (is_lazy() && fence(0).event == nullptr) {
        CISTERN_TRY(
            config_.streams->create_event(config_.stream_provider, stream_, &fence(0).event));
    }
    fenced_ = latest_;
    wait = {this, latest_, existing_fence().event, true};
    return CISTERN_OK;
}

cistern_status Timeline::carry_out(std::span<const Wait> waits, Locked &locked) {
    if (waits.empty()) return CISTERN_OK;
    const Config &config = waits.front().timeline->config_;
    const auto call_provider = [&ops = *config.streams, provider = config.stream_provider, waits] {
        for (const Wait &wait : waits) {
            if (wait.needs_fence) CISTERN_TRY(ops.record_event_everywhere(provider, wait.event, 1));
        }
        for (const Wait &wait : waits) CISTERN_TRY(ops.synchronize_event(provider, wait.event));
        return CISTERN_OK;
    };
    for (const Wait &wait : waits) {
        ++wait.timeline->waiters_;
        wait.timeline->fencers_ += wait.needs_fence ? 1 : 0;
    }
    const cistern_status status = locked.while_released(call_provider);
    for (const Wait &wait : waits) {
        Timeline &timeline = *wait.timeline;
        --timeline.waiters_;
        timeline.fencers_ -= wait.needs_fence ? 1 : 0;
        if (status != CISTERN_OK) continue;
        const std::lock_guard lock{timeline.lock_};
        timeline.recorded_.store(std::max(timeline.recorded(), wait.tag),
                                 std::memory_order_relaxed);
        timeline.mark_passed(wait.tag);
    }
    return status;
}

cistern_status Timeline::finish(Locked &locked) {
    tag_of_frees();
    // With no memory to give back, a capture is no reason to wait for the whole context.
    const bool may_leave = is_lazy() && config_.held_bytes() == 0;
    const cistern_status status = may_leave ? wait_for_latest(locked, false) : wait(locked, true);
    // A reset of the device has ended all its work.
    if (status == CISTERN_UNAVAILABLE) return CISTERN_OK;
    return may_leave && status == CISTERN_UNSUPPORTED ? CISTERN_OK : status;
}

}  // namespace cistern::heap
