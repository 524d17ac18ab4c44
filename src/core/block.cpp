#include "src/core/block.hpp"

#include <cistern/transfer.h>

#include <utility>

#include "pools/heap/fast_path.hpp"
#include "src/core/abi.hpp"

namespace cistern::core {
namespace {

inline cistern_status alloc_in(cistern_pool &pool, void *thread, size_t size, size_t alignment,
                               void **ptr) {
    return alloc_through(pool, size, alignment, std::nullopt, ptr, [&](size_t raised) {
        return pool.ops.alloc(pool.state, thread, size, raised, ptr);
    });
}

cistern_status free_after_gate(cistern_pool &pool, void *ptr) {
    const cistern_status status = pool.gate.admit_free_of(ptr, "cistern_free");
    return status == CISTERN_OK ? free_past_gate(pool, ptr) : status;
}

[[gnu::noinline, gnu::cold]] cistern_status after_failed_free(cistern_pool &pool, void *ptr,
                                                              cistern_status status) {
    if (status == CISTERN_UNKNOWN_POINTER) return refuse_pointer(ptr, "cistern_free");
    return Gate::was_turned_back(status) ? free_after_gate(pool, ptr) : status;
}

[[gnu::noinline]] cistern_status free_in(const MappedRange &found, void *thread, void *ptr) {
    cistern_pool &pool = *found.owner;
    const cistern_status status = announced_free(
        pool, ptr, [&] { return pool.ops.free(pool.state, thread, &found.range, ptr); });
    return status == CISTERN_OK ? status : after_failed_free(pool, ptr, status);
}

[[gnu::noinline]] cistern_status alloc_unusual(cistern_pool *pool, size_t size, size_t alignment,
                                               void **ptr) {
    const cistern_status status = check_request(pool, size, alignment, ptr, "cistern_alloc");
    return status != CISTERN_OK || size == 0
               ? status
               : alloc_in(*pool, thread_in(*pool), size, alignment, ptr);
}

[[gnu::noinline]] cistern_status free_unusual(void *ptr) {
    if (ptr == nullptr) return CISTERN_OK;
    if (const MappedRange *found = find_range(ptr);
        found != nullptr && found->owner->mode == PoolMode::open)
        return free_in(*found, thread_in(*found->owner), ptr);
    cistern_block_info block{};
    if (locate(ptr, block) != Place::live || block.base != ptr)
        return refuse_pointer(ptr, "cistern_free");
    cistern_pool &pool = *block.pool;
    return pool.mode == PoolMode::inherited ? CISTERN_OK : free_after_gate(pool, ptr);
}

[[gnu::noinline]] cistern_status alloc_by_ops(cistern_pool *pool, size_t size, size_t alignment,
                                              void **ptr) {
    void *thread = thread_if_usual(pool, size, alignment, ptr);
    if (thread == nullptr) [[unlikely]]
        return alloc_unusual(pool, size, alignment, ptr);
    return alloc_in(*pool, thread, size, alignment, ptr);
}

[[gnu::noinline, gnu::flatten]] cistern_status free_by_ops(void *ptr, const MappedRange *nearest) {
    void *thread =
        nearest == nullptr || !nearest->contains(ptr) ? nullptr : usual_thread_in(*nearest->owner);
    if (thread == nullptr) [[unlikely]]
        return free_unusual(ptr);
    cistern_pool &pool = *nearest->owner;
    if (pool.companions.may_be_attached_to(ptr)) [[unlikely]]
        return free_in(*nearest, thread, ptr);
    // A heap whose frees must be looked at first has not had its caches tried.
    if (pool.heap_slot.load(std::memory_order_relaxed) !=
            pool.free_slot.load(std::memory_order_relaxed) &&
        (heap::try_free_small(thread, nearest->range.cookie, ptr) ||
         heap::try_free_large(thread, nearest->range.cookie, ptr)))
        return CISTERN_OK;
    const cistern_status status = pool.ops.free(pool.state, thread, &nearest->range, ptr);
    return status == CISTERN_OK ? status : after_failed_free(pool, ptr, status);
}

[[gnu::noinline, gnu::flatten]] cistern_status alloc_in_heap(cistern_pool *pool, size_t size,
                                                             size_t alignment, void **ptr,
                                                             void *thread) {
    return heap::try_alloc_large(thread, size, alignment, *ptr)
               ? CISTERN_OK
               : alloc_by_ops(pool, size, alignment, ptr);
}

[[gnu::noinline, gnu::flatten]] cistern_status free_in_heap(void *ptr, const MappedRange &nearest,
                                                            void *thread) {
    return heap::try_free_large(thread, nearest.range.cookie, ptr) ? CISTERN_OK
                                                                   : free_by_ops(ptr, &nearest);
}

[[gnu::noinline, gnu::flatten]] cistern_status query_by_ops(const void *ptr,
                                                            cistern_block_info *info) {
    if (info == nullptr) return fail_null("cistern_query", "info");
    cistern_block_info block{};
    if (locate(ptr, block) >= Place::live) return write_struct(info, block, "cistern_query");
    return fail_with(CISTERN_UNKNOWN_POINTER, "cistern_query: the address is in no live block");
}

inline bool query_small_in_heap(ThreadState &thread, const void *ptr, cistern_block_info &info) {
    const uint64_t entered = enter_query(thread);
    const MappedRange *nearest = nearest_range(ptr);
    uintptr_t base = 0;
    size_t size = 0;
    const bool found = nearest != nullptr &&
                       nearest->owner->heap_slot.load(std::memory_order_acquire) != 0 &&
                       heap::query_small(nearest->range.cookie, ptr, base, size);
    if (found) describe_block(*nearest, reinterpret_cast<void *>(base), size, info);
    leave_query(thread, entered);
    return found;
}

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
           (pool->has_exact_sizes ? size == block.size : size <= block.size) &&
           std::max(size, pool->least_alignment) > block.size / 2 &&
           (alignment == 0 || reinterpret_cast<uintptr_t>(block.base) % alignment == 0);
}

// A migration or a load gives a block the alignment that its pool knows of.
bool keeps_alignment(const cistern_pool &pool, void *block, size_t alignment) {
    return alignment <= pool.least_alignment || !is_present(pool.walk) ||
           pool.walk.keep_alignment(pool.state, &find_range(block)->range, block, alignment) != 0;
}

}  // namespace

