#include "pools/heap/streams/stream_router.hpp"

namespace cistern::heap {

cistern_status StreamRouter::find_lane(Locked &locked, Caller &caller) {
    if (!caller.has_stream) {
        caller.lane = caller.partition != nullptr ? caller.partition->origin : &lanes_.host();
        caller.cache = caller.thread == nullptr ? nullptr : &caller.thread->host;
        return CISTERN_OK;
    }
    caller.cache =
        caller.thread == nullptr ? nullptr : caller.thread->find(caller.key, caller.stream);
    if (caller.cache == nullptr) {
        CISTERN_TRY(look_up_lane(locked, caller));
    } else {
        caller.lane = caller.cache->lane;
    }
    Lane *lane = caller.lane;
    lane->was_looked_up = true;
    lane->tag_of_slots = 0;
    // If this is a new stream under an old handle, it must come after the old one. If not, the wait
    // is for its own past.
    if (lane->has(CISTERN_STREAM_ID_REUSED))
        return lane->timeline.order_before(lane->timeline.recorded(), caller.stream);
    return CISTERN_OK;
}

// A captured stream gets no cache, so each of its calls comes this way.
cistern_status StreamRouter::look_up_lane(Locked &locked, Caller &caller) {
    cistern_stream_info info;
    CISTERN_TRY(config_.describe(caller.stream, info));
    const bool is_new =
        (info.flags & CISTERN_STREAM_CAPTURING) == 0 && lanes_.find(info.id) == nullptr;
    if (is_new && lanes_.is_sweep_due()) sweep(locked, caller.thread);
    CISTERN_TRY(captures_.find_lane(caller.stream, info, caller.lane));
    caller.is_captured = caller.lane != nullptr;
    if (caller.is_captured) return CISTERN_OK;

    caller.lane = lanes_.find(info.id);
    if (caller.lane == nullptr) CISTERN_TRY(lanes_.open(info, caller.stream, caller.lane));
    if (caller.thread == nullptr) return CISTERN_OK;
    caller.key = config_.checks_streams ? info.id : reinterpret_cast<uintptr_t>(caller.stream);
    caller.cache = caller.thread->find(caller.key, caller.stream);
    if (caller.cache == nullptr)
        caller.cache = caches_.add_lane(*caller.thread, caller.key, caller.stream, *caller.lane);
    return CISTERN_OK;
}

void StreamRouter::sweep(Locked &locked, const ThreadCache *self) {
    lanes_.begin_sweep();
    fence_if_due(locked);
    const StoppedCaches stopped{caches_, self};
    for (Lane *lane : lanes_.all()) {
        Timeline &timeline = lane->timeline;
        if (!Lanes::is_unused(*lane)) continue;
        timeline.tag_of_frees();
        if (timeline.owes_record()) continue;
        caches_.remove_lane(*lane);
        lanes_.close_unused(*lane);
    }
    lanes_.finish_sweep();
}

void StreamRouter::fence_if_due(Locked &locked) {
    lanes_.expose_recorded(spans_);
    if (!is_fence_due()) return;
    lanes_.fence_stranded(locked);
    pending_.collect();
}

// Only a fence over the whole context pays what a vanished stream owes, and the host must wait for
// it. So it is put off until such streams hold much of the pool, or there are very many.
bool StreamRouter::is_fence_due() const {
    if (!captures_.allows_fence()) return false;
    constexpr size_t most_owing_lanes = 256;
    constexpr size_t least_bytes = size_t{256} << 20;
    constexpr size_t most_small_blocks = 4096;
    size_t owing_lanes = 0;
    size_t bytes = pending_.bytes();
    for (const Lane *lane : lanes_.all()) {
        if (!lanes_.is_stranded(*lane)) continue;
        ++owing_lanes;
        lane->bins.visit_largest_first([&](const Span *span) {
            if (!lane->timeline.can_fence(span->tag)) bytes += span->size;
            return true;
        });
    }
    if (owing_lanes == 0) return false;
    return owing_lanes > most_owing_lanes || pending_.small_blocks() > most_small_blocks ||
           bytes > std::max(least_bytes, config_.held_bytes() / 4);
}

cistern_status StreamRouter::record(Locked &locked, const cistern_range *range, void *ptr,
                                    void *stream) {
    Caller caller{.has_stream = true, .stream = stream};

    CISTERN_TRY(find_lane(locked, caller));
    const Block block = block_at(range, ptr);
    if (!block.exists()) return CISTERN_UNKNOWN_POINTER;
    CISTERN_TRY(caller.requester().pay_owed_record());
    CISTERN_TRY(record_before_capture(caller, block));
    Lane *lane = caller.lane;
    if (!lane->has(CISTERN_STREAM_ID_REUSED) || lane->has(CISTERN_STREAM_EXCLUSIVE))
        return pending_.record(block, *lane);

    // The lane's next record may be on another stream, which would not be behind this one's work.
    CISTERN_TRY(lanes_.find_for_queued_work(caller.lane->name, lane));
    CISTERN_TRY(pending_.record(block, *lane));
    fence_if_due(locked);
    return CISTERN_OK;
}

// A graph may be destroyed before its stream has done the work that came before the capture. Only
// the release of a bracket vouches for that.
cistern_status StreamRouter::record_before_capture(const Caller &caller, const Block &block) {
    const Capture *capture = caller.lane->capture;
    if (!caller.is_captured || (capture != nullptr && capture->is_bracketed)) return CISTERN_OK;
    cistern_stream_info info;
    CISTERN_TRY(config_.describe(caller.stream, info));
    Lane *before = nullptr;
    CISTERN_TRY(lanes_.find_for_queued_work(StreamName::of(caller.stream, info), before));
    return pending_.record(block, *before);
}

cistern_status StreamRouter::prepare_free(const Locked & /*locked*/, const Caller &caller,
                                          const Block &block) {
    const Lane &home = block.span != nullptr ? *block.span->lane : *block.slot.slab->lane.load();
    const bool is_own = home.capture != nullptr && home.capture == caller.lane->capture &&
                        (block.span == nullptr || !home.timeline.has_passed(block.span->tag));
    return is_own ? CISTERN_OK : record_before_capture(caller, block);
}

cistern_status StreamRouter::release(Locked &locked, void *stream,
                                     const cistern_stream_info &info) {
    const bool is_exclusive = (info.flags & CISTERN_STREAM_EXCLUSIVE) != 0;
    // The stream may be destroyed on return, so no other thread's fence may still be using it.
    locked.wait_until([&] {
        const Lane *own = is_exclusive ? lanes_.find(info.id) : nullptr;
        return own == nullptr || !own->timeline.has_fencers();
    });
    Lane *lane = nullptr;
    const bool is_capturing = (info.flags & CISTERN_STREAM_CAPTURING) != 0;
    if (!is_capturing) CISTERN_TRY(captures_.find_lane(stream, info, lane));
    if (is_capturing || lane != nullptr) {
        return config_.services.fail(
            CISTERN_UNSUPPORTED,
            "%s: the stream is being captured into a graph; end the capture first",
            config_.info.name);
    }
    lane = lanes_.find(info.id);
    if (lane == nullptr || lane->has(CISTERN_STREAM_PERMANENT)) return CISTERN_OK;
    Caller caller{.has_stream = true, .stream = stream};
    CISTERN_TRY(find_lane(locked, caller));
    const StoppedCaches stopped{caches_, nullptr};
    caches_.remove_lane(*lane);
    CISTERN_TRY(lane->timeline.record(stream));
    // With streams=checked the caller need not have told us, so later work on the stream still
    // counts for the blocks that it is recorded on.
    if (!config_.checks_streams || is_exclusive || lane->recorded_uses == 0) lanes_.close(*lane);
    lane->timeline.tag_of_frees();
    return CISTERN_OK;
}

cistern_status StreamRouter::release_all(Locked &locked) {
    const auto is_streams = [this](const Lane *lane) {
        return lane != &lanes_.host() && lane->capture == nullptr;
    };
    {
        const StoppedCaches stopped{caches_, nullptr};
        for (const Lane *lane : lanes_.all()) {
            if (is_streams(lane)) caches_.remove_lane(*lane);
        }
    }
    for (Lane *lane : lanes_.all()) {
        if (!is_streams(lane)) continue;
        lane->timeline.tag_of_frees();
        CISTERN_TRY(lane->timeline.wait(locked, true));
    }
    for (Lane *lane : lanes_.all()) {
        if (!is_streams(lane)) continue;
        if (lane->has_stream()) lanes_.close(*lane);
        lane->timeline.destroy_events();
    }
    return CISTERN_OK;
}

}  // namespace cistern::heap
