// The calls that programs make most. Each tries the thread's cache in a heap, and then the core.
#include <cistern/stream.h>

#include "src/core/base/abi.hpp"
#include "src/library/quick_calls.hpp"

using namespace cistern;
using namespace cistern::core;

namespace {

using quick::cache_at;

inline void *cache_for(const cistern_pool *pool, size_t size, size_t alignment, void **ptr,
                       size_t &last_byte) {
    if (pool == nullptr || ptr == nullptr) [[unlikely]]
        return nullptr;
    last_byte = quick::last_byte_of(*pool, size);
    if (alignment != 0) [[unlikely]] {
        if (!is_power_of_two_or_zero(alignment)) return nullptr;
        last_byte |= alignment - 1;
    }
    return cache_at(pool->alloc_slot);
}

// These are out of line, so that a small block's call saves no register for them.

[[gnu::noinline, gnu::flatten]] cistern_status alloc_large(cistern_pool *pool, size_t size,
                                                           size_t alignment, void **ptr,
                                                           void *cache) {
    if (heap::try_alloc_large(cache, size, alignment, *ptr)) return CISTERN_OK;
    return alloc<Call::plain>(pool, size, alignment, ptr);
}

[[gnu::noinline, gnu::flatten]] cistern_status free_large(void *ptr, const MappedRange &nearest,
                                                          void *cache) {
    if (heap::try_free_large(cache, nearest.range.cookie, ptr)) return CISTERN_OK;
    return core::free<Call::plain>(ptr, &nearest);
}

// Where a heap announces its frees, most of its blocks still have nothing attached.
[[gnu::noinline, gnu::flatten]] cistern_status free_unless_attached(void *ptr,
                                                                    const MappedRange *nearest) {
    void *cache = nearest == nullptr ? nullptr : cache_at(nearest->owner->cache_slot);
    if (cache == nullptr || nearest->owner->extensions.may_be_attached_to(ptr))
        return core::free<Call::plain>(ptr, nearest);
    return heap::try_free_small(cache, nearest->range.cookie, ptr)
               ? CISTERN_OK
               : free_large(ptr, *nearest, cache);
}

[[gnu::noinline, gnu::flatten]] cistern_status query_by_ops(const void *ptr,
                                                            cistern_block_info *info) {
    if (info == nullptr) return fail_null("cistern_query", "info");
    cistern_block_info block{};
    if (locate(ptr, block) >= Ownership::live) return write_struct(info, block, "cistern_query");
    return fail_with(CISTERN_UNKNOWN_POINTER, "cistern_query: the address is in no live block");
}

inline bool query_small_in_heap(ThreadState &thread, const void *ptr, cistern_block_info &info) {
    const uint64_t entered = enter_query(thread);
    const MappedRange *nearest = nearest_range(ptr);
    uintptr_t base = 0;
    size_t size = 0;
    const bool found = nearest != nullptr &&
                       nearest->owner->cache_slot.load(std::memory_order_acquire) != 0 &&
                       heap::query_small(nearest->range.cookie, ptr, base, size);
    if (found) describe_block(*nearest, reinterpret_cast<void *>(base), size, info);
    leave_query(thread, entered);
    return found;
}

}  // namespace

[[gnu::flatten, gnu::noinline]] cistern_status cistern_alloc(cistern_pool *pool, size_t size,
                                                             size_t alignment, void **ptr) {
    size_t last_byte = 0;
    void *cache = cache_for(pool, size, alignment, ptr, last_byte);
    if (cache == nullptr) [[unlikely]]
        return alloc<Call::plain>(pool, size, alignment, ptr);
    if (heap::try_alloc_small(cache, last_byte, *ptr)) [[likely]]
        return CISTERN_OK;
    return alloc_large(pool, size, alignment, ptr, cache);
}

[[gnu::flatten, gnu::noinline]] cistern_status cistern_free(void *ptr) {
    const MappedRange *nearest = nearest_range(ptr);
    void *cache = nearest == nullptr ? nullptr : cache_at(nearest->owner->free_slot);
    if (cache == nullptr) [[unlikely]]
        return free_unless_attached(ptr, nearest);
    if (heap::try_free_small(cache, nearest->range.cookie, ptr)) [[likely]]
        return CISTERN_OK;
    return free_large(ptr, *nearest, cache);
}

// A heap has no stream order only where its provider has no streams, and then a stream means
// nothing.

[[gnu::flatten]] cistern_status cistern_alloc_async(cistern_pool *pool, size_t size,
                                                    size_t alignment, void *stream, void **ptr) {
    size_t last_byte = 0;
    if (void *cache = cache_for(pool, size, alignment, ptr, last_byte)) [[likely]] {
        if (heap::try_alloc_on(cache, last_byte, stream, *ptr)) return CISTERN_OK;
        if (!is_present(pool->streams)) return cistern_alloc(pool, size, alignment, ptr);
    }
    return alloc<Call::on_stream>(pool, size, alignment, ptr, stream);
}

[[gnu::flatten]] cistern_status cistern_free_async(void *ptr, void *stream) {
    const MappedRange *nearest = nearest_range(ptr);
    void *cache = nearest == nullptr ? nullptr : cache_at(nearest->owner->free_slot);
    if (cache != nullptr && heap::try_free_on(cache, nearest->range.cookie, ptr, stream))
        return CISTERN_OK;
    if (nearest != nullptr && !is_present(nearest->owner->streams) &&
        nearest->owner->cache_slot != 0 && nearest->contains(ptr) &&
        !nearest->owner->extensions.may_be_attached_to(ptr))
        return free_unless_attached(ptr, nearest);
    return core::free<Call::on_stream>(ptr, nearest, stream);
}

[[gnu::flatten]] cistern_status cistern_query(const void *ptr, cistern_block_info *info) {
    ThreadState *thread = nullptr;
    if (info != nullptr && info->struct_size == sizeof *info && find_in_table(thread) &&
        query_small_in_heap(*thread, ptr, *info))
        return CISTERN_OK;
    return query_by_ops(ptr, info);
}
