#include "pools/heap/timeline.hpp"

#include <algorithm>
#include <mutex>

#include "pools/common/try.hpp"

namespace cistern::heap {

cistern_status Timeline::open(Kind kind, void *stream, bool may_skip) {
    const std::lock_guard lock{lock_};
    // An event is made for its stream, whose handle plan_fence does not have.
    if (kind == Kind::eager && fence(0).event == nullptr) {
        CISTERN_TRY(environment_.streams->create_event(environment_.stream_provider, stream,
                                                       &fence(0).event));
    }
    kind_ = kind;
    may_skip_ = may_skip;
    is_default_ = false;
    stream_ = kind == Kind::lazy ? stream : nullptr;
    return CISTERN_OK;
}

void Timeline::open_default(void *stream) {
    (void)open(Kind::lazy, stream);
    is_default_ = true;
}

void Timeline::open_captured() {
    kind_ = Kind::captured;
    // What it has not used yet must not merge with what it has.
    first_unpolled_ = tag_of_frees();
}

void Timeline::release_captured() {
    const std::lock_guard lock{lock_};
    kind_ = Kind::closed;
    recorded_.store(latest_, std::memory_order_relaxed);
    mark_passed(latest_);
}

void Timeline::destroy_events() {
    const std::lock_guard lock{lock_};
    for (Fence &spent : fences_) {
        if (spent.event != nullptr)
            environment_.streams->destroy_event(environment_.stream_provider, spent.event);
        spent = {};
    }
    first_ = count_ = 0;
    first_unpolled_ = 0;
    passed_ = recorded();
}

Tag Timeline::tag_of_queued_work() {
    // A record that another thread has begun may be ahead of the work, so it must finish first.
    const std::lock_guard lock{lock_};
    latest_ = std::max(latest_, kind_ == Kind::closed ? recorded() : next_tag());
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
    const cistern_stream_ops &ops = *environment_.streams;
    const std::lock_guard lock{lock_};
    return add_fence([&](Fence &target) {
        if (target.event == nullptr)
            CISTERN_TRY(ops.create_event(environment_.stream_provider, stream, &target.event));
        return ops.record_event(environment_.stream_provider, target.event, stream);
    });
}

// No bracketed capture that touching stream_ would harm begins while use runs.
template <typename Use>
cistern_status Timeline::borrow(Use use) const {
    return environment_.services.borrow_stream(
        environment_.owner, is_default_ ? nullptr : stream_,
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
    event = fence(position).event;
    return CISTERN_OK;
}

cistern_status Timeline::order_before(Tag tag, void *stream) {
    if (has_passed(tag)) return CISTERN_OK;
    void *event = nullptr;
    const cistern_status status = event_for(tag, event);
    was_refused_ = status == CISTERN_UNSUPPORTED;
    CISTERN_TRY(status);
    return environment_.streams->wait_event(environment_.stream_provider, stream, event);
}

cistern_status Timeline::order_after(Timeline &other, Tag tag, void *stream) {
    const auto order = [&] { return other.order_before(tag, stream); };
    return is_default_ ? borrow(order) : order();
}

// The caller holds lock_.
void Timeline::mark_passed(Tag tag) {
    passed_ = std::max(passed_, tag);
    for (; count_ != 0 && fence(0).tag <= passed_; --count_) first_ = (first_ + 1) % fences_.size();
}

// An event takes a moment to pass even on an idle stream, so this asks the stream first.
cistern_status Timeline::pass_or_record() {
    const cistern_status status =
        environment_.streams->query_stream(environment_.stream_provider, stream_);
    if (status != CISTERN_OK) return status == CISTERN_BUSY ? record(stream_) : status;
    const std::lock_guard lock{lock_};
    recorded_.store(latest_, std::memory_order_relaxed);
    mark_passed(latest_);
    return CISTERN_OK;
}

cistern_status Timeline::poll(Wanted wanted) {
    if (has_all_passed() || kind_ == Kind::captured) return CISTERN_OK;
    if (wanted == Wanted::free_spans) first_unpolled_ = latest_ + 1;
    const cistern_stream_ops &ops = *environment_.streams;
    if (can_record() && owes_record()) {
        // While a capture forbids touching the stream, its memory just stays pending.
        const cistern_status status = borrow([this] { return pass_or_record(); });
        if (status != CISTERN_UNSUPPORTED) CISTERN_TRY(status);
        if (has_all_passed()) return CISTERN_OK;
    }
    const std::lock_guard lock{lock_};
    while (count_ != 0) {
        const cistern_status status = ops.query_event(environment_.stream_provider, fence(0).event);
        if (status == CISTERN_BUSY) break;
        CISTERN_TRY(status);
        mark_passed(fence(0).tag);
    }
    newest_is_awaited_ = true;
    return CISTERN_OK;
}

cistern_status Timeline::wait(kit::Lock &heap_lock, bool may_fence_context) {
    // Only a capture keeps it from a lazy stream, and any other fence would spoil that.
    return wait_for_latest(
        heap_lock, environment_.has_gentle_fence() || (may_fence_context && kind_ == Kind::eager));
}

cistern_status Timeline::wait_for_latest(kit::Lock &heap_lock, bool may_fence_context) {
    if (has_all_passed()) return CISTERN_OK;
    Wait wait{this, latest_};
    cistern_status outcome =
        can_fence(latest_) ? event_for(latest_, wait.event) : CISTERN_UNSUPPORTED;
    if (outcome != CISTERN_UNSUPPORTED) {
        CISTERN_TRY(outcome);
    } else if (may_fence_context && (kind_ == Kind::eager || kind_ == Kind::lazy)) {
        CISTERN_TRY(plan_fence(wait));
        outcome = CISTERN_OK;
    } else {
        wait.tag = recorded();
        if (has_passed(wait.tag)) return outcome;
        CISTERN_TRY(event_for(wait.tag, wait.event));
    }
    CISTERN_TRY(carry_out({&wait, 1}, heap_lock));
    return outcome;
}

cistern_status Timeline::plan_fence(Wait &wait) {
    const std::lock_guard lock{lock_};
    if (kind_ == Kind::lazy && fence(0).event == nullptr) {
        CISTERN_TRY(environment_.streams->create_event(environment_.stream_provider, stream_,
                                                       &fence(0).event));
    }
    fenced_ = latest_;
    wait = {this, latest_, existing_fence().event, true};
    return CISTERN_OK;
}

cistern_status Timeline::carry_out(std::span<const Wait> waits, kit::Lock &heap_lock) {
    if (waits.empty()) return CISTERN_OK;
    const Environment &environment = waits.front().timeline->environment_;
    const auto call_provider = [&ops = *environment.streams, provider = environment.stream_provider,
                                waits] {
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
    heap_lock.unlock();
    const cistern_status status = call_provider();
    heap_lock.lock();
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

cistern_status Timeline::finish(kit::Lock &heap_lock) {
    tag_of_frees();
    // With no memory to give back, a capture is no reason to wait for the whole context.
    const bool may_leave = kind_ == Kind::lazy && environment_.held_bytes() == 0;
    const cistern_status status =
        may_leave ? wait_for_latest(heap_lock, false) : wait(heap_lock, true);
    // A reset of the device has ended all its work.
    if (status == CISTERN_UNAVAILABLE) return CISTERN_OK;
    return may_leave && status == CISTERN_UNSUPPORTED ? CISTERN_OK : status;
}

}  // namespace cistern::heap
