// The pool's ops, as far as they need no more than a word with the provider or the heap's lock.
#include "pools/common/try.hpp"
#include "pools/heap/cached.hpp"

namespace cistern::heap {
namespace {

// The thread's cache for the call, if it has one that needs nothing else done first.
LaneCache *ready_cache(ThreadCache &thread, bool has_stream, uint64_t key, void *stream) {
    if (!has_stream) return &thread.host;
    LaneCache *cache = thread.find(key, stream);
    return cache == nullptr || cache->has_reused_id ? nullptr : cache;
}

}  // namespace

// A small block in the cache of any of the thread's streams, or a span in the stream's own bins.
inline cistern_status Heap::alloc_for(Caller caller, size_t size, size_t alignment, void **ptr) {
    ThreadCache *thread = caller.thread;
    const size_t rounded = kit::align_up(size, alignment);
    if (thread == nullptr) [[unlikely]] {
        // It has no cache.
    } else if (rounded <= environment_.cell_bytes()) {
        if (thread->enter()) {
            LaneCache *cache = ready_cache(*thread, caller.has_stream, caller.key, caller.stream);
            const bool is_done =
                cache != nullptr && thread->take(cache->bins[class_of_last(rounded - 1)], *ptr);
            thread->leave();
            if (is_done) return CISTERN_OK;
        }
    } else if (alignment <= environment_.spacing_bytes &&
               size <= environment_.largest_block_bytes && !environment_.has_lone_blocks)
        [[likely]] {
        const size_t span_bytes = kit::align_up(size, environment_.spacing_bytes);
        const std::lock_guard lock{lock_};
        if (!caller.has_stream) caches_.evict_for(*thread, span_bytes);
        const LaneCache *cache = ready_cache(*thread, caller.has_stream, caller.key, caller.stream);
        Span *fit = cache == nullptr ? nullptr : cache->lane->bins.find(span_bytes);
        if (fit != nullptr && (fit->base & (alignment - 1)) == 0 && !is_part_of_hole(*fit) &&
            span_bytes >= fit->range->least_request_bytes && spans_.prepare() == CISTERN_OK)
            [[likely]] {
            *ptr = large_.hand_out(spans_.carve_front(fit, span_bytes), alignment);
            return CISTERN_OK;
        }
    }
    return alloc_slowly({thread, caller.has_stream, caller.stream, caller.key}, size, alignment,
                        ptr);
}

// The same two: a block that no other stream has used goes back to that cache, or to those bins.
inline cistern_status Heap::free_for(Caller caller, const cistern_range *range, void *ptr) {
    ThreadCache *thread = caller.thread;
    const auto record_if_eager = [&](const LaneCache &cache) {
        return caller.has_stream && cache.is_eager ? cache.lane->timeline.record(caller.stream)
                                                   : CISTERN_OK;
    };
    if (thread == nullptr || !thread->enter()) [[unlikely]] {
        // It has no cache to use.
    } else if (const Slot slot = plain_slot(range->cookie, ptr); slot.slab != nullptr) {
        LaneCache *cache = ready_cache(*thread, caller.has_stream, caller.key, caller.stream);
        const bool may_put = cache != nullptr && cache->is_for(slot);
        const bool skips = may_put && cache->skips_record();
        if (skips) cache->lane->timeline.skip_record();
        const cistern_status status = may_put && !skips ? record_if_eager(*cache) : CISTERN_OK;
        const bool is_done = status != CISTERN_OK || (may_put && thread->put(*cache, ptr, slot));
        thread->leave();
        if (is_done) return status;
    } else {
        thread->leave();
        const std::lock_guard lock{lock_};
        Span *span = block_at(range, ptr).span;
        const LaneCache *cache = ready_cache(*thread, caller.has_stream, caller.key, caller.stream);
        if (span != nullptr && cache != nullptr && belongs_in(*span, *cache->lane)) [[likely]] {
            CISTERN_TRY(record_if_eager(*cache));
            large_.take_back(span, *cache->lane);
            check_idle_limit(thread);
            return CISTERN_OK;
        }
    }
    return free_slowly({thread, caller.has_stream, caller.stream, caller.key}, range, ptr);
}

[[gnu::flatten]] cistern_status Heap::alloc(void *thread, size_t size, size_t alignment,
                                            void **ptr) {
    // The core has not tried this if it checks the pool's allocations.
    if (thread != nullptr && alloc_large_cached(thread, size, alignment, *ptr)) return CISTERN_OK;
    return alloc_for({static_cast<ThreadCache *>(thread)}, size, alignment, ptr);
}

[[gnu::flatten]] cistern_status Heap::free(void *thread, const cistern_range *range, void *ptr) {
    return free_for({static_cast<ThreadCache *>(thread)}, range, ptr);
}

[[gnu::flatten]] cistern_status Heap::alloc_async(void *thread, size_t size, size_t alignment,
                                                  void *stream, void **ptr) {
    Caller caller{static_cast<ThreadCache *>(thread), true, stream};
    CISTERN_TRY(identify(caller));
    return alloc_for(caller, size, alignment, ptr);
}

[[gnu::flatten]] cistern_status Heap::free_async(void *thread, const cistern_range *range,
                                                 void *ptr, void *stream) {
    Caller caller{static_cast<ThreadCache *>(thread), true, stream};
    CISTERN_TRY(identify(caller));
    return free_for(caller, range, ptr);
}

}  // namespace cistern::heap
