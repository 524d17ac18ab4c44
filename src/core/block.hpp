// The steps that the plain and the stream-ordered calls on blocks share.
#pragma once

#include <cistern/block.h>

#include "src/core/address_map.hpp"
#include "src/core/pool.hpp"
#include "src/core/pressure.hpp"
#include "src/core/resets.hpp"

namespace cistern::core {

// Keeps a pool's sums of a size, an alignment and its own rounding from wrapping.
inline constexpr size_t largest_request_bytes = SIZE_MAX / 4;

inline bool is_power_of_two_or_zero(size_t value) {
    return (value & (value - 1)) == 0;
}

// The thread's state in the pool, if the request can go straight there. If not, it is null, and
// check_request has the answer.
inline void *thread_if_usual(const cistern_pool *pool, size_t size, size_t alignment, void **ptr) {
    const bool is_valid = pool != nullptr && ptr != nullptr &&
                          ((size - 1) | alignment) < largest_request_bytes &&
                          is_power_of_two_or_zero(alignment);
    return is_valid ? usual_thread_in(*pool) : nullptr;
}

// The thread's state for the calls of pools/heap/fast_path.hpp, or null. Size 0 makes last too
// large.
inline void *thread_for_cache(const cistern_pool *pool, size_t size, size_t alignment, void **ptr,
                              size_t &last) {
    if (pool == nullptr || ptr == nullptr) [[unlikely]]
        return nullptr;
    last = (size - 1) | (pool->least_alignment - 1);
    if (alignment != 0) [[unlikely]] {
        if (!is_power_of_two_or_zero(alignment)) return nullptr;
        last |= alignment - 1;
    }
    return thread_in_heap(pool->alloc_slot);
}

// alloc() is the pool's own, for a request that it may see.
template <typename Alloc>
inline cistern_status alloc_through(cistern_pool &pool, size_t size, size_t alignment, Order order,
                                    void **ptr, Alloc alloc) {
    *ptr = nullptr;
    alignment = std::max(alignment, pool.least_alignment);
    cistern_status status = check_memory(pool);
    if (status == CISTERN_OK) status = alloc(alignment);
    if (status == CISTERN_OK) [[likely]]
        return status;
    if (status == CISTERN_UNAVAILABLE) notice_reset(pool);
    return status == CISTERN_OUT_OF_MEMORY ? alloc_under_pressure(pool, size, alignment, order, ptr)
                                           : status;
}

// Sets *ptr to null. CISTERN_OK for a request that the pool may see, and for size 0.
cistern_status check_request(const cistern_pool *pool, size_t size, size_t alignment, void **ptr,
                             const char *function);

enum class Place : uint8_t { foreign, idle, live, imported };

Place locate_guest(const MappedRange &found, const void *ptr, cistern_block_info &info);

inline void describe_block(const MappedRange &found, void *base, size_t size,
                           cistern_block_info &info) {
    info.base = base;
    info.size = size;
    info.pool = found.owner;
    info.kind = found.kind;
    info.device = found.kind > CISTERN_MEMORY_PINNED
                      ? found.owner->device.load(std::memory_order_relaxed)
                      : -1;
}

// Fills info if the address is in a live block, or an imported one.
inline Place locate(const void *ptr, cistern_block_info &info) {
    const QueryScope scope;
    const MappedRange *found = find_range(ptr);
    if (found == nullptr) return Place::foreign;
    cistern_pool &pool = *found->owner;
    void *base = nullptr;
    size_t size = 0;
    const PoolMode mode = pool.mode.load(std::memory_order_acquire);
    if (mode == PoolMode::guests) [[unlikely]]
        return locate_guest(*found, ptr, info);
    if (mode == PoolMode::closed ||
        pool.ops.query(pool.state, &found->range, ptr, &base, &size) != CISTERN_OK) {
        return Place::idle;
    }
    describe_block(*found, base, size, info);
    return Place::live;
}

// The pool's range around ptr, which must be in one that stays meanwhile.
inline const cistern_range *find_own_range(const cistern_pool *owner, const void *ptr) {
    const MappedRange *found = find_range(ptr);
    while (found != nullptr && found->owner != owner) found = found->outer;
    return found == nullptr ? nullptr : &found->range;
}

// cistern_free, for a caller that the pool's gate has admitted or that has it.
cistern_status free_past_gate(cistern_pool &pool, void *ptr);

// The live block around ptr, in a pool that this process can use. Throws Error.
cistern_block_info own_block_around(const void *ptr, const char *function);

// The same, and its pool is neither suspended nor in an operation.
cistern_block_info mapped_block_around(const void *ptr, const char *function);

// CISTERN_UNKNOWN_POINTER, with a message that says what ptr is instead of a block's start.
[[gnu::cold]] cistern_status refuse_pointer(const void *ptr, const char *function);

}  // namespace cistern::core
