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

bool can_put(const ThreadCache &thread, const LaneCache &cache, const Slab &slab) {
    return slab.lane.load(std::memory_order_relaxed) == cache.lane &&
           thread.has_room(cache.bins[slab.size_class], slab);
}

}  // namespace

cistern_status Heap::alloc(void *state, size_t size, size_t alignment, void **ptr) {
    auto *thread = static_cast<ThreadCache *>(state);
    const size_t rounded = kit::align_up(size, alignment);
    if (rounded <= environment_.cell_bytes() && thread != nullptr && thread->enter()) [[likely]] {
        void *block = thread->take(thread->host.bins[class_of(rounded)]);
        thread->leave();
        *ptr = block;
        if (block != nullptr) [[likely]]
            return CISTERN_OK;
    }
    Caller caller{.thread = thread};
    return alloc_locked(caller, size, alignment, ptr);
}

cistern_status Heap::free(void *state, const cistern_range *range, void *ptr) {
    auto *thread = static_cast<ThreadCache *>(state);
    if (thread != nullptr && thread->enter()) [[likely]] {
        const Slot slot = plain_slot(range, ptr);
        const bool is_cached = slot.slab != nullptr && can_put(*thread, thread->host, *slot.slab);
        if (is_cached) [[likely]]
            thread->put(thread->host.bins[slot.slab->size_class], slot);
        thread->leave();
        if (is_cached) [[likely]]
            return CISTERN_OK;
    }
    Caller caller{.thread = thread};
    return free_locked(caller, range, ptr);
}

cistern_status Heap::alloc_async(void *state, size_t size, size_t alignment, void *stream,
                                 void **ptr) {
    auto *thread = static_cast<ThreadCache *>(state);
    Caller caller{.thread = thread, .has_stream = true, .stream = stream};
    CISTERN_TRY(identify(caller));
    const size_t rounded = kit::align_up(size, alignment);
    if (rounded <= environment_.cell_bytes() && thread != nullptr && thread->enter()) {
        LaneCache *cache = thread->find(caller.key);
        void *block = cache == nullptr || cache->has_reused_id
                          ? nullptr
                          : thread->take(cache->bins[class_of(rounded)]);
        thread->leave();
        *ptr = block;
        if (block != nullptr) [[likely]]
            return CISTERN_OK;
    }
    return alloc_locked(caller, size, alignment, ptr);
}

cistern_status Heap::free_async(void *state, const cistern_range *range, void *ptr, void *stream) {
    auto *thread = static_cast<ThreadCache *>(state);
    Caller caller{.thread = thread, .has_stream = true, .stream = stream};
    CISTERN_TRY(identify(caller));
    if (thread != nullptr && thread->enter()) [[likely]] {
        const Slot slot = plain_slot(range, ptr);
        LaneCache *cache = slot.slab == nullptr ? nullptr : thread->find(caller.key);
        if (cache != nullptr && !cache->has_reused_id && can_put(*thread, *cache, *slot.slab)) {
            const cistern_status status =
                cache->is_eager ? cache->lane->timeline.record(stream) : CISTERN_OK;
            if (status == CISTERN_OK) thread->put(cache->bins[slot.slab->size_class], slot);
            thread->leave();
            return status;
        }
        thread->leave();
    }
    return free_locked(caller, range, ptr);
}

[[gnu::noinline]] cistern_status Heap::alloc_locked(Caller &caller, size_t size, size_t alignment,
                                                    void **ptr) {
    const std::lock_guard lock{lock_};
    if (size > environment_.largest_block_bytes || alignment > span_size_bound / 4) [[unlikely]] {
        return refuse_size(size);
    }
    CISTERN_TRY(find_lane(caller));
    cistern_status status = try_alloc(caller, size, alignment, ptr);
    if (status == CISTERN_OK) [[likely]]
        return CISTERN_OK;
    if (status == CISTERN_OUT_OF_MEMORY) status = wait_and_retry(caller, size, alignment, ptr);
    return status == CISTERN_OK ? status : explain(status, size);
}

cistern_status Heap::try_alloc(const Caller &caller, size_t size, size_t alignment, void **ptr) {
    const size_t cell_bytes = environment_.cell_bytes();
    if (const size_t rounded = kit::align_up(size, alignment); rounded <= cell_bytes) {
        // Where there is no room for a whole slab, there may be for one cell.
        const cistern_status status = alloc_small(caller, class_of(rounded), ptr);
        if (status != CISTERN_OUT_OF_MEMORY) return status;
    }
    const Request request{std::max(kit::align_up(size, unit_bytes), cell_bytes),
                          std::max(alignment, unit_bytes)};
    return alloc_large(caller, request, ptr);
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
        take_span(caller, {slabs_.span_bytes(size_class), environment_.cell_bytes()}, span);
    if (status == CISTERN_OK) status = slabs_.create(span, size_class, *caller.lane);
    if (status == CISTERN_OUT_OF_MEMORY) CISTERN_TRY(adopt_slab(caller, size_class));
    return (*ptr = take_slot()) != nullptr ? CISTERN_OK : status;
}

cistern_status Heap::alloc_large(const Caller &caller, const Request &request, void **ptr) {
    Span *span = nullptr;
    CISTERN_TRY(take_span(caller, request, span));
    span->state = SpanState::block;
    span->range->index.add_block(span);
    ++large_blocks_;
    large_bytes_ += span->size;
    *ptr = reinterpret_cast<void *>(span->base);
    return CISTERN_OK;
}

inline cistern_status Heap::take_span(const Caller &caller, const Request &request, Span *&span) {
    const FreeBins &bins = caller.lane->bins;
    Span *fit = bins.find(request.size);
    if (fit != nullptr && kit::align_up(fit->base, request.alignment) + request.size > fit->end()) {
        fit = bins.find(request.size + request.alignment - unit_bytes);
    }
    if (fit == nullptr) [[unlikely]]
        return supply(caller, request, span);
    CISTERN_TRY(spans_.prepare());
    span = spans_.carve({fit, kit::align_up(fit->base, request.alignment)}, request.size);
    return CISTERN_OK;
}

[[gnu::noinline]] cistern_status Heap::free_locked(Caller &caller, const cistern_range *range,
                                                   void *ptr) {
    const std::lock_guard lock{lock_};
    const Block block = block_at(range, ptr);
    if (!block.exists()) return CISTERN_UNKNOWN_POINTER;
    CISTERN_TRY(find_lane(caller));
    Timeline &timeline = caller.lane->timeline;
    if (timeline.kind() == Timeline::Kind::eager) CISTERN_TRY(timeline.record(caller.stream));
    return free_block(caller, block);
}

cistern_status Heap::free_block(const Caller &caller, const Block &block) {
    Lane &lane = *caller.lane;
    if (Span *span = block.span) {
        const size_t size = span->size;
        const bool is_own = span->lane == &lane;
        if (!span->has_recorded_streams && (is_own || span->lane->timeline.has_passed(span->tag)))
            [[likely]] {
            span->range->index.remove_block(span);
            spans_.release(span, SpanState::free, lane,
                           std::max(is_own ? span->tag : 0, lane.timeline.tag_of_frees()));
        } else {
            CISTERN_TRY(park(caller, block));
        }
        --large_blocks_;
        large_bytes_ -= size;
        return CISTERN_OK;
    }
    Slab &slab = *block.slot.slab;
    if (slab.state(block.slot.index) != SlotState::live || slab.lane != &lane ||
        caller.cache == nullptr) {
        return park(caller, block);
    }
    caches_.make_room_and_put(*caller.thread, *caller.cache, block.slot);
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
