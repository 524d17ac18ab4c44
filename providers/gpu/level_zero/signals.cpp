#include "providers/gpu/level_zero/signals.hpp"

#include "providers/gpu/level_zero/sharing.hpp"

namespace cistern::gpu::level_zero {

Result Signals::record(Marker &marker, List list) noexcept {
    const Turn turn{list};
    Guard lock{lock_};
    Signal *signal = nullptr;
    CISTERN_GPU_TRY(append(lock, list, nullptr, signal));
    ++signal->references;
    release(std::exchange(marker.latest, signal));
    return {};
}

Result Signals::order_behind(const Marker &marker, List list) noexcept {
    const Turn turn{list};
    Guard lock{lock_};
    Signal *awaited = marker.latest;
    if (awaited == nullptr || awaited->has_passed) return {};
    ++awaited->references;
    Signal *signal = nullptr;
    const Result result = append(lock, list, awaited, signal);
    if (!result) release(awaited);
    return result;
}

Result Signals::wait(const Marker &marker, uint64_t timeout_ns) noexcept {
    Guard lock{lock_};
    return marker.latest == nullptr ? Result{} : wait_for(lock, *marker.latest, timeout_ns);
}

void Signals::forget(Marker &marker) noexcept {
    const Guard lock{lock_};
    release(std::exchange(marker.latest, nullptr));
}

// The caller has the list's turn. The signal's one reference is the backlog's.
Result Signals::append(Guard &lock, List list, Signal *awaited, Signal *&signal) noexcept {
    Backlog *backlog = backlog_of(list);
    if (backlog == nullptr) {
        backlog = kit::create<Backlog>(*services_, list, backlogs_);
        if (backlog == nullptr) return no_bookkeeping;
        backlogs_ = backlog;
    }
    backlog->is_held = true;
    Result result = make_room(lock, *backlog).then([&] { return take_spare(signal); });
    if (result) {
        lock.unlock();
        result = ze_.zeCommandListAppendBarrier(list, signal->event, awaited == nullptr ? 0 : 1,
                                                awaited == nullptr ? nullptr : &awaited->event);
        lock.lock();
        if (!result) release(signal);
    }
    if (result) {
        signal->awaited = awaited;
        (backlog->length++ == 0 ? backlog->first : backlog->last->next) = signal;
        backlog->last = signal;
    }
    backlog->is_held = false;
    return result;
}

Result Signals::make_room(Guard &lock, Backlog &backlog) noexcept {
    if (backlog.length < longest_backlog) return {};
    return wait_for(lock, *backlog.first, forever).then([&] { return retire_passed(backlog); });
}

Result Signals::wait_for(Guard &lock, Signal &signal, uint64_t timeout_ns) noexcept {
    if (signal.has_passed) return {};
    ++signal.references;
    lock.unlock();
    const Result result = ze_.zeEventHostSynchronize(signal.event, timeout_ns);
    lock.lock();
    if (result) signal.has_passed = true;
    release(&signal);
    return result;
}

Result Signals::take_spare(Signal *&signal) noexcept {
    if (spare_ == nullptr) CISTERN_GPU_TRY(retire_all_passed());
    if (spare_ == nullptr) CISTERN_GPU_TRY(add_spare());
    CISTERN_GPU_TRY(renew(*spare_));
    signal = std::exchange(spare_, spare_->next);
    signal->next = signal->awaited = nullptr;
    signal->references = 1;
    return {};
}

// A reset would not do. Intel's driver leaves the event of an in-order list signalled, which shows
// once a list of the other kind is given it.
Result Signals::renew(Signal &signal) noexcept {
    if (signal.has_passed) CISTERN_GPU_TRY(destroy_event(signal));
    if (signal.event != nullptr) return {};
    // The memory's next owner may be the host or another device, so no cache may hold a write back.
    const EventDescriptor descriptor{
        .index = signal.index, .signal_scope = event_scope_host, .wait_scope = event_scope_host};
    return fetch<Event>(
        signal.event, [&](Event *out) { return ze_.zeEventCreate(signal.pool, &descriptor, out); });
}

Result Signals::destroy_event(Signal &signal) noexcept {
    if (signal.event != nullptr) CISTERN_GPU_TRY(ze_.zeEventDestroy(signal.event));
    signal.event = nullptr;
    signal.has_passed = false;
    return {};
}

Result Signals::add_spare() noexcept {
    if (batches_ == nullptr || batches_->count == batches_->signals.size()) {
        auto *batch = kit::create<Batch>(*services_, batches_);
        if (batch == nullptr) return no_bookkeeping;
        const EventPoolDescriptor descriptor{.flags = event_pool_host_visible,
                                             .count = static_cast<uint32_t>(batch->signals.size())};
        // With no devices named, the lists of all can use it.
        const Result result =
            ze_.zeEventPoolCreate(context_, &descriptor, 0, nullptr, &batch->pool);
        if (!result) {
            kit::destroy(*services_, batch);
            return result;
        }
        batches_ = batch;
    }
    spare_ = &batches_->signals[batches_->count];
    *spare_ = {.pool = batches_->pool, .index = batches_->count++};
    return {};
}

Result Signals::retire_passed(Backlog &backlog) noexcept {
    for (; backlog.length != 0; --backlog.length) {
        Signal *signal = backlog.first;
        if (!signal->has_passed) {
            const Result result = ze_.zeEventHostSynchronize(signal->event, 0);
            if (!result) return result.ignoring(Outcome::not_ready);
            signal->has_passed = true;
        }
        backlog.first = signal->next;
        release(signal->awaited);
        release(signal);
    }
    return {};
}

// It asks only events, so the lists may have been destroyed.
Result Signals::retire_all_passed() noexcept {
    for (Backlog **link = &backlogs_; *link != nullptr;) {
        Backlog *backlog = *link;
        CISTERN_GPU_TRY(retire_passed(*backlog));
        if (backlog->length == 0 && !backlog->is_held) {
            kit::destroy(*services_, std::exchange(*link, backlog->next));
        } else {
            link = &backlog->next;
        }
    }
    return {};
}

Signals::Backlog *Signals::backlog_of(List list) const noexcept {
    Backlog *backlog = backlogs_;
    while (backlog != nullptr && backlog->list != list) backlog = backlog->next;
    return backlog;
}

void Signals::release(Signal *signal) noexcept {
    if (signal != nullptr && --signal->references == 0)
        signal->next = std::exchange(spare_, signal);
}

Result Signals::close() noexcept {
    Guard lock{lock_};
    while (backlogs_ != nullptr) {
        if (backlogs_->length != 0) CISTERN_GPU_TRY(wait_for(lock, *backlogs_->first, forever));
        CISTERN_GPU_TRY(retire_all_passed());
    }
    spare_ = nullptr;
    while (Batch *batch = batches_) {
        for (; batch->count != 0; --batch->count)
            CISTERN_GPU_TRY(destroy_event(batch->signals[batch->count - 1]));
        CISTERN_GPU_TRY(ze_.zeEventPoolDestroy(batch->pool));
        kit::destroy(*services_, std::exchange(batches_, batch->next));
    }
    return {};
}

}  // namespace cistern::gpu::level_zero
