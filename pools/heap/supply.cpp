#include "pools/common/try.hpp"
#include "pools/heap/heap.hpp"

namespace cistern::heap {

cistern_status Heap::supply(const Caller &caller, const Request &request, Span *&span) {
    Taker taker = caller.taker();
    CISTERN_TRY(taker.pay_owed_record());
    captures_.release_finished();
    cistern_status status = supply_to(taker, caller.thread, request, span);
    if (status != CISTERN_UNSUPPORTED || !taker.can_wait) return status;
    // A capture elsewhere forbids recording on the stream that was to be waited for.
    while (status == CISTERN_UNSUPPORTED && lanes_.hold_off_refused())
        status = supply_to(taker, caller.thread, request, span);
    lanes_.forget_refusals();
    if (status != CISTERN_UNSUPPORTED) return status;
    // Or it forbids the wait itself.
    taker.can_wait = false;
    return supply_to(taker, caller.thread, request, span);
}

cistern_status Heap::supply_to(const Taker &taker, const ThreadCache *self, const Request &request,
                               Span *&span) {
    Place place;
    CISTERN_TRY(find_idle(request, taker, false, place));
    if (place.first == nullptr) {
        CISTERN_TRY(reuse_window(request, taker, span));
        if (span != nullptr) return CISTERN_OK;
        // Draining disturbs every thread, so a pool that grows in small steps does it only so
        // often.
        asked_since_drain_bytes_ += request.size;
        if (asked_since_drain_bytes_ >= environment_.held_bytes() / 64) {
            drain_caches(self, Caches::Claims::spared);
            CISTERN_TRY(find_idle(request, taker, true, place));
        }
    }
    if (place.first == nullptr && &taker.lane == &lanes_.host() &&
        environment_.services.is_patient() != 0)
        CISTERN_TRY(await_idle(request, taker, place));
    if (place.first != nullptr) return take(spans_, place, request.size, taker, span);
    cistern_status status = grow(request, taker, false, span);
    if (status == CISTERN_OUT_OF_MEMORY) status = grow_under_pressure(taker, self, request, span);
    free_retired_tables(self);
    return status;
}

cistern_status Heap::find_idle(const Request &request, const Taker &taker, bool thorough,
                               Place &place) {
    place = search_.best_run(lanes_, request, taker, thorough);
    // What a stream can wait for, only a poll can show to be ready for the host.
    const bool may_poll_help =
        parking_.bytes() != 0 || (!taker.can_wait && !lanes_.has_all_passed());
    if (place.first != nullptr || !may_poll_help) return CISTERN_OK;
    CISTERN_TRY(
        collect(taker.can_wait ? Timeline::Wanted::tags_only : Timeline::Wanted::free_spans));
    place = search_.best_run(lanes_, request, taker, true);
    if (place.first != nullptr || !taker.can_wait) return CISTERN_OK;
    return adopt_parked(request, taker, request.size + request.alignment - unit_bytes, place);
}

// The taker's stream waits for each block that it adopts, whether it ends up using it or not.
cistern_status Heap::adopt_parked(const Request &request, const Taker &taker, size_t least_bytes,
                                  Place &place) {
    while (place.first == nullptr) {
        bool adopted = false;
        CISTERN_TRY(parking_.adopt(taker, least_bytes, adopted));
        if (!adopted) break;
        place = search_.best_run(lanes_, request, taker, true);
    }
    return CISTERN_OK;
}

// In place of growth past the budget. The streams may hold up one such block without being waited
// for, so that the device has work while the host prepares the next.
cistern_status Heap::await_idle(const Request &request, const Taker &taker, Place &place) {
    const size_t peak_bytes = large_.peak_bytes() + slabs_.bytes() - parking_.small_bytes();
    if (environment_.held_bytes() + request.size <= environment_.budget_for(peak_bytes))
        return CISTERN_OK;
    size_t waiting_bytes = parking_.bytes();
    for (const Lane *lane : lanes_.all())
        waiting_bytes += lane->capture == nullptr ? pending_bytes(*lane) : 0;
    if (waiting_bytes < 2 * request.size) return CISTERN_OK;
    // The fence waits for all other work too, and so comes last.
    for (const bool may_fence :
         {false, environment_.has_gentle_fence() || !captures_.may_be_running()}) {
        for (Lane *lane : lanes_.all()) {
            if (lane->timeline.has_all_passed() || lane->capture != nullptr ||
                pending_bytes(*lane) + parking_.bytes_behind(*lane) < request.size / 4)
                continue;
            const cistern_status waited = lane->timeline.wait(lock_, may_fence);
            if (waited != CISTERN_UNSUPPORTED) CISTERN_TRY(waited);
            CISTERN_TRY(find_idle(request, taker, true, place));
            if (place.first != nullptr) return CISTERN_OK;
        }
    }
    return CISTERN_OK;
}

cistern_status Heap::grow_under_pressure(const Taker &taker, const ThreadCache *self,
                                         const Request &request, Span *&span) {
    drain_caches(self);
    Place place;
    CISTERN_TRY(find_idle(request, taker, true, place));
    if (taker.can_wait) CISTERN_TRY(adopt_parked(request, taker, 0, place));
    if (place.first != nullptr) return take(spans_, place, request.size, taker, span);
    cistern_status status = grow(request, taker, true, span);
    if (status != CISTERN_OUT_OF_MEMORY) return status;
    CISTERN_TRY(give_back_idle(self, 0));
    const size_t held_bytes = environment_.held_bytes();
    status = grow(request, taker, true, span);
    // A request that failed halfway must not leave the rest of the device in this pool.
    if (status != CISTERN_OK && environment_.held_bytes() > held_bytes) {
        lanes_.settle(spans_);
        backing_.shrink(lanes_.host(), 0);
    }
    return status;
}

// The last resort of a small block: free slots in the slabs of a lane that has nothing pending.
cistern_status Heap::adopt_slab(const Caller &caller, SizeClass size_class) {
    if (caller.lane->capture != nullptr) return CISTERN_OK;
    const StoppedCaches stopped{caches_, caller.thread};
    caches_.drain();
    // Each lane's next free now goes through find_lane. Until then one tag serves every try, since
    // a new one each time would never be seen to pass on a busy stream.
    caches_.free_empty_arrays();
    for (Lane *lane : lanes_.all()) {
        if (lane == caller.lane || lane->partial_slabs[size_class].empty()) continue;
        // The slab's live blocks may be behind any of the lane's frees.
        if (lane->tag_of_slots == 0) lane->tag_of_slots = lane->timeline.tag_of_frees();
        CISTERN_TRY(lane->timeline.poll());
        if (!lane->timeline.has_passed(lane->tag_of_slots)) continue;
        Slab *slab = lane->partial_slabs[size_class].pop();
        lane->slab_bytes[size_class] -= slab->span->size;
        caller.lane->slab_bytes[size_class] += slab->span->size;
        slab->lane = caller.lane;
        slab->tag = 0;
        caller.lane->partial_slabs[size_class].push(slab);
        break;
    }
    return CISTERN_OK;
}

cistern_status Heap::wait_and_retry(Caller &caller, size_t size, size_t alignment, void **ptr) {
    // A try that began with work pending may have seen it end only after its own search.
    bool is_conclusive = environment_.streams == nullptr;
    const auto retry = [&] {
        CISTERN_TRY(find_lane(caller));
        is_conclusive = lanes_.has_all_passed();
        return try_alloc(caller, size, alignment, ptr);
    };
    // Each try may find more of the pending work done, and so leave more segments idle.
    const auto retry_with_fewer_segments = [&] {
        cistern_status status = CISTERN_OUT_OF_MEMORY;
        while (status == CISTERN_OUT_OF_MEMORY) {
            const size_t held_bytes = environment_.held_bytes();
            CISTERN_TRY(backing_.free_segments(lanes_.host(), 0, lock_));
            if (environment_.held_bytes() >= held_bytes) break;
            free_spare_bookkeeping(caller.thread);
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
        return !caller.is_captured && !captures_.has_brackets() &&
               !captures_.may_be_running_on(lane.name);
    };
    cistern_status status = retry_with_fewer_segments();
    // Waiting frees blocks whose slabs must then wait too, and other threads go on freeing.
    constexpr int rounds = 3;
    for (int round = 0; round < rounds; ++round) {
        for (Lane *lane : lanes_.all()) {
            if (status != CISTERN_OUT_OF_MEMORY) return status;
            if (lane->timeline.has_all_passed() || lane->capture != nullptr) continue;
            const cistern_status waited = lane->timeline.wait(lock_, may_fence(*lane));
            if (waited != CISTERN_UNSUPPORTED) CISTERN_TRY(waited);
            status = retry_in_full();
        }
        if (status == CISTERN_OUT_OF_MEMORY && !is_conclusive) status = retry_in_full();
    }
    return status;
}

cistern_status Heap::refuse_size(size_t size) {
    const size_t most = environment_.largest_block_bytes;
    const cistern_services &services = environment_.services;
    if (size <= most) {
        services.fail(CISTERN_OUT_OF_MEMORY, "no address space has room for that alignment");
    } else {
        services.fail(CISTERN_OUT_OF_MEMORY, "that is more than %s of %s",
                      most == environment_.limit_bytes ? "the limit" : "the total",
                      kit::SizeText{most}.c_str());
    }
    return explain(CISTERN_OUT_OF_MEMORY, size);
}

// Puts the state of the pool before the cause, which is this thread's message.
cistern_status Heap::explain(cistern_status status, size_t size) {
    using kit::SizeText;
    const cistern_services &services = environment_.services;
    if (status != CISTERN_OUT_OF_MEMORY) {
        return services.fail(status, "%s: cannot allocate %s: %s", environment_.info.name,
                             SizeText{size}.c_str(), services.last_error());
    }
    size_t waiting_bytes = parking_.bytes();
    size_t largest_bytes = 0;
    for (const Lane *lane : lanes_.all()) {
        waiting_bytes += pending_bytes(*lane);
        lane->bins.visit_largest_first([&](const Span *span) {
            largest_bytes = std::max(largest_bytes, span->size);
            return true;
        });
    }
    const Usage now = usage();
    const size_t held_bytes = environment_.held_bytes();
    const size_t idle_bytes =
        held_bytes - std::min(held_bytes, now.live_bytes + now.cached_bytes + waiting_bytes);
    return services.fail(
        status,
        "%s: cannot allocate %s: %s live in %zu block%s, %s cached, %s pending, %s "
        "idle (largest free %s); %s",
        environment_.info.name, SizeText{size}.c_str(), SizeText{now.live_bytes}.c_str(),
        now.live_blocks, now.live_blocks == 1 ? "" : "s", SizeText{now.cached_bytes}.c_str(),
        SizeText{waiting_bytes}.c_str(), SizeText{idle_bytes}.c_str(),
        SizeText{largest_bytes}.c_str(), services.last_error());
}

}  // namespace cistern::heap
