// The allocations that also fill or copy.
#include <cistern/transfer.h>

#include "src/core/alloc/alloc.hpp"

using namespace cistern::core;

namespace {

// Frees a block that the caller never saw, and keeps the message of the failure that led here.
cistern_status abandon(void *block, cistern_status status) {
    const KeptMessage kept;
    cistern_free(block);
    return status;
}

// A block is kept unless that would waste most of it.
bool still_suits(const cistern_block_info &block, const cistern_pool *pool, size_t size,
                 size_t alignment) {
    return block.pool == pool &&
           (pool->settings.has_exact_sizes ? size == block.size : size <= block.size) &&
           std::max(size, pool->least_alignment) > block.size / 2 &&
           (alignment == 0 || reinterpret_cast<uintptr_t>(block.base) % alignment == 0);
}

// A migration or a load gives a block the alignment that its pool knows of.
bool keeps_alignment(const cistern_pool &pool, void *block, size_t alignment) {
    return alignment <= pool.least_alignment || !is_present(pool.walk) ||
           pool.walk.keep_alignment(pool.state, &find_range(block)->range, block, alignment) != 0;
}

}  // namespace

cistern_status cistern_alloc_zeroed(cistern_pool *pool, size_t size, size_t alignment, void **ptr) {
    cistern_status status = cistern_alloc(pool, size, alignment, ptr);
    if (status != CISTERN_OK || size == 0) return status;
    cistern_block_info block{};
    locate(*ptr, block);
    const char zero = 0;
    status = cistern_fill(*ptr, &zero, 1, std::max(size, block.size));
    return status == CISTERN_OK ? status : abandon(std::exchange(*ptr, nullptr), status);
}

cistern_status cistern_realloc(cistern_pool *pool, size_t size, size_t alignment, void **ptr) {
    if (ptr == nullptr) return fail_null(__func__, "ptr");
    void *fresh = nullptr;
    CISTERN_TRY(check_request(pool, size, alignment, &fresh, __func__));
    CISTERN_TRY(check_memory(*pool));
    cistern_block_info old{};
    if (*ptr != nullptr && (locate(*ptr, old) != Ownership::live || old.base != *ptr)) {
        return refuse_pointer(*ptr, __func__);
    }
    if (size != 0 && still_suits(old, pool, size, alignment) &&
        keeps_alignment(*pool, *ptr, alignment))
        return CISTERN_OK;

    cistern_status status = cistern_alloc(pool, size, alignment, &fresh);
    if (status != CISTERN_OK) {
        // Shrinking never fails for want of room.
        const bool fits = size <= old.size && still_suits(old, pool, old.size, alignment);
        if (status != CISTERN_OUT_OF_MEMORY || !fits) return status;
        keeps_alignment(*pool, *ptr, alignment);
        return CISTERN_OK;
    }
    status = cistern_copy(fresh, *ptr, std::min(size, old.size));
    if (status == CISTERN_OK && fresh != nullptr && old.pool != nullptr)
        status = old.pool->extensions.ask(&Extension::pass_on, old, fresh);
    if (status == CISTERN_OK) status = cistern_free(*ptr);
    if (status != CISTERN_OK) return abandon(fresh, status);
    *ptr = fresh;
    return CISTERN_OK;
}
