#include <cistern/stream.h>

#include "pools/heap/fast_path.hpp"
#include "src/core/block.hpp"
#include "src/core/guest.hpp"
#include "src/core/open_pools.hpp"
#include "src/core/registration.hpp"

namespace cistern::core {
namespace {

[[gnu::noinline]] cistern_status alloc_without_order(cistern_pool &pool, size_t size,
                                                     size_t alignment, void *stream, void **ptr) {
    if (is_present(pool.provider->streams)) {
        cistern_stream_info info;
        const cistern_status status = describe_stream(*pool.provider, stream, info);
        if (status != CISTERN_OK) return status;
    }
    return cistern_alloc(&pool, size, alignment, ptr);
}

// A reset has ended the stream's work, and the pool will not give the block out again.
[[gnu::noinline, gnu::cold]] cistern_status after_failed_free_async(cistern_pool &pool, void *ptr,
                                                                    cistern_status status) {
    if (status == CISTERN_UNKNOWN_POINTER) return refuse_pointer(ptr, "cistern_free_async");
    return status == CISTERN_UNAVAILABLE && notice_reset(pool) ? cistern_free(ptr) : status;
}

[[gnu::noinline]] cistern_status free_without_order(cistern_pool &pool, void *ptr, void *stream) {
    const cistern_provider &provider = *pool.provider;
    if (is_present(provider.streams) && !provider.inherited) {
        cistern_block_info block{};
        if (locate(ptr, block) != Place::live || block.base != ptr) {
            return refuse_pointer(ptr, "cistern_free_async");
        }
        cistern_stream_info info;
        cistern_status status = describe_stream(provider, stream, info);
        if (status == CISTERN_OK)
            status = provider.streams.synchronize_stream(provider.streams.state, stream);
        if (status != CISTERN_OK) return after_failed_free_async(pool, ptr, status);
    } else if (cistern_block_info block{};
               pool.companions.may_be_attached_to(ptr) && locate(ptr, block) == Place::live) {
        if (const cistern_status status = wait_for_registrar(block.base, block.size, stream);
            status != CISTERN_OK)
            return status;
    }
    return cistern_free(ptr);
}

inline cistern_status alloc_in(cistern_pool &pool, void *thread, size_t size, size_t alignment,
                               void *stream, void **ptr) {
    return alloc_through(pool, size, alignment, stream, ptr, [&](size_t raised) {
        return pool.streams.alloc(pool.state, thread, size, raised, stream, ptr);
    });
}

inline cistern_status free_in(const MappedRange &found, void *thread, void *ptr, void *stream) {
    cistern_pool &pool = *found.owner;
    const cistern_status status = announced_free(pool, ptr, [&] {
        return pool.streams.free(pool.state, thread, &found.range, ptr, stream);
    });
    return status == CISTERN_OK ? status : after_failed_free_async(pool, ptr, status);
}

[[gnu::noinline]] cistern_status alloc_unusual(cistern_pool *pool, size_t size, size_t alignment,
                                               void *stream, void **ptr) {
    const cistern_status status = check_request(pool, size, alignment, ptr, "cistern_alloc_async");
    if (status != CISTERN_OK || size == 0) return status;
    if (!is_present(pool->streams)) return alloc_without_order(*pool, size, alignment, stream, ptr);
    return alloc_in(*pool, thread_in(*pool), size, alignment, stream, ptr);
}

[[gnu::noinline]] cistern_status free_unusual(void *ptr, void *stream) {
    if (ptr == nullptr) return CISTERN_OK;
    const MappedRange *found = find_range(ptr);
    const PoolMode mode = found == nullptr ? PoolMode::closed : found->owner->mode.load();
    if (mode == PoolMode::closed || mode == PoolMode::guests)
        return refuse_pointer(ptr, "cistern_free_async");
    cistern_pool &pool = *found->owner;
    if (mode == PoolMode::inherited || !is_present(pool.streams))
        return free_without_order(pool, ptr, stream);
    if (mode == PoolMode::watched) {
        if (const cistern_status status = pool.gate.admit_free_of(ptr, "cistern_free_async");
            status != CISTERN_OK)
            return status;
        pool.advised.undo(*pool.provider, ptr);
    }
    return free_in(*found, thread_in(pool), ptr, stream);
}

[[gnu::noinline]] cistern_status alloc_by_ops(cistern_pool *pool, size_t size, size_t alignment,
                                              void *stream, void **ptr) {
    void *thread = thread_if_usual(pool, size, alignment, ptr);
    if (thread == nullptr) [[unlikely]]
        return alloc_unusual(pool, size, alignment, stream, ptr);
    if (!is_present(pool->streams)) return alloc_without_order(*pool, size, alignment, stream, ptr);
    return alloc_in(*pool, thread, size, alignment, stream, ptr);
}

[[gnu::noinline]] cistern_status free_by_ops(void *ptr, void *stream, const MappedRange *nearest) {
    void *thread =
        nearest != nullptr && nearest->contains(ptr) ? usual_thread_in(*nearest->owner) : nullptr;
    if (thread == nullptr) [[unlikely]]
        return free_unusual(ptr, stream);
    cistern_pool &pool = *nearest->owner;
    if (!is_present(pool.streams)) return free_without_order(pool, ptr, stream);
    return free_in(*nearest, thread, ptr, stream);
}

}  // namespace
}  // namespace cistern::core

