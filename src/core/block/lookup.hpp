// From an address to its block.
#pragma once

#include <cistern/block.h>

#include "src/core/block/imported.hpp"

namespace cistern::core {

enum class Ownership : uint8_t { foreign, idle, live, imported };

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
inline Ownership locate(const void *ptr, cistern_block_info &info) {
    const QueryScope scope;
    const MappedRange *found = find_range(ptr);
    if (found == nullptr) return Ownership::foreign;
    cistern_pool &pool = *found->owner;
    void *base = nullptr;
    size_t size = 0;
    const PoolMode mode = pool.mode.load(std::memory_order_acquire);
    if (mode == PoolMode::imported) [[unlikely]]
        return describe_import(*found, ptr, info) ? Ownership::imported : Ownership::idle;
    if (mode == PoolMode::closed ||
        pool.ops.query(pool.state, &found->range, ptr, &base, &size) != CISTERN_OK) {
        return Ownership::idle;
    }
    describe_block(*found, base, size, info);
    return Ownership::live;
}

// The pool's range around ptr, which must be in one that stays meanwhile.
inline const cistern_range *find_own_range(const cistern_pool *owner, const void *ptr) {
    const MappedRange *found = find_range(ptr);
    while (found != nullptr && found->owner != owner) found = found->outer;
    return found == nullptr ? nullptr : &found->range;
}

// The live block around ptr, in a pool that this process can use. Throws Error.
cistern_block_info own_block_around(const void *ptr, const char *function);

// The same, and its pool is neither suspended nor in an operation.
cistern_block_info mapped_block_around(const void *ptr, const char *function);

// CISTERN_UNKNOWN_POINTER, with a message that says what ptr is instead of a block's start.
[[gnu::cold]] cistern_status refuse_pointer(const void *ptr, const char *function);

}  // namespace cistern::core
