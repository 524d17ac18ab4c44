// Each op first tries the thread's cache, in a few instructions that need no stack. Next come the
// cases that take a word with the provider or the heap's lock, and last the slow paths.
#include "pools/common/try.hpp"
#include "pools/heap/heap.hpp"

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

bool is_of_lane(Slot slot, const LaneCache &cache) {
    return slot.slab->lane.load(std::memory_order_relaxed) == cache.lane;
}

// These two are for a thread that has entered its cache, and leave it.

bool take_and_leave(ThreadCache &thread, LaneCache *cache, size_t rounded, void *&block) {
    const bool is_done =
        cache != nullptr && thread.take(cache->bins[class_of_rounded(rounded)], block);
    thread.leave();
    return is_done;
}

bool put_and_leave(ThreadCache &thread, LaneCache *cache, Slot slot, void *ptr) {
    const bool is_done = cache != nullptr && slot.slab != nullptr && is_of_lane(slot, *cache) &&
                         thread.put(cache->bins[slot.slab->size_class], ptr, slot);
    thread.leave();
    return is_done;
}

LaneCache *trusted_cache(const ThreadCache &thread, const void *stream) {
    return thread.latest->trusted_stream == stream ? thread.latest : nullptr;
}

// The thread's cache for the call, if it has one that needs nothing else done first.
LaneCache *ready_cache(ThreadCache &thread, bool has_stream, uint64_t key) {
    if (!has_stream) return &thread.host;
    LaneCache *cache = thread.find(key);
    return cache == nullptr || cache->has_reused_id ? nullptr : cache;
}

}  // namespace

[[gnu::flatten]] cistern_status Heap::alloc(void *thread, size_t size, size_t alignment,
                                            void **ptr) {
    auto *own = static_cast<ThreadCache *>(thread);
    const size_t rounded = kit::align_up(size, alignment);
    if (rounded > environment_.cell_bytes()) [[unlikely]]
        return alloc_kept(own, size, alignment, ptr);
    if (own != nullptr && own->enter_quickly() && take_and_leave(*own, &own->host, rounded, *ptr))
        [[likely]]
        return CISTERN_OK;
    return alloc_plain(thread, size, alignment, ptr);
}

[[gnu::flatten]] cistern_status Heap::free(void *thread, const cistern_range *range, void *ptr) {
    auto *own = static_cast<ThreadCache *>(thread);
    if (own == nullptr || !own->enter_quickly()) [[unlikely]]
        return free_plain(thread, range, ptr);
    const Slot slot = plain_slot(range, ptr);
    if (slot.slab == nullptr) [[unlikely]]
        return keep_and_leave(*own, range, ptr);
    return put_and_leave(*own, &own->host, slot, ptr) ? CISTERN_OK : free_plain(thread, range, ptr);
}

[[gnu::noinline, gnu::flatten]] cistern_status Heap::alloc_kept(ThreadCache *thread, size_t size,
                                                                size_t alignment, void **ptr) {
    if (size <= largest_kept_bytes && alignment <= unit_bytes && thread != nullptr &&
        thread->enter_quickly()) {
        const bool is_done = thread->take_kept(kit::align_up(size, unit_bytes), *ptr);
        thread->leave();
        if (is_done) return CISTERN_OK;
    }
    return alloc_plain(thread, size, alignment, ptr);
}

[[gnu::noinline, gnu::flatten]] cistern_status Heap::keep_and_leave(ThreadCache &thread,
                                                                    const cistern_range *range,
                                                                    void *ptr) {
    const Range &own = *static_cast<const Range *>(range->cookie);
    const auto address = reinterpret_cast<uintptr_t>(ptr);
    BlockIndex::Entry entry{};
    Span *span = own.contains(address) ? own.index.span_at(address, entry) : nullptr;
    const bool is_done = span != nullptr && !span->needs_parking &&
                         span->lane == thread.host.lane && thread.keep(span, entry);
    thread.leave();
    return is_done ? CISTERN_OK : free_plain(&thread, range, ptr);
}

[[gnu::flatten]] cistern_status Heap::alloc_async(void *thread, size_t size, size_t alignment,
                                                  void *stream, void **ptr) {
    auto *own = static_cast<ThreadCache *>(thread);
    const size_t rounded = kit::align_up(size, alignment);
    if (rounded <= environment_.cell_bytes() && own != nullptr && !captures_.has_brackets() &&
        own->enter_quickly() && take_and_leave(*own, trusted_cache(*own, stream), rounded, *ptr))
        [[likely]]
        return CISTERN_OK;
    return alloc_ordered(thread, size, alignment, stream, ptr);
}

