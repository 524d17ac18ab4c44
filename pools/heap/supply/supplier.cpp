#include "pools/heap/supply/supplier.hpp"

#include "pools/heap/blocks/booths.hpp"
#include "pools/heap/supply/usage.hpp"

namespace cistern::heap {
namespace {

bool is_small(const Config &config, size_t size, size_t alignment) {
    return kit::align_up(size, alignment) <= config.cell_bytes && !config.has_lone_blocks;
}

}  // namespace

cistern_status Supplier::alloc(Locked &locked, Caller &caller, size_t size, size_t alignment,
                               void **ptr) {
    if (size > config_.largest_block_bytes() || alignment > span_size_bound / 4)
        return refuse_size(locked, parts_, size);
    CISTERN_TRY(parts_.router.find_lane(locked, caller));
    *ptr = nullptr;
    cistern_status status = reuse_or_make_way(locked, caller, size, alignment, ptr);
    if (status == CISTERN_OK && *ptr == nullptr)
        status = try_alloc(locked, caller, size, alignment, ptr);
    // 7. It follows the steps of supply, and starts again from the lane.
    if (status == CISTERN_OUT_OF_MEMORY)
        status = wait_and_retry(locked, caller, size, alignment, ptr);
    if (status == CISTERN_OUT_OF_MEMORY) status = spill(locked, caller, size, alignment, ptr);
    return status == CISTERN_OK ? status : explain(locked, parts_, status, size);
}

// Making way may release the lock, and so cannot be a step of supply.
cistern_status Supplier::reuse_or_make_way(Locked &locked, Caller &caller, size_t size,
                                           size_t alignment, void **ptr) {
    if (replacer_.is_stale()) {
        replacer_.start_afresh(locked, caller);
        CISTERN_TRY(parts_.router.find_lane(locked, caller));
    }
    if (!config_.replaces_segments || is_small(config_, size, alignment)) return CISTERN_OK;
    const Request request = block_request(config_, size, alignment);
    Span *span = nullptr;
    CISTERN_TRY(take_span(locked, caller, request, span, false));
    if (span != nullptr) {
        *ptr = parts_.large.hand_out(span, alignment);
        return CISTERN_OK;
    }
    replacer_.make_way(locked, caller, grower_.segment_demand(request, *caller.lane));
    return parts_.router.find_lane(locked, caller);
}

cistern_status Supplier::try_alloc(Locked &locked, const Caller &caller, size_t size,
                                   size_t alignment, void **ptr) {
    if (is_small(config_, size, alignment)) {
        const size_t rounded = kit::align_up(size, alignment);
        // Where there is no room for a whole slab, there may be for one cell.
        const cistern_status status = alloc_small(
            locked,
            caller.partition == nullptr ? caller : Caller{.lane = caller.partition->slab_lane},
            class_of(rounded), ptr);
        if (status != CISTERN_OUT_OF_MEMORY) return status;
    }
    Span *span = nullptr;
    CISTERN_TRY(take_span(locked, caller, block_request(config_, size, alignment), span));
    *ptr = parts_.large.hand_out(span, alignment);
    return CISTERN_OK;
}

cistern_status Supplier::alloc_small(Locked &locked, const Caller &caller, SizeClass size_class,
                                     void **ptr) {
    const auto take_slot = [&]() -> void * {
        if (caller.cache != nullptr)
            return parts_.caches.refill_and_take(*caller.thread, *caller.cache, size_class);
        Slab *slab = Slabs::claim(*caller.lane, size_class);
        if (slab == nullptr) return nullptr;
        const uint32_t slot = *parts_.slabs.take(slab, 1);
        slab->set_state(slot, SlotState::live);
        parts_.slabs.unclaim(slab);
        return reinterpret_cast<void *>(slab->address_of(slot));
    };
    if ((*ptr = take_slot()) != nullptr) return CISTERN_OK;

    Span *span = nullptr;
    const Request request{.size = parts_.slabs.span_bytes(*caller.lane, size_class),
                          .alignment = config_.cell_bytes,
                          .is_for_slab = true,
                          .wants_slab_segment = config_.virtual_memory == nullptr};
    cistern_status status = take_span(locked, caller, request, span);
    if (status == CISTERN_OK) status = parts_.slabs.create(span, size_class, *caller.lane);
    if (status == CISTERN_OUT_OF_MEMORY) CISTERN_TRY(adopt_slab(caller, size_class));
    return (*ptr = take_slot()) != nullptr ? CISTERN_OK : status;
}

cistern_status Supplier::take_span(Locked &locked, const Caller &caller, const Request &request,
                                   Span *&span, bool may_grow) {
    const Requester requester = caller.requester();
    if (caller.lane->skipped.are_owed(caller.lane->timeline))
        CISTERN_TRY(requester.pay_owed_record());
    if (Span *part = request.find_in(caller.lane->bins);
        part != nullptr && caller.lane->timeline.may_skip() && is_part_of_hole(*part))
        parts_.spans.rejoin(part);
    if (const Fit own = fit_in(*caller.lane, request); own.first != nullptr) {
        CISTERN_TRY(take(parts_.spans, own, request.size, requester, span));
    } else {
        CISTERN_TRY(
            supply_around_captures({locked, request, requester, caller.thread, may_grow}, span));
        if (span == nullptr) return CISTERN_OK;
    }
    keep_for_graph(*span, *caller.lane);
    return CISTERN_OK;
}

cistern_status Supplier::supply_around_captures(Miss miss, Span *&span) {
    CISTERN_TRY(miss.requester.pay_owed_record());
    parts_.captures.release_finished();
    if (const Lane &lane = miss.requester.lane; lane.has_open_booth &&
                                                !lane.booth->affords_miss() &&
                                                supply_apart(miss, span) == CISTERN_OK)
        return CISTERN_OK;
    cistern_status status = supply(miss, span);
    if (status != CISTERN_UNSUPPORTED || !miss.requester.can_wait) return status;
    // A capture elsewhere forbids recording on the stream that was to be waited for.
    while (status == CISTERN_UNSUPPORTED && parts_.lanes.hold_off_refused())
        status = supply(miss, span);
    parts_.lanes.forget_refusals();
    if (status != CISTERN_UNSUPPORTED) return status;
    // Or it forbids the wait itself.
    miss.requester.can_wait = false;
    return supply(miss, span);
}

// Busy threads that keep taking each other's memory get more of their own, up to a bound.
cistern_status Supplier::supply_apart(Miss miss, Span *&span) {
    if (config_.held_bytes() + miss.request.size >
        growth::apart_budget_bytes(config_, parts_.peak_bytes_with(0)))
        return CISTERN_OUT_OF_MEMORY;
    miss.requester.spares_booths = true;
    Fit fit;
    CISTERN_TRY(find_idle(miss, false, fit));
    if (fit.first == nullptr) return grower_.grow_in_place(miss, span);
    return take(parts_.spans, fit, miss.request.size, miss.requester, span);
}

// The steps are those of "When a lane runs dry" in docs/internals/heap.md.
cistern_status Supplier::supply(const Miss &miss, Span *&span) {
    const auto &[locked, request, requester, self, may_grow] = miss;
    // 1 and 2. Neighbouring free spans from any lanes, then pending blocks.
    Fit fit;
    CISTERN_TRY(find_idle(miss, false, fit));
    if (fit.first == nullptr && parts_.lanes.expose_recorded(parts_.spans))
        CISTERN_TRY(find_idle(miss, false, fit));
    if (fit.first == nullptr) {
        // 3. An alias whose pages are idle.
        CISTERN_TRY(grower_.reuse_alias(miss, span));
        if (span != nullptr) return CISTERN_OK;
        // 4. What the threads' caches keep, then what a patient request may wait for.
        if (reclaimer_.drain_caches_if_due(locked, self, request.size))
            CISTERN_TRY(find_idle(miss, true, fit));
    }
    if (fit.first == nullptr && &requester.lane == &parts_.lanes.host() &&
        config_.services.is_patient() != 0)
        CISTERN_TRY(await_idle(miss, fit));
    if (fit.first != nullptr) return take(parts_.spans, fit, request.size, requester, span);
    if (!may_grow) return CISTERN_OK;
    // A segment is kept for larger requests only while that costs others on the device little.
    if (config_.virtual_memory == nullptr && config_.held_bytes() > config_.source_bytes / 4 &&
        growth::crowds_device(config_, parts_.backing.segment_bytes(request),
                              config_.services.room_bytes(config_.owner))) {
        CISTERN_TRY(take_from_any_range(miss, span));
        if (span != nullptr) return CISTERN_OK;
    }
    // 5. New pages, or moved ones.
    cistern_status status = requester.lane.is_partition ? grower_.grow_partition(miss, span)
                                                        : grower_.grow(miss, false, span);
    // 6. The exact size, in place of all idle memory.
    if (status == CISTERN_OUT_OF_MEMORY) status = grow_under_pressure(miss, span);
    reclaimer_.free_retired_tables(locked, self);
    return status;
}

cistern_status Supplier::find_idle(const Miss &miss, bool thorough, Fit &fit) {
    const auto &[locked, request, requester, self, may_grow] = miss;
    fit = parts_.search.best_run(request, requester, thorough);
    // What a stream can wait for, only a poll can show to be ready for the host.
    const bool may_poll_help =
        parts_.pending.bytes() != 0 || (!requester.can_wait && !parts_.lanes.has_all_passed());
    if (fit.first != nullptr || !may_poll_help) return CISTERN_OK;
    CISTERN_TRY(reclaimer_.collect(
        locked, requester.can_wait ? Timeline::Wanted::tags_only : Timeline::Wanted::free_spans));
    fit = parts_.search.best_run(request, requester, true);
    return requester.can_wait
               ? adopt_pending(miss, request.size + request.alignment - unit_bytes, fit)
               : CISTERN_OK;
}

// The requester's stream waits for each block that it adopts, whether it ends up using it or not.
cistern_status Supplier::adopt_pending(const Miss &miss, size_t least_bytes, Fit &fit) {
    while (fit.first == nullptr) {
        bool adopted = false;
        CISTERN_TRY(parts_.pending.adopt(miss.requester, least_bytes, adopted));
        if (!adopted) break;
        fit = parts_.search.best_run(miss.request, miss.requester, true);
    }
    return CISTERN_OK;
}

// In place of growth past the budget. The streams may hold up one such block without being waited
// for, so that the device has work while the host prepares the next.
cistern_status Supplier::await_idle(const Miss &miss, Fit &fit) {
    const size_t size = miss.request.size;
    const size_t peak_bytes =
        parts_.large.peak_bytes() + parts_.slabs.bytes() - parts_.pending.small_bytes();
    if (config_.held_bytes() + size <= growth::budget_bytes(config_, peak_bytes)) return CISTERN_OK;
    size_t waiting_bytes = parts_.pending.bytes();
    for (const Lane *lane : parts_.lanes.all())
        waiting_bytes += lane->capture == nullptr ? pending_bytes(*lane) : 0;
    if (waiting_bytes < 2 * size) return CISTERN_OK;
    // The fence waits for all other work too, and so comes last.
    for (const bool may_fence : {false, parts_.captures.allows_fence()}) {
        for (Lane *lane : parts_.lanes.all()) {
            if (!lane->is_worth_waiting_for() ||
                pending_bytes(*lane) + parts_.pending.bytes_behind(*lane) < size / 4)
                continue;
            CISTERN_TRY(lane->timeline.wait_if_possible(miss.locked, may_fence));
            CISTERN_TRY(find_idle(miss, true, fit));
            if (fit.first != nullptr) return CISTERN_OK;
        }
    }
    return CISTERN_OK;
}

// span stays null if there is no fit.
cistern_status Supplier::take_from_any_range(const Miss &miss, Span *&span) {
    Request anywhere = miss.request;
    anywhere.takes_any_range = true;
    const Fit fit = parts_.search.best_run(anywhere, miss.requester, true);
    if (fit.first == nullptr) return CISTERN_OK;
    fit.first->range->admit(anywhere.size, anywhere.wants_slab_segment);
    return take(parts_.spans, fit, anywhere.size, miss.requester, span);
}

cistern_status Supplier::grow_under_pressure(const Miss &miss, Span *&span) {
    const auto &[locked, request, requester, self, may_grow] = miss;
    reclaimer_.drain_caches(locked, self);
    Fit fit;
    CISTERN_TRY(find_idle(miss, true, fit));
    if (requester.can_wait) CISTERN_TRY(adopt_pending(miss, 0, fit));
    if (fit.first != nullptr) return take(parts_.spans, fit, request.size, requester, span);
    cistern_status status = grower_.grow(miss, true, span);
    if (status != CISTERN_OUT_OF_MEMORY) return status;
    if (config_.virtual_memory == nullptr) {
        CISTERN_TRY(take_from_any_range(miss, span));
        if (span != nullptr) return CISTERN_OK;
    }
    CISTERN_TRY(reclaimer_.give_back_idle(locked, self, 0));
    const size_t held_bytes = config_.held_bytes();
    status = grower_.grow(miss, true, span);
    if (status == CISTERN_OUT_OF_MEMORY && config_.services.address_limit_bytes() != SIZE_MAX) {
        Request anywhere = request;
        anywhere.takes_any_range = true;
        fit = parts_.search.best_run(anywhere, requester, true);
        if (fit.first != nullptr) return take(parts_.spans, fit, request.size, requester, span);
        status = grower_.grow({locked, anywhere, requester, self}, true, span);
    }
    // A request that failed halfway must not leave the rest of the device in this pool.
    if (status != CISTERN_OK && config_.held_bytes() > held_bytes) {
        parts_.lanes.settle(parts_.spans);
        parts_.backing.shrink(0);
    }
    return status;
}

// The last resort of a small block: free slots in the slabs of a lane that has nothing pending.
cistern_status Supplier::adopt_slab(const Caller &caller, SizeClass size_class) {
    if (caller.lane->capture != nullptr) return CISTERN_OK;
    const StoppedCaches stopped{parts_.caches, caller.thread};
    parts_.caches.drain();
    // Each lane's next free now goes through find_lane. Until then one tag serves every try, since
    // a new one each time would never be seen to pass on a busy stream.
    parts_.caches.free_empty_arrays();
    for (Lane *lane : parts_.lanes.all()) {
        if (lane == caller.lane || lane->partial_slabs[size_class].empty()) continue;
        // The slab's live blocks may be behind any of the lane's frees.
        if (lane->tag_of_slots == 0) lane->tag_of_slots = lane->timeline.tag_of_frees();
        CISTERN_TRY(lane->timeline.poll());
        if (!lane->timeline.has_passed(lane->tag_of_slots)) continue;
        Slabs::transfer(*lane, *caller.lane, size_class);
        break;
    }
    return CISTERN_OK;
}

cistern_status Supplier::wait_and_retry(Locked &locked, Caller &caller, size_t size,
                                        size_t alignment, void **ptr) {
    // A try that began with work pending may have seen it end only after its own search.
    bool is_conclusive = config_.streams == nullptr;
    const auto retry = [&] {
        CISTERN_TRY(parts_.router.find_lane(locked, caller));
        is_conclusive = parts_.lanes.has_all_passed();
        return try_alloc(locked, caller, size, alignment, ptr);
    };
    // Each try may find more of the pending work done, and so leave more segments idle.
    const auto retry_with_fewer_segments = [&] {
        cistern_status status = CISTERN_OUT_OF_MEMORY;
        while (status == CISTERN_OUT_OF_MEMORY) {
            const size_t held_bytes = config_.held_bytes();
            CISTERN_TRY(parts_.backing.free_segments(locked, parts_.lanes.host().bins, 0));
            if (config_.held_bytes() >= held_bytes) break;
            reclaimer_.free_spare_bookkeeping(locked, caller.thread);
            status = retry();
        }
        return status;
    };
    const auto retry_in_full = [&] {
        const cistern_status status = retry();
        return status == CISTERN_OUT_OF_MEMORY ? retry_with_fewer_segments() : status;
    };
    // Only a capture that is known to be running is worth more than this request. What a stream
    // owes that may be in one is most likely the graph's anyway.
    const auto may_fence = [&](const Lane &lane) {
        return !caller.is_captured && !parts_.captures.has_brackets() &&
               !parts_.captures.may_be_running_on(lane.name);
    };
    cistern_status status = retry_with_fewer_segments();
    // Waiting frees blocks whose slabs must then wait too, and other threads go on freeing.
    constexpr int rounds = 3;
    for (int round = 0; round < rounds; ++round) {
        for (Lane *lane : parts_.lanes.all()) {
            if (status != CISTERN_OUT_OF_MEMORY) return status;
            if (!lane->is_worth_waiting_for()) continue;
            CISTERN_TRY(lane->timeline.wait_if_possible(locked, may_fence(*lane)));
            status = retry_in_full();
        }
        if (status == CISTERN_OUT_OF_MEMORY && !is_conclusive) status = retry_in_full();
    }
    return status;
}

cistern_status Supplier::spill(Locked &locked, const Caller &caller, size_t size, size_t alignment,
                               void **ptr) {
    Span *span = nullptr;
    Request request = block_request(config_, size, alignment);
    request.is_alone = (config_.info.flags & CISTERN_PROVIDER_MIGRATES_WHOLE) != 0;
    cistern_status status = parts_.backing.spill(request, span);
    if (status == CISTERN_OUT_OF_MEMORY) {
        CISTERN_TRY(parts_.backing.free_segments(locked, parts_.backing.spilled(), 0));
        status = parts_.backing.spill(request, span);
    }
    if (status != CISTERN_OK) return status == CISTERN_UNSUPPORTED ? CISTERN_OUT_OF_MEMORY : status;
    keep_for_graph(*span, *caller.lane);
    *ptr = parts_.large.hand_out(span, alignment);
    return CISTERN_OK;
}

}  // namespace cistern::heap
