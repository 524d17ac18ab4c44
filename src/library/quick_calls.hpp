// From a pool or an address to the thread's cache in a heap, for the entry points and for the
// malloc replacement, whose own call they would otherwise double.
#pragma once

#include "pools/heap/fast_path.hpp"
#include "src/core/alloc/alloc.hpp"

namespace cistern::quick {

// The thread's cache, or null. slot is one of the pool's: see PoolHead.
inline void *cache_at(const std::atomic<uint32_t> &slot) {
    core::ThreadState *thread = nullptr;
    return core::find_in_table(thread) ? thread->slots[slot.load(std::memory_order_relaxed)]
                                       : nullptr;
}

// Size 0 makes it too large for any cache.
inline size_t last_byte_of(const cistern_pool &pool, size_t size) {
    return (size - 1) | (pool.least_alignment - 1);
}

// These call nothing. They return false, having changed nothing, if the entry point is needed.

inline bool try_alloc_small(const cistern_pool &pool, size_t size, void *&block) {
    void *cache = cache_at(pool.alloc_slot);
    return cache != nullptr && heap::try_alloc_small(cache, last_byte_of(pool, size), block);
}

inline bool try_free_small(void *ptr) {
    const core::MappedRange *nearest = core::nearest_range(ptr);
    void *cache = nearest == nullptr ? nullptr : cache_at(nearest->owner->free_slot);
    return cache != nullptr && heap::try_free_small(cache, nearest->range.cookie, ptr);
}

}  // namespace cistern::quick
