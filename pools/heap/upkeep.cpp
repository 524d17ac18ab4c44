#include "pools/common/try.hpp"
#include "pools/heap/heap.hpp"

namespace cistern::heap {

void Heap::drain_caches(const ThreadCache *self, Caches::Claims claims) {
    const StoppedCaches stopped{caches_, self};
    caches_.drain(claims);
    asked_since_drain_bytes_ = 0;
}

cistern_status Heap::collect(Timeline::Wanted wanted) {
    captures_.release_finished();
    CISTERN_TRY(lanes_.poll(wanted));
    parking_.collect();
    return CISTERN_OK;
}

// It does not wait, so memory with work pending stays, and so do segments.
cistern_status Heap::give_back_idle(const ThreadCache *self, size_t keep_bytes) {
    // The slabs that parked blocks go back to get new tags, hence the second poll.
    CISTERN_TRY(collect());
    drain_caches(self);
    CISTERN_TRY(lanes_.poll());
    lanes_.settle(spans_);
    if (environment_.held_bytes() > keep_bytes) CISTERN_TRY(windows_.unmap_unused());
    CISTERN_TRY(backing_.shrink(lanes_.host(), keep_bytes));
    return backing_.unreserve_empty();
}

void Heap::free_retired_tables(const ThreadCache *self) {
    if (!backing_.has_retired()) return;
    const StoppedCaches stopped{caches_, self};
    environment_.services.wait_for_queries();
    backing_.free_retired();
}

void Heap::free_spare_bookkeeping(const ThreadCache *self) {
    const StoppedCaches stopped{caches_, self};
    environment_.services.wait_for_queries();
    caches_.free_empty_arrays();
    backing_.free_retired();
    slabs_.free_spare();
    spans_.free_spare();
}

// A failure is nobody's to hear of: the memory stays, for a later free or a trim.
void Heap::shrink_to_idle_limit(ThreadCache *self) {
    const size_t limit_bytes = environment_.idle_limit_bytes;
    const auto is_within = [&] {
        const size_t taken_bytes = large_.bytes() + slabs_.taken_bytes();
        const size_t held_bytes = environment_.held_bytes();
        return held_bytes - std::min(held_bytes, taken_bytes) <= limit_bytes;
    };
    if (is_within()) {
        idle_retry_used_bytes_ = SIZE_MAX;
        caches_.stop_withholding(self);
        return;
    }
    caches_.withhold_room(self);
    const size_t used_bytes = large_.bytes() + slabs_.bytes();
    // What is left may be pending, or in pages that are partly live.
    if (used_bytes > idle_retry_used_bytes_ &&
        environment_.held_bytes() <= idle_retry_held_bytes_ && frees_until_idle_retry_-- != 0)
        return;

    // Half the limit, so that the next frees find room.
    const size_t keep_bytes = used_bytes + limit_bytes / 2;
    large_.restart_peak();
    if (give_back_idle(self, keep_bytes) == CISTERN_OK) {
        backing_.free_segments(backing_.spill_lane(), keep_bytes, lock_);
        backing_.free_segments(lanes_.host(), keep_bytes, lock_);
    }
    free_retired_tables(self);
    constexpr size_t frees_between_tries = 16;
    frees_until_idle_retry_ = frees_between_tries;
    idle_retry_held_bytes_ = environment_.held_bytes();
    idle_retry_used_bytes_ =
        is_within() ? SIZE_MAX : used_bytes - std::min(used_bytes, environment_.step_bytes);
}

cistern_status Heap::trim(size_t keep_bytes) {
    const std::lock_guard lock{lock_};
    large_.restart_peak();
    cistern_status status = shrink_and_wait(keep_bytes);
    if (status == CISTERN_OK && keep_bytes == 0) status = lanes_.forget_released(lock_);
    free_spare_bookkeeping(nullptr);
    return status;
}

cistern_status Heap::shrink_and_wait(size_t keep_bytes) {
    const auto shrink = [&] {
        CISTERN_TRY(collect());
        CISTERN_TRY(backing_.free_segments(backing_.spill_lane(), keep_bytes, lock_));
        CISTERN_TRY(give_back_idle(nullptr, keep_bytes));
        // That polls again, and may have found more of the fallback idle.
        CISTERN_TRY(backing_.free_segments(backing_.spill_lane(), keep_bytes, lock_));
        return backing_.free_segments(lanes_.host(), keep_bytes, lock_);
    };
    CISTERN_TRY(shrink());
    // Waiting frees blocks whose slabs must then wait too.
    constexpr int rounds = 2;
    for (int round = 0; round < rounds; ++round) {
        for (Lane *lane : lanes_.all()) {
            if (environment_.held_bytes() <= keep_bytes) return CISTERN_OK;
            if (lane->timeline.has_all_passed() || lane->capture != nullptr) continue;
            // While a capture forbids touching the stream, its memory just stays pending.
            const cistern_status waited = lane->timeline.wait(lock_, !captures_.may_be_running());
            if (waited != CISTERN_UNSUPPORTED) CISTERN_TRY(waited);
            CISTERN_TRY(shrink());
        }
    }
    // While the lock was released, another thread's poll may have found that a lane has passed.
    return environment_.streams == nullptr ? CISTERN_OK : shrink();
}

cistern_status Heap::reset() {
    const std::lock_guard lock{lock_};
    CISTERN_TRY(free_every_block());
    check_idle_limit(nullptr);
    return CISTERN_OK;
}

cistern_status Heap::free_every_block() {
    const StoppedCaches stopped{caches_, nullptr};
    caches_.drain();
    const Caller caller{.lane = &lanes_.host()};

    // Freeing merges spans, and may collect parked blocks, so only a span that holds a live block
    // is sure to be there afterwards. They are chained first, through links that they do not use.
    Span *holders = nullptr;
    for (const Range *range : backing_.ranges()) {
        for (Span *span = range->first_span; span != nullptr; span = span->after) {
            const bool has_live =
                span->state == SpanState::block ||
                (span->state == SpanState::slab && range->index.slab_at(span->base)->has_live());
            if (has_live) span->next = std::exchange(holders, span);
        }
    }
    windows_.visit_blocks([&](Span *span) {
        if (span->state == SpanState::block) span->next = std::exchange(holders, span);
    });
    while (holders != nullptr) {
        Span *span = std::exchange(holders, holders->next);
        if (span->state == SpanState::block) {
            CISTERN_TRY(free_block(caller, {{}, span}));
            continue;
        }
        Slab *slab = span->range->index.slab_at(span->base);
        for (uint32_t slot = 0; slot < slab->slot_count; ++slot) {
            if (slab->state(slot) != SlotState::idle)
                CISTERN_TRY(free_block(caller, {{slab, slot}, nullptr}));
        }
    }
    return CISTERN_OK;
}

Heap::Usage Heap::usage() const {
    size_t cached_blocks = 0;
    size_t cached_bytes = 0;
    caches_.count(cached_blocks, cached_bytes);
    // A block that moves between running threads' caches may be counted in both.
    const auto less = [](size_t whole, size_t part) { return whole - std::min(whole, part); };
    return {less(large_.count() + slabs_.taken_blocks(), cached_blocks + parking_.small_blocks()),
            less(large_.bytes() + slabs_.taken_bytes(), cached_bytes + parking_.small_bytes()),
            cached_bytes};
}

void Heap::count(size_t *live_blocks, size_t *live_bytes) {
    const std::lock_guard lock{lock_};
    const Usage now = usage();
    *live_blocks = now.live_blocks;
    *live_bytes = now.live_bytes;
}

int32_t Heap::has_graphs() {
    const std::lock_guard lock{lock_};
    captures_.release_finished();
    return captures_.empty() ? 0 : 1;
}

void Heap::pause() {
    lock_.lock();
    caches_.stop(nullptr);
}

void Heap::resume() {
    caches_.restart();
    lock_.unlock();
}

void Heap::destroy() {
    const cistern_services &services = environment_.services;
    bool is_idle = true;
    {
        const std::lock_guard lock{lock_};
        caches_.destroy_all();
        captures_.release_all();
        for (Lane *lane : lanes_.all()) {
            if (!pools::in_two_tries([&] { return lane->timeline.finish(lock_); })) is_idle = false;
        }
        parking_.abandon();
    }
    // Unmapping does not wait for kernels, so memory that one may be using is left as it is.
    windows_.close(is_idle);
    backing_.close(is_idle);
    kit::destroy(services, this);
}

}  // namespace cistern::heap
