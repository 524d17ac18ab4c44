// The calls for a large block that its stream's own lane serves alone, under the heap's lock or in
// the lane's booth.
#pragma once

#include <mutex>

#include "pools/heap/blocks/booths.hpp"
#include "pools/heap/supply/parts.hpp"

namespace cistern::heap {

// The thread's cache for the call, if it has one that needs nothing else done first.
inline LaneCache *ready_cache(const Caller &caller) {
    if (!caller.has_stream) return &caller.thread->host;
    LaneCache *cache = caller.thread->find(caller.key, caller.stream);
    return cache == nullptr || cache->has_reused_id ? nullptr : cache;
}

inline void open_booth_if_contended(Booths &booths, const Locked &locked, const Caller &caller,
                                    Lane &lane) {
    if (locked.had_to_wait() && caller.has_stream) [[unlikely]]
        booths.open(locked, lane);
}

// Returns call(booth, cache) if the caller's lane has a booth open, and else false.
template <typename Call>
bool try_in_booth(const HeapLock &lock, const Caller &caller, Call call) {
    if (!caller.has_stream || !lock.has_guests() || !caller.thread->enter()) [[likely]]
        return false;
    const LaneCache *seen = ready_cache(caller);
    const Lane *lane = seen == nullptr ? nullptr : seen->lane;
    caller.thread->leave();
    if (lane == nullptr || !lane->has_open_booth) return false;
    const std::lock_guard held{lane->booth->lock};
    // An open booth keeps out all who could change the thread's caches.
    LaneCache *cache = lane->has_open_booth ? ready_cache(caller) : nullptr;
    return cache != nullptr && cache->lane == lane && call(*lane->booth, *cache);
}

// False if the lane has no span that serves as it is. The spans must be prepared.
template <typename Blocks>
bool alloc_in_lane(Blocks &large, Lane &lane, size_t size, size_t alignment, void *stream,
                   void *&block) {
    Span *fit = lane.bins.find(size);
    if (fit == nullptr || (fit->base & (alignment - 1)) != 0 || is_part_of_hole(*fit) ||
        !fit->range->takes_block(size, fit->size)) [[unlikely]]
        return false;
    if (fit->has_skipped_free && lane.skipped.are_owed(lane.timeline) &&
        !lane.skipped.pass_on(fit->base, size) && lane.timeline.record(stream) != CISTERN_OK)
        return false;
    block = large.hand_out_front(fit, size, alignment);
    return true;
}

// For a block that belongs in the cache's lane.
template <typename Blocks>
cistern_status free_in_lane(const Parts &parts, Blocks &large, LaneCache &cache, Span *span,
                            void *stream) {
    Lane &lane = *cache.lane;
    if (cache.skips_record() && !lane.skipped.counts_down_pause()) {
        if (const Tag tag = lane.timeline.tag_of_skipped_free(); tag != lane.skipped.tag())
            lane.skipped.restart(tag, growth::skipped_bytes(parts.config, parts.config.held_bytes(),
                                                            parts.lanes.stream_count()));
        if (lane.skipped.add(*span)) [[likely]] {
            large.take_back_skipped(span, lane);
            return CISTERN_OK;
        }
    }
    if (cache.is_eager) CISTERN_TRY(lane.timeline.record(stream));
    large.take_back(span, lane);
    return CISTERN_OK;
}

}  // namespace cistern::heap
