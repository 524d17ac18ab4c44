#include "pools/heap/supply/reclaimer.hpp"

#include "pools/heap/pages/growth_policy.hpp"

namespace cistern::heap {

cistern_status Reclaimer::free(const Locked &locked, const Caller &caller, const Block &block) {
    if (Lane *home = partition_of(block);
        home != nullptr && home != caller.lane && !caller.has_stream)
        return free(locked, {.lane = home}, block);
    Lane &lane = *caller.lane;
    if (Span *span = block.span) {
        if (belongs_in(*span, lane) && can_rejoin(*span, lane)) {
            parts_.large.take_back(span, lane);
            return CISTERN_OK;
        }
        const size_t size = span->size;
        CISTERN_TRY(defer(locked, caller, block));
        parts_.large.note_gone(size);
        return CISTERN_OK;
    }
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the block exists
    Slab &slab = *block.slot.slab;
    if (slab.state(block.slot.index) != SlotState::live || slab.lane != &lane)
        return defer(locked, caller, block);
    if (caller.cache != nullptr) {
        parts_.caches.make_room_and_put(*caller.thread, *caller.cache, block.slot);
    } else {
        slab.set_state(block.slot.index, SlotState::idle);
        parts_.slabs.give_back(block.slot);
    }
    return CISTERN_OK;
}

cistern_status Reclaimer::defer(const Locked &locked, const Caller &caller, const Block &block) {
    // A block can still be freed after a reset of the device, when no stream can be asked.
    const cistern_status collected =
        parts_.pending.is_collect_due() ? collect(locked, Timeline::Wanted::tags_only) : CISTERN_OK;
    if (collected != CISTERN_UNAVAILABLE) CISTERN_TRY(collected);
    return parts_.pending.free(block, caller.requester());
}

cistern_status Reclaimer::free_all(const Locked &locked) {
    const StoppedCaches stopped{parts_.caches, nullptr};
    parts_.caches.drain();
    const Caller caller{.lane = &parts_.lanes.host()};

    // Freeing merges spans, and may collect pending blocks, so only a span that holds a live block
    // is sure to be there afterwards. They are chained first, through links that they do not use.
    Span *holders = nullptr;
    parts_.visit_spans([&](Span *span) {
        const bool has_live =
            span->state == SpanState::block ||
            (span->state == SpanState::slab && span->range->index.slab_at(span->base)->has_live());
        if (has_live) span->next = std::exchange(holders, span);
    });
    while (holders != nullptr) {
        Span *span = std::exchange(holders, holders->next);
        if (span->state == SpanState::block) {
            CISTERN_TRY(free(locked, caller, {{}, span}));
            continue;
        }
        Slab *slab = span->range->index.slab_at(span->base);
        for (uint32_t slot = 0; slot < slab->slot_count; ++slot) {
            if (slab->state(slot) != SlotState::idle)
                CISTERN_TRY(free(locked, caller, {{slab, slot}, nullptr}));
        }
    }
    return CISTERN_OK;
}

void Reclaimer::drain_caches(const Locked & /*locked*/, const ThreadCache *self,
                             CacheRegistry::Claims claims) {
    const StoppedCaches stopped{parts_.caches, self};
    parts_.caches.drain(claims);
    missed_since_drain_bytes_ = 0;
}

bool Reclaimer::drain_caches_if_due(const Locked &locked, const ThreadCache *self,
                                    size_t missed_bytes) {
    missed_since_drain_bytes_ += missed_bytes;
    if (!growth::is_drain_due(missed_since_drain_bytes_, config_.held_bytes())) return false;
    drain_caches(locked, self, CacheRegistry::Claims::spared);
    return true;
}

cistern_status Reclaimer::collect(const Locked & /*locked*/, Timeline::Wanted wanted) {
    parts_.captures.release_finished();
    parts_.lanes.expose_recorded(parts_.spans);
    CISTERN_TRY(parts_.lanes.poll(wanted));
    parts_.pending.collect();
    return CISTERN_OK;
}

cistern_status Reclaimer::give_back_idle(const Locked &locked, const ThreadCache *self,
                                         size_t keep_bytes, Backing::Patience patience) {
    // The slabs that pending blocks go back to get new tags, hence the second poll.
    CISTERN_TRY(collect(locked));
    drain_caches(locked, self);
    CISTERN_TRY(parts_.lanes.poll());
    parts_.lanes.settle(parts_.spans);
    if (config_.held_bytes() > keep_bytes) CISTERN_TRY(parts_.aliases.unmap_unused());
    CISTERN_TRY(parts_.backing.shrink(keep_bytes, patience));
    return parts_.backing.unreserve_empty();
}

void Reclaimer::free_retired_tables(const Locked & /*locked*/, const ThreadCache *self) {
    if (!parts_.backing.has_retired()) return;
    const StoppedCaches stopped{parts_.caches, self};
    config_.services.wait_for_queries();
    parts_.backing.free_retired();
}

void Reclaimer::free_spare_bookkeeping(const Locked & /*locked*/, const ThreadCache *self) {
    const StoppedCaches stopped{parts_.caches, self};
    config_.services.wait_for_queries();
    parts_.caches.free_empty_arrays();
    parts_.backing.free_retired();
    parts_.slabs.free_spare();
    parts_.spans.free_spare();
}

// A failure is nobody's to hear of: the memory stays, for a later free or a trim.
void Reclaimer::shrink_to_idle_limit(Locked &locked, ThreadCache *self) {
    const size_t limit_bytes = config_.idle_limit_bytes;
    const auto is_within = [&] {
        const size_t taken_bytes = parts_.large.bytes() + parts_.slabs.taken_bytes();
        const size_t held_bytes = config_.held_bytes();
        return held_bytes - std::min(held_bytes, taken_bytes) <= limit_bytes;
    };
    if (is_within()) {
        idle_retry_used_bytes_ = SIZE_MAX;
        parts_.caches.stop_withholding(self);
        return;
    }
    parts_.caches.withhold_room(self);
    const size_t used_bytes = parts_.large.bytes() + parts_.slabs.bytes();
    // What is left may be pending, or in pages that are partly live.
    if (used_bytes > idle_retry_used_bytes_ && config_.held_bytes() <= idle_retry_held_bytes_ &&
        frees_until_idle_retry_-- != 0)
        return;

    // Half the limit, so that the next frees find room.
    const size_t keep_bytes = used_bytes + limit_bytes / 2;
    parts_.large.restart_peak();
    // A look at every hole takes as long as there are blocks, so it is that rare.
    constexpr size_t blocks_per_quick_try = 256;
    const bool is_thorough = ++quick_tries_ * blocks_per_quick_try >=
                             parts_.large.count() + parts_.slabs.bytes() / config_.cell_bytes;
    if (is_thorough) quick_tries_ = 0;
    const auto patience = is_thorough ? Backing::Patience::endless : Backing::Patience::little;
    if (give_back_idle(locked, self, keep_bytes, patience) == CISTERN_OK) {
        parts_.backing.free_segments(locked, parts_.backing.spilled(), keep_bytes, patience);
        parts_.backing.free_segments(locked, parts_.lanes.host().bins, keep_bytes, patience);
    }
    free_retired_tables(locked, self);
    constexpr size_t frees_between_tries = 16;
    frees_until_idle_retry_ = frees_between_tries;
    idle_retry_held_bytes_ = config_.held_bytes();
    idle_retry_used_bytes_ =
        is_within() ? SIZE_MAX : used_bytes - std::min(used_bytes, config_.step_bytes());
}

cistern_status Reclaimer::trim(Locked &locked, size_t keep_bytes) {
    parts_.large.restart_peak();
    parts_.backing.is_scattered = false;
    parts_.moves.restart();
    cistern_status status = shrink_and_wait(locked, keep_bytes);
    if (status == CISTERN_OK && config_.held_bytes() > keep_bytes) discard_holes();
    if (status == CISTERN_OK && keep_bytes == 0) status = parts_.lanes.forget_released(locked);
    free_spare_bookkeeping(locked, nullptr);
    return status;
}

// What could not go back, since it shares a page or a segment with live blocks.
void Reclaimer::discard_holes() {
    constexpr size_t least_bytes = 4 * kibibyte;
    bool can_discard = config_.streams == nullptr;
    const auto discard = [&](uintptr_t base, size_t size) {
        if (can_discard && size >= least_bytes)
            can_discard =
                config_.services.discard(config_.owner, reinterpret_cast<void *>(base), size) != 0;
        return can_discard;
    };
    const Lane &host = parts_.lanes.host();
    host.bins.visit_largest_first(
        [&](const Span *span) { return discard(span->base, span->size); });
    for (const support::List<Slab> &slabs : host.partial_slabs) {
        for (Slab *slab : slabs) {
            if (can_discard) Slabs::visit_free_runs(*slab, discard);
        }
    }
}

cistern_status Reclaimer::shrink_and_wait(Locked &locked, size_t keep_bytes) {
    const auto shrink = [&] {
        CISTERN_TRY(collect(locked));
        CISTERN_TRY(parts_.backing.free_segments(locked, parts_.backing.spilled(), keep_bytes));
        CISTERN_TRY(give_back_idle(locked, nullptr, keep_bytes));
        // That polls again, and may have found more of the fallback idle.
        CISTERN_TRY(parts_.backing.free_segments(locked, parts_.backing.spilled(), keep_bytes));
        return parts_.backing.free_segments(locked, parts_.lanes.host().bins, keep_bytes);
    };
    CISTERN_TRY(shrink());
    // Waiting frees blocks whose slabs must then wait too.
    constexpr int rounds = 2;
    for (int round = 0; round < rounds; ++round) {
        for (Lane *lane : parts_.lanes.all()) {
            if (config_.held_bytes() <= keep_bytes) return CISTERN_OK;
            if (!lane->is_worth_waiting_for()) continue;

            CISTERN_TRY(lane->timeline.wait_if_possible(locked, !parts_.captures.may_be_running()));
            CISTERN_TRY(shrink());
        }
    }
    // While the lock was released, another thread's poll may have found that a lane has passed.
    return config_.streams == nullptr ? CISTERN_OK : shrink();
}

}  // namespace cistern::heap