using namespace cistern::core;

[[gnu::flatten]] cistern_status cistern_alloc_async(cistern_pool *pool, size_t size,
                                                    size_t alignment, void *stream, void **ptr) {
    size_t last = 0;
    void *thread = thread_for_cache(pool, size, alignment, ptr, last);
    if (thread != nullptr && cistern::heap::try_alloc_on(thread, last, stream, *ptr))
        return CISTERN_OK;
    return alloc_by_ops(pool, size, alignment, stream, ptr);
}

[[gnu::flatten]] cistern_status cistern_free_async(void *ptr, void *stream) {
    const MappedRange *nearest = nearest_range(ptr);
    void *thread = nearest == nullptr ? nullptr : thread_in_heap(nearest->owner->free_slot);
    if (thread != nullptr && cistern::heap::try_free_on(thread, nearest->range.cookie, ptr, stream))
        return CISTERN_OK;
    return free_by_ops(ptr, stream, nearest);
}

cistern_status cistern_record_stream(void *ptr, void *stream) {
    if (ptr == nullptr) return CISTERN_OK;
    cistern_block_info block{};
    const Place place = locate(ptr, block);
    const MappedRange *found = place >= Place::live ? find_range(ptr) : nullptr;
    if (found == nullptr) return refuse_pointer(ptr, __func__);
    cistern_pool &pool = *block.pool;
    cistern_status status = check_usable(&pool, __func__);
    if (status != CISTERN_OK) return status;
    if (place == Place::imported) return Importer::of(pool)->record_stream(block.base, stream);
    if (is_present(pool.streams)) {
        status = pool.streams.record(pool.state, &found->range, block.base, stream);
        return status == CISTERN_UNKNOWN_POINTER ? refuse_pointer(ptr, __func__) : status;
    }
    if (!is_present(pool.provider->streams)) return CISTERN_OK;
    watch_frees(pool);
    return pool.recorded.add(*pool.provider, block.base, stream);
}

cistern_status cistern_stream_release(cistern_pool *pool, void *stream) {
    cistern_status status = check_usable(pool, __func__);
    if (status != CISTERN_OK || notice_reset(*pool)) return status;
    if (Importer *importer = Importer::of(*pool)) status = importer->release_stream(stream);
    if (status != CISTERN_OK) return status;
    if (is_present(pool->streams)) return pool->streams.release(pool->state, stream);
    return is_present(pool->provider->streams) ? pool->recorded.release(*pool->provider, stream)
                                               : CISTERN_OK;
}

cistern_status cistern_stream_create(cistern_pool *pool, void **stream) {
    if (stream == nullptr) return fail_null(__func__, "stream");
    *stream = nullptr;
    const cistern_status status = check_usable(pool, __func__);
    if (status != CISTERN_OK || !is_present(pool->provider->streams)) return status;
    return pool->provider->streams.create_stream(pool->provider->streams.state, stream);
}

cistern_status cistern_stream_synchronize(cistern_pool *pool, void *stream) {
    const cistern_status status = check_usable(pool, __func__);
    if (status != CISTERN_OK || !is_present(pool->provider->streams)) return status;
    cistern_stream_info info;
    const cistern_status described = describe_stream(*pool->provider, stream, info);
    if (described != CISTERN_OK) return described;
    return pool->provider->streams.synchronize_stream(pool->provider->streams.state, stream);
}

cistern_status cistern_stream_destroy(cistern_pool *pool, void *stream) {
    cistern_status status = check_usable(pool, __func__);
    if (status != CISTERN_OK || stream == nullptr || !is_present(pool->provider->streams))
        return status;
    // Arrays record it in their pools, which the caller may not know of.
    const auto fails_to_release = [&](cistern_pool &other) {
        if (&other != pool && !share_driver(*other.provider, *pool->provider)) return false;
        status = cistern_stream_release(&other, stream);
        return status != CISTERN_OK && other.mode != PoolMode::closed;
    };
    if (visit_open_pools(std::cref(fails_to_release))) return status;
    return pool->provider->streams.destroy_stream(pool->provider->streams.state, stream);
}