[[gnu::flatten]] cistern_status Heap::free_async(void *thread, const cistern_range *range,
                                                 void *ptr, void *stream) {
    auto *own = static_cast<ThreadCache *>(thread);
    if (own != nullptr && !captures_.has_brackets() && own->enter_quickly() &&
        put_and_leave(*own, trusted_cache(*own, stream), plain_slot(range, ptr), ptr)) [[likely]]
        return CISTERN_OK;
    return free_ordered(thread, range, ptr, stream);
}

// A small block in the cache of any of the thread's streams, or a span in the stream's own bins.
inline cistern_status Heap::alloc_for(Caller caller, size_t size, size_t alignment, void **ptr) {
    ThreadCache *thread = caller.thread;
    const size_t rounded = kit::align_up(size, alignment);
    if (thread == nullptr) [[unlikely]] {
        // It has no cache.
    } else if (rounded <= environment_.cell_bytes()) {
        if (thread->enter() &&
            take_and_leave(*thread, ready_cache(*thread, caller.has_stream, caller.key), rounded,
                           *ptr))
            return CISTERN_OK;
    } else if (alignment <= unit_bytes && size <= environment_.largest_block_bytes) [[likely]] {
        const size_t span_bytes = kit::align_up(size, unit_bytes);
        const std::lock_guard lock{lock_};
        if (!caller.has_stream) caches_.evict_for(*thread, span_bytes);
        const LaneCache *cache = ready_cache(*thread, caller.has_stream, caller.key);
        Span *fit = cache == nullptr ? nullptr : cache->lane->bins.find(span_bytes);
        if (fit != nullptr && spans_.prepare() == CISTERN_OK) [[likely]] {
            *ptr = large_.hand_out(spans_.carve_front(fit, span_bytes));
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
    } else if (const Slot slot = plain_slot(range, ptr); slot.slab != nullptr) {
        LaneCache *cache = ready_cache(*thread, caller.has_stream, caller.key);
        const bool may_put = cache != nullptr && is_of_lane(slot, *cache);
        const cistern_status status = may_put ? record_if_eager(*cache) : CISTERN_OK;
        const bool is_done =
            status != CISTERN_OK ||
            (may_put && thread->put(cache->bins[slot.slab->size_class], ptr, slot));
        thread->leave();
        if (is_done) return status;
    } else {
        thread->leave();
        const std::lock_guard lock{lock_};
        Span *span = block_at(range, ptr).span;
        const LaneCache *cache = ready_cache(*thread, caller.has_stream, caller.key);
        if (span != nullptr && cache != nullptr && belongs_in(*span, *cache->lane)) [[likely]] {
            CISTERN_TRY(record_if_eager(*cache));
            large_.take_back(span, *cache->lane);
            check_idle_limit(thread);
            return CISTERN_OK;
        }
    }
    return free_slowly({thread, caller.has_stream, caller.stream, caller.key}, range, ptr);
}

[[gnu::noinline, gnu::flatten]] cistern_status Heap::alloc_plain(void *thread, size_t size,
                                                                 size_t alignment, void **ptr) {
    return alloc_for({static_cast<ThreadCache *>(thread)}, size, alignment, ptr);
}

[[gnu::noinline, gnu::flatten]] cistern_status Heap::free_plain(void *thread,
                                                                const cistern_range *range,
                                                                void *ptr) {
    return free_for({static_cast<ThreadCache *>(thread)}, range, ptr);
}

[[gnu::noinline, gnu::flatten]] cistern_status Heap::alloc_ordered(void *thread, size_t size,
                                                                   size_t alignment, void *stream,
                                                                   void **ptr) {
    Caller caller{static_cast<ThreadCache *>(thread), true, stream};
    CISTERN_TRY(identify(caller));
    return alloc_for(caller, size, alignment, ptr);
}

[[gnu::noinline, gnu::flatten]] cistern_status Heap::free_ordered(void *thread,
                                                                  const cistern_range *range,
                                                                  void *ptr, void *stream) {
    Caller caller{static_cast<ThreadCache *>(thread), true, stream};
    CISTERN_TRY(identify(caller));
    return free_for(caller, range, ptr);
}

}  // namespace cistern::heap