cistern_status check_request(const cistern_pool *pool, size_t size, size_t alignment, void **ptr,
                             const char *function) {
    if (ptr == nullptr) return fail_null(function, "ptr");
    *ptr = nullptr;
    cistern_status status = check_usable(pool, function);
    if (status == CISTERN_OK) status = pool->gate.admit_alloc(function);
    if (status != CISTERN_OK) return status;
    if (!is_power_of_two_or_zero(alignment)) {
        return fail(CISTERN_INVALID_ARGUMENT,
                    "%s: alignment %zu is not a power of two, or 0 for the default", function,
                    alignment);
    }
    if (size == 0 || std::max(size, alignment) <= largest_request_bytes) return CISTERN_OK;
    return fail(CISTERN_OUT_OF_MEMORY,
                "%s: cannot allocate %zu bytes at alignment %zu: no address space is that large",
                pool->provider->name.c_str(), size, alignment);
}

cistern_status free_past_gate(cistern_pool &pool, void *ptr) {
    if (const cistern_status status = pool.recorded.wait_for(*pool.provider, ptr);
        status != CISTERN_OK)
        return status;
    pool.advised.undo(*pool.provider, ptr);
    const MappedRange *found = find_range(ptr);
    return found == nullptr || found->owner != &pool ? refuse_pointer(ptr, "cistern_free")
                                                     : free_in(*found, thread_in(pool), ptr);
}

cistern_block_info own_block_around(const void *ptr, const char *function) {
    cistern_block_info block{};
    const Place place = locate(ptr, block);
    if (place == Place::imported) {
        check(fail(CISTERN_UNSUPPORTED, "%s: %p is imported, and only its exporter can do that",
                   function, ptr));
    }
    if (place != Place::live) raise(refuse_pointer(ptr, function));
    if (block.pool->mode == PoolMode::inherited) check(check_usable(block.pool, function));
    return block;
}

cistern_block_info mapped_block_around(const void *ptr, const char *function) {
    const cistern_block_info block = own_block_around(ptr, function);
    if (block.pool->mode != PoolMode::open) check(block.pool->gate.admit_alloc(function));
    check(check_memory(*block.pool));
    return block;
}

