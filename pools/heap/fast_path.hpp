// The calls that a thread's cache serves alone, with no lock and no word with the provider.
//
// They are so short that a call through the ops table would double their cost, so the entry points
// try them first, inline. Each returns false, having changed nothing, when the pool's op is needed.
// `thread` is what Heap::attach made, and `cookie` is that of any of the same heap's ranges.
#pragma once

#include "pools/heap/blocks/thread_cache.hpp"
#include "pools/heap/space/range.hpp"

namespace cistern::heap {

// The slot that starts at ptr, if it is live and needs nothing but a cache. The caller has entered
// its own, which keeps the range's tables from being freed.
inline Slot plain_slot(const void *cookie, const void *ptr) {
    const Range &range = *static_cast<const Range *>(cookie);
    const auto address = reinterpret_cast<uintptr_t>(ptr);
    const Slot slot = range.contains(address) ? range.index.slot_at(address) : Slot{};
    return slot.slab != nullptr && slot.slab->state(slot.index) == SlotState::live ? slot : Slot{};
}

// The live small block around ptr. The caller is in a query's scope.
inline bool query_small(const void *cookie, const void *ptr, uintptr_t &base, size_t &size) {
    const Range &range = *static_cast<const Range *>(cookie);
    const auto address = reinterpret_cast<uintptr_t>(ptr);
    return range.contains(address) && range.index.query_slot(address, base, size);
}

// last_byte is the offset of the block's last byte, once its size is rounded to its alignment.
inline bool try_alloc_small(void *thread, size_t last_byte, void *&block) {
    auto &own = *static_cast<ThreadCache *>(thread);
    if (last_byte >= own.cell_bytes || !own.enter_quickly()) return false;
    const bool is_done = own.take(own.host.bins[class_of_last_byte(last_byte)], block);
    own.leave();
    return is_done;
}

inline bool try_free_small(void *thread, const void *cookie, void *ptr) {
    auto &own = *static_cast<ThreadCache *>(thread);
    if (!own.enter_quickly()) return false;
    const bool is_done = own.put(own.host, ptr, plain_slot(cookie, ptr));
    own.leave();
    return is_done;
}

inline bool try_alloc_large(void *thread, size_t size, size_t alignment, void *&block) {
    auto &own = *static_cast<ThreadCache *>(thread);
    if (size - 1 >= largest_cached_block_bytes || alignment > unit_bytes || !own.enter_quickly())
        return false;
    const bool is_done = own.take_large(kit::align_up(size, unit_bytes), block);
    own.leave();
    return is_done;
}

inline bool try_free_large(void *thread, const void *cookie, void *ptr) {
    auto &own = *static_cast<ThreadCache *>(thread);
    if (!own.enter_quickly()) return false;
    const Range &range = *static_cast<const Range *>(cookie);
    const auto address = reinterpret_cast<uintptr_t>(ptr);
    BlockIndex::Entry entry{};
    Span *span = range.contains(address) ? range.index.span_at(address, entry) : nullptr;
    const bool is_done = span != nullptr && !span->needs_slow_free && span->lane == own.host.lane &&
                         own.put_large(span, entry);
    own.leave();
    return is_done;
}

inline bool enter_for_stream(ThreadCache &own) {
    if (own.open_brackets.load(std::memory_order_relaxed) != 0) [[unlikely]]
        return false;
    return own.enter_quickly();
}

// These two serve a trusted stream that the thread has used lately.

inline bool try_alloc_on(void *thread, size_t last_byte, void *stream, void *&block) {
    auto &own = *static_cast<ThreadCache *>(thread);
    if (last_byte >= own.cell_bytes || !enter_for_stream(own)) return false;

    LaneCache &cache = *own.recent_for(stream);
    const bool is_done = cache.trusted_stream == stream &&
                         own.take(cache.bins[class_of_last_byte(last_byte)], block);
    own.leave();
    return is_done;
}

inline bool try_free_on(void *thread, const void *cookie, void *ptr, void *stream) {
    auto &own = *static_cast<ThreadCache *>(thread);
    if (!enter_for_stream(own)) return false;

    LaneCache &cache = *own.recent_for(stream);
    const bool is_done =
        cache.trusted_stream == stream && own.put(cache, ptr, plain_slot(cookie, ptr));
    own.leave();
    return is_done;
}

}  // namespace cistern::heap
