#include "pools/heap/heap.hpp"

#include "pools/common/try.hpp"

namespace cistern::heap {
namespace {

// The slot that starts at ptr, if it is live and needs nothing but a cache. The caller has entered
// its own, which keeps the range's tables from being freed.
Slot plain_slot(const cistern_range *entry, const void *ptr) {
    const Range &range = *static_cast<const Range *>(entry->cookie);
    const auto address = reinterpret_cast<uintptr_t>(ptr);
    const Slot slot = range.contains(address) ? range.index.slot_at(address) : Slot{};
    return slot.slab != nullptr && slot.slab->state(slot.index) == SlotState::live ? slot : Slot{};
}

// The thread's cache for the call, if it has one that needs nothing else done first.
LaneCache *ready_cache(ThreadCache &thread, bool has_stream, uint64_t key) {
    if (!has_stream) return &thread.host;
    LaneCache *cache = thread.find(key);
    return cache == nullptr || cache->has_reused_id ? nullptr : cache;
}

// Whether a block that is freed on the lane waits for no other.
bool belongs_in(const Span &span, const Lane &lane) {
    return !span.needs_parking && (span.lane == &lane || span.lane->timeline.has_passed(span.tag));
}

}  // namespace

// The two common cases: a small block in the thread's cache, and a span in the stream's own bins.
inline cistern_status Heap::alloc_for(Caller caller, size_t size, size_t alignment, void **ptr) {
    ThreadCache *thread = caller.thread;
    const size_t rounded = kit::align_up(size, alignment);
    if (thread == nullptr) [[unlikely]]
        return alloc_slowly(caller, size, alignment, ptr);
    if (rounded <= environment_.cell_bytes()) {
        if (thread->enter()) [[likely]] {
            LaneCache *cache = ready_cache(*thread, caller.has_stream, caller.key);
            void *block = cache == nullptr ? nullptr : thread->take(cache->bins[class_of(rounded)]);
            thread->leave();
            *ptr = block;
            if (block != nullptr) [[likely]]
                return CISTERN_OK;
        }
    } else if (alignment <= unit_bytes && size <= environment_.largest_block_bytes) [[likely]] {
        const size_t span_bytes = kit::align_up(size, unit_bytes);
        const std::lock_guard lock{lock_};
        const LaneCache *cache = ready_cache(*thread, caller.has_stream, caller.key);
        Span *fit = cache == nullptr ? nullptr : cache->lane->bins.find(span_bytes);
        if (fit != nullptr && spans_.prepare() == CISTERN_OK) [[likely]] {
            *ptr = hand_out(spans_.carve_front(fit, span_bytes));
            return CISTERN_OK;
        }
    }
    return alloc_slowly(caller, size, alignment, ptr);
}

// The same two: a block that no other stream has used goes back to that cache, or to those bins.
inline cistern_status Heap::free_for(Caller caller, const cistern_range *range, void *ptr) {
    ThreadCache *thread = caller.thread;
    if (thread == nullptr || !thread->enter()) [[unlikely]]
        return free_slowly(caller, range, ptr);
    const auto record_if_eager = [&](const LaneCache &cache) {
        return caller.has_stream && cache.is_eager ? cache.lane->timeline.record(caller.stream)
                                                   : CISTERN_OK;
    };
    if (const Slot slot = plain_slot(range, ptr); slot.slab != nullptr) {
        LaneCache *cache = ready_cache(*thread, caller.has_stream, caller.key);
        if (cache != nullptr && slot.slab->lane.load(std::memory_order_relaxed) == cache->lane &&
            thread->has_room(cache->bins[slot.slab->size_class], *slot.slab)) [[likely]] {
            const cistern_status status = record_if_eager(*cache);
            if (status == CISTERN_OK) thread->put(cache->bins[slot.slab->size_class], slot);
            thread->leave();
            return status;
        }
        thread->leave();
    } else {
        thread->leave();
        const std::lock_guard lock{lock_};
        Span *span = block_at(range, ptr).span;
        const LaneCache *cache = ready_cache(*thread, caller.has_stream, caller.key);
        if (span != nullptr && cache != nullptr && belongs_in(*span, *cache->lane)) [[likely]] {
            CISTERN_TRY(record_if_eager(*cache));
            take_back(span, *cache->lane);
            check_idle_limit(thread);
            return CISTERN_OK;
        }
    }
    return free_slowly(caller, range, ptr);
}

[[gnu::flatten]] cistern_status Heap::alloc(void *thread, size_t size, size_t alignment,
                                            void **ptr) {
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

[[gnu::noinline]] cistern_status Heap::alloc_slowly(Caller caller, size_t size, size_t alignment,
                                                    void **ptr) {
    const std::lock_guard lock{lock_};
    if (size > environment_.largest_block_bytes || alignment > span_size_bound / 4)
        return refuse_size(size);
    CISTERN_TRY(find_lane(caller));
    cistern_status status = try_alloc(caller, size, alignment, ptr);
    if (status == CISTERN_OUT_OF_MEMORY) status = wait_and_retry(caller, size, alignment, ptr);
    if (status == CISTERN_OUT_OF_MEMORY) status = alloc_spilled(size, alignment, ptr);
    return status == CISTERN_OK ? status : explain(status, size);
}

cistern_status Heap::try_alloc(const Caller &caller, size_t size, size_t alignment, void **ptr) {
    const size_t cell_bytes = environment_.cell_bytes();
    if (const size_t rounded = kit::align_up(size, alignment);
        rounded <= cell_bytes && caller.lane->reuses_memory) {
        // Where there is no room for a whole slab, there may be for one cell.
        const cistern_status status = alloc_small(caller, class_of(rounded), ptr);
        if (status != CISTERN_OUT_OF_MEMORY) return status;
    }
    Span *span = nullptr;
    CISTERN_TRY(take_span(caller, block_request(size, alignment), span));
    *ptr = hand_out(span);
    return CISTERN_OK;
}

Request Heap::block_request(size_t size, size_t alignment) const {
    return {std::max(kit::align_up(size, unit_bytes), environment_.cell_bytes()),
            std::max(alignment, unit_bytes)};
}

cistern_status Heap::alloc_spilled(size_t size, size_t alignment, void **ptr) {
    Span *span = nullptr;
    cistern_status status = backing_.spill(block_request(size, alignment), span);
    if (status == CISTERN_OUT_OF_MEMORY) {
        CISTERN_TRY(backing_.free_segments(backing_.spill_lane(), 0, lock_));
        status = backing_.spill(block_request(size, alignment), span);
    }
    if (status == CISTERN_OK) *ptr = hand_out(span);
    return status == CISTERN_UNSUPPORTED ? CISTERN_OUT_OF_MEMORY : status;
}

cistern_status Heap::alloc_small(const Caller &caller, SizeClass size_class, void **ptr) {
    const auto take_slot = [&]() -> void * {
        if (caller.cache != nullptr)
            return caches_.refill_and_take(*caller.thread, *caller.cache, size_class);
        Slab *slab = Slabs::claim(*caller.lane, size_class);
        if (slab == nullptr) return nullptr;
        const uint32_t slot = slabs_.take(slab);
        slab->set_state(slot, SlotState::live);
        slabs_.unclaim(slab);
        return reinterpret_cast<void *>(slab->address_of(slot));
    };
    if ((*ptr = take_slot()) != nullptr) return CISTERN_OK;

    Span *span = nullptr;
    cistern_status status =
        take_span(caller, {slabs_.span_bytes(size_class), environment_.cell_bytes(), true}, span);
    if (status == CISTERN_OK) status = slabs_.create(span, size_class, *caller.lane);
    if (status == CISTERN_OUT_OF_MEMORY) CISTERN_TRY(adopt_slab(caller, size_class));
    return (*ptr = take_slot()) != nullptr ? CISTERN_OK : status;
}

inline void *Heap::hand_out(Span *span) {
    span->state = SpanState::block;
    span->range->index.add_block(span);
    ++large_blocks_;
    large_bytes_ += span->size;
    peak_large_bytes_ = std::max(peak_large_bytes_, large_bytes_);
    return reinterpret_cast<void *>(span->base);
}

inline void Heap::take_back(Span *span, Lane &lane) {
    --large_blocks_;
    large_bytes_ -= span->size;
    span->range->index.remove_block(span);
    const Tag inherited = span->lane == &lane ? span->tag : 0;
    spans_.release(span, SpanState::free, lane, std::max(inherited, lane.timeline.tag_of_frees()));
}

cistern_status Heap::take_span(const Caller &caller, const Request &request, Span *&span) {
    const FreeBins &bins = caller.lane->bins;
    Span *fit = bins.find(request.size);
    if (fit != nullptr && kit::align_up(fit->base, request.alignment) + request.size > fit->end()) {
        fit = bins.find(request.size + request.alignment - unit_bytes);
    }
    if (fit == nullptr) {
        CISTERN_TRY(supply(caller, request, span));
    } else {
        CISTERN_TRY(spans_.prepare());
        span = spans_.carve({fit, kit::align_up(fit->base, request.alignment)}, request.size);
    }
    // Wherever it is freed, it stays the graph's.
    if (caller.lane->capture != nullptr) span->tag = caller.lane->timeline.tag_of_frees();
    return CISTERN_OK;
}

[[gnu::noinline]] cistern_status Heap::free_slowly(Caller caller, const cistern_range *range,
                                                   void *ptr) {
    const std::lock_guard lock{lock_};
    const Block block = block_at(range, ptr);
    if (!block.exists()) return CISTERN_UNKNOWN_POINTER;
    CISTERN_TRY(find_lane(caller));
    Timeline &timeline = caller.lane->timeline;
    if (timeline.kind() == Timeline::Kind::eager) CISTERN_TRY(timeline.record(caller.stream));
    CISTERN_TRY(free_block(caller, block));
    check_idle_limit(caller.thread);
    return CISTERN_OK;
}

cistern_status Heap::free_block(const Caller &caller, const Block &block) {
    Lane &lane = *caller.lane;
    if (Span *span = block.span) {
        if (belongs_in(*span, lane) && can_rejoin(*span, lane)) {
            take_back(span, lane);
            return CISTERN_OK;
        }
        const size_t size = span->size;
        CISTERN_TRY(park(caller, block));
        --large_blocks_;
        large_bytes_ -= size;
        return CISTERN_OK;
    }
    Slab &slab = *block.slot.slab;
    if (slab.state(block.slot.index) != SlotState::live || slab.lane != &lane)
        return park(caller, block);
    if (caller.cache != nullptr) {
        caches_.make_room_and_put(*caller.thread, *caller.cache, block.slot);
    } else {
        slab.set_state(block.slot.index, SlotState::idle);
        slabs_.give_back(block.slot);
    }
    return CISTERN_OK;
}

cistern_status Heap::park(const Caller &caller, const Block &block) {
    if (parking_.is_collect_due()) CISTERN_TRY(collect());
    return parking_.free(block, caller.taker());
}

void *Heap::attach() {
    const std::lock_guard lock{lock_};
    return caches_.create(lanes_.host());
}

void Heap::detach(void *thread) {
    const std::lock_guard lock{lock_};
    caches_.destroy(static_cast<ThreadCache *>(thread));
}

}  // namespace cistern::heap