cistern_status refuse_pointer(const void *ptr, const char *function) {
    cistern_block_info block{};
    const Place place = locate(ptr, block);
    if (place == Place::imported) {
        return fail(
            CISTERN_UNKNOWN_POINTER,
            "%s: %p is imported, and so is its exporter's; end its use with cistern_ipc_close",
            function, ptr);
    }
    if (place == Place::live && block.base != ptr) {
        return fail(CISTERN_UNKNOWN_POINTER,
                    "%s: %p is %td bytes inside the block at %p; pass the block's start", function,
                    ptr, static_cast<const char *>(ptr) - static_cast<char *>(block.base),
                    block.base);
    }
    return fail(CISTERN_UNKNOWN_POINTER, "%s: %p is in no live block: %s", function, ptr,
                place == Place::foreign ? "it was freed already, or came from another allocator"
                                        : "it was freed or closed already, or never allocated");
}

}  // namespace cistern::core

using namespace cistern::core;

[[gnu::flatten]] cistern_status cistern_alloc(cistern_pool *pool, size_t size, size_t alignment,
                                              void **ptr) {
    size_t last = 0;
    void *thread = thread_for_cache(pool, size, alignment, ptr, last);
    if (thread == nullptr) [[unlikely]]
        return alloc_by_ops(pool, size, alignment, ptr);
    if (cistern::heap::try_alloc_small(thread, last, *ptr)) [[likely]]
        return CISTERN_OK;
    return alloc_in_heap(pool, size, alignment, ptr, thread);
}

[[gnu::flatten]] cistern_status cistern_free(void *ptr) {
    const MappedRange *nearest = nearest_range(ptr);
    void *thread = nearest == nullptr ? nullptr : thread_in_heap(nearest->owner->free_slot);
    if (thread == nullptr) [[unlikely]]
        return free_by_ops(ptr, nearest);
    if (cistern::heap::try_free_small(thread, nearest->range.cookie, ptr)) [[likely]]
        return CISTERN_OK;
    return free_in_heap(ptr, *nearest, thread);
}

[[gnu::flatten]] cistern_status cistern_query(const void *ptr, cistern_block_info *info) {
    ThreadState *thread = nullptr;
    if (info != nullptr && info->struct_size == sizeof *info && find_shortcut(thread) &&
        query_small_in_heap(*thread, ptr, *info))
        return CISTERN_OK;
    return query_by_ops(ptr, info);
}

cistern_pool *cistern_pool_of(const void *ptr) {
    const QueryScope scope;
    const MappedRange *found = find_range(ptr);
    const PoolMode mode = found == nullptr ? PoolMode::closed : found->owner->mode.load();
    return mode == PoolMode::closed || mode == PoolMode::guests ? nullptr : found->owner;
}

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
    cistern_status status = check_request(pool, size, alignment, &fresh, __func__);
    if (status == CISTERN_OK) status = check_memory(*pool);
    if (status != CISTERN_OK) return status;
    cistern_block_info old{};
    if (*ptr != nullptr && (locate(*ptr, old) != Place::live || old.base != *ptr)) {
        return refuse_pointer(*ptr, __func__);
    }
    if (size != 0 && still_suits(old, pool, size, alignment) &&
        keeps_alignment(*pool, *ptr, alignment))
        return CISTERN_OK;

    status = cistern_alloc(pool, size, alignment, &fresh);
    if (status != CISTERN_OK) {
        // Shrinking never fails for want of room.
        const bool fits = size <= old.size && still_suits(old, pool, old.size, alignment);
        if (status != CISTERN_OUT_OF_MEMORY || !fits) return status;
        keeps_alignment(*pool, *ptr, alignment);
        return CISTERN_OK;
    }
    status = cistern_copy(fresh, *ptr, std::min(size, old.size));
    if (status == CISTERN_OK && fresh != nullptr && old.pool != nullptr)
        status = old.pool->companions.ask(&Companion::pass_on, old, fresh);
    if (status == CISTERN_OK) status = cistern_free(*ptr);
    if (status != CISTERN_OK) return abandon(fresh, status);
    *ptr = fresh;
    return CISTERN_OK;
}
