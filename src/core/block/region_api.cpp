#include <cistern/region.h>

#include "src/core/base/abi.hpp"
#include "src/core/block/lookup.hpp"

namespace cistern::core {
namespace {

Run run_around(const cistern_block_info &block) {
    return block.pool->mappings.regions.run_under(reinterpret_cast<uintptr_t>(block.base),
                                                  block.size);
}

// The pools that have a range there, innermost first: the block may be gone by now, and another
// pool may draw on its memory. A pool is open for as long as it has a pin.
cistern_pool *owner_of(const void *ptr, size_t depth) {
    const QueryScope scope;
    const MappedRange *found = find_range(ptr);
    for (; found != nullptr && depth != 0; --depth)
        found = __atomic_load_n(&found->outer, __ATOMIC_ACQUIRE);
    return found == nullptr ? nullptr : found->owner;
}

}  // namespace
}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_region_query(const void *ptr, cistern_region_info *info) {
    if (info == nullptr) return fail_null(__func__, "info");
    const char *function = __func__;
    return guarded([&] {
        const cistern_block_info block = mapped_block_around(ptr, function);
        check(
            write_struct(info, block.pool->mappings.regions.describe(run_around(block)), function));
    });
}

cistern_status cistern_region_walk(cistern_pool *pool, const void *ptr, size_t size,
                                   void (*visit)(const cistern_region_info *, void *),
                                   void *user_data) {
    CISTERN_TRY(check_usable(pool, __func__));
    if (visit == nullptr) return fail_null(__func__, "visit");
    return guarded([&] {
        const Regions &regions = pool->mappings.regions;
        for (const Region &region : regions.all(reinterpret_cast<uintptr_t>(ptr), size)) {
            const cistern_region_info info = regions.describe(region);
            if (!region.is_aside) visit(&info, user_data);
        }
    });
}

cistern_status cistern_region_add_callback(cistern_region_callback callback, void *user_data) {
    return RegionCallbacks::add(callback, user_data, __func__);
}

void cistern_region_remove_callback(cistern_region_callback callback, void *user_data) {
    RegionCallbacks::remove(callback, user_data);
}

cistern_status cistern_region_pin(const void *ptr, size_t size) {
    if (size == 0) return CISTERN_OK;
    const char *function = __func__;
    return guarded([&] {
        const cistern_block_info block = mapped_block_around(ptr, function);
        const auto address = reinterpret_cast<uintptr_t>(ptr);
        const size_t room = reinterpret_cast<uintptr_t>(block.base) + block.size - address;
        if (size > room) {
            check(fail(CISTERN_INVALID_ARGUMENT,
                       "%s: %zu bytes at %p run %zu past the end of the block", function, size, ptr,
                       size - room));
        }
        block.pool->mappings.regions.pin(address, size);
        // An operation that has begun meanwhile may not have seen the pin.
        if (const cistern_status status = block.pool->access.admit_alloc(function);
            status != CISTERN_OK) {
            block.pool->mappings.regions.unpin(address, size);
            raise(status);
        }
    });
}

cistern_status cistern_region_unpin(const void *ptr, size_t size) {
    if (size == 0) return CISTERN_OK;
    const char *cause = "they are in no pool's memory";
    for (size_t depth = 0; cistern_pool *pool = owner_of(ptr, depth); ++depth) {
        const cistern_status status =
            guarded([&] { pool->mappings.regions.unpin(reinterpret_cast<uintptr_t>(ptr), size); });
        if (status == CISTERN_OK) return status;
        cause = cistern_last_error();
    }
    return fail(CISTERN_INVALID_ARGUMENT,
                "%s: the %zu bytes at %p are not all pinned: %s; pass the range that was", __func__,
                size, ptr, cause);
}

cistern_status cistern_region_export_dma_buf(const void *ptr, int *descriptor, size_t *offset) {
    if (descriptor == nullptr) return fail_null(__func__, "descriptor");
    *descriptor = -1;
    if (offset == nullptr) return fail_null(__func__, "offset");
    const char *function = __func__;
    return guarded([&] {
        const cistern_block_info block = mapped_block_around(ptr, function);
        cistern_provider &provider = *block.pool->provider;
        check(cistern_provider_supports(&provider, CISTERN_FEATURE_DMA_BUF));
        if (block.kind != provider.info.kind) {
            check(fail(CISTERN_UNSUPPORTED,
                       "%s: %p is in the pool's fallback, which has no dma-buf", function, ptr));
        }
        const Run run = run_around(block);
        cistern_ticket ticket = blank_ticket(run.size);
        check(provider.dma_buf.export_range(provider.dma_buf.state,
                                            reinterpret_cast<void *>(run.base), run.size, &ticket));
        *descriptor = ticket.descriptor;
        *offset = ticket.offset + (reinterpret_cast<uintptr_t>(ptr) - run.base);
    });
}
