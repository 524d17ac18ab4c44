#include "pools/heap/timeline.hpp"

#include <algorithm>
#include <mutex>

#include "pools/common/try.hpp"

namespace cistern::heap {

cistern_status Timeline::open(Kind kind, void *stream, bool may_skip) {
    const std::lock_guard lock{lock_};
    // An event is made for its stream, whose handle record_everywhere does not have.
    if (kind == Kind::eager && fence(0).event == nullptr) {
        CISTERN_TRY(environment_.streams->create_event(environment_.stream_provider, stream,
                                                       &fence(0).event));
    }
    kind_ = kind;
    may_skip_ = may_skip;
    stream_ = kind == Kind::lazy ? stream : nullptr;
    return CISTERN_OK;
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

// No bracketed capture begins on stream_ while use runs.
template <typename Use>
cistern_status Timeline::borrow(Use use) const {
    return environment_.services.borrow_stream(
        environment_.owner, stream_, [](void *data) { return (*static_cast<Use *>(data))(); },
        &use);
}

// The newest pending fence, or else any that has an event. The caller holds lock_.
Timeline::Fence &Timeline::existing_fence() {
    while (count_ == 0 && fence(0).event == nullptr) first_ = (first_ + 1) % fences_.size();
    return fence(count_ == 0 ? 0 : count_ - 1);
}

cistern_status Timeline::record_everywhere() {
    const std::lock_guard lock{lock_};
    // With no handle to make an event for, only one that exists will do.
    newest_is_awaited_ = false;
    existing_fence();
    return add_fence([&](const Fence &target) {
        return environment_.streams->record_event_everywhere(environment_.stream_provider,
                                                             target.event, 0);
    });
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
    // The fence over the whole context may itself wait, so it too comes after the unlock.
    const bool needs_fence = kind_ == Kind::eager && owes_record() && may_fence_context;
    const Tag tag = needs_fence || can_fence(latest_) ? latest_ : recorded();
    const cistern_status outcome = tag == latest_ ? CISTERN_OK : CISTERN_UNSUPPORTED;
    if (has_passed(tag)) return outcome;
    const cistern_stream_ops &ops = *environment_.streams;
    void *event = nullptr;
    if (needs_fence) {
        const std::lock_guard lock{lock_};
        event = existing_fence().event;
        fenced_ = tag;
    } else {
        CISTERN_TRY(event_for(tag, event));
    }
    ++waiters_;
    fencers_ += needs_fence ? 1 : 0;
    heap_lock.unlock();
    cistern_status status =
        needs_fence ? ops.record_event_everywhere(environment_.stream_provider, event, 1)
                    : CISTERN_OK;
    if (status == CISTERN_OK) status = ops.synchronize_event(environment_.stream_provider, event);
    heap_lock.lock();
    --waiters_;
    fencers_ -= needs_fence ? 1 : 0;
    CISTERN_TRY(status);
    const std::lock_guard lock{lock_};
    recorded_.store(std::max(recorded(), tag), std::memory_order_relaxed);
    mark_passed(tag);
    return outcome;
}

cistern_status Timeline::finish(kit::Lock &heap_lock) {
    tag_of_frees();
    const cistern_status status = wait(heap_lock, true);
    // A reset of the device has ended all its work.
    if (status == CISTERN_UNAVAILABLE) return CISTERN_OK;
    if (status != CISTERN_UNSUPPORTED || kind_ != Kind::lazy) return status;
    // A capture keeps it from the stream, and only a gentle fence gets around that.
    if (environment_.held_bytes() == 0) return CISTERN_OK;
    if (!environment_.has_gentle_fence()) return status;
    CISTERN_TRY(open(Kind::eager, stream_));
    return wait(heap_lock, true);
}

}  // namespace cistern::heap
