#include <cistern/stream.h>

#include "src/core/alloc/recorded_streams.hpp"
#include "src/core/block/lookup.hpp"
#include "src/core/open/open_pools.hpp"

using namespace cistern::core;

cistern_status cistern_record_stream(void *ptr, void *stream) {
    if (ptr == nullptr) return CISTERN_OK;
    cistern_block_info block{};
    const Ownership ownership = locate(ptr, block);
    const MappedRange *found = ownership >= Ownership::live ? find_range(ptr) : nullptr;
    if (found == nullptr) return refuse_pointer(ptr, __func__);
    cistern_pool &pool = *block.pool;
    cistern_status status = check_usable(&pool, __func__);
    if (status != CISTERN_OK) return status;
    if (ownership == Ownership::imported)
        return pool.extensions.ask(&Extension::record_on_import, block.base, stream);
    if (is_present(pool.streams)) {
        status = pool.streams.record(pool.state, &found->range, block.base, stream);
        return status == CISTERN_UNKNOWN_POINTER ? refuse_pointer(ptr, __func__) : status;
    }
    if (!is_present(pool.provider->streams)) return CISTERN_OK;
    return guarded(
        [&] { check(pool.extensions.ensure<RecordedBlocks>(pool).add(block.base, stream)); });
}

cistern_status cistern_stream_release(cistern_pool *pool, void *stream) {
    cistern_status status = check_usable(pool, __func__);
    if (status != CISTERN_OK || notice_reset(*pool)) return status;
    status = pool->extensions.ask(&Extension::release_stream, stream);
    return status == CISTERN_OK && is_present(pool->streams)
               ? pool->streams.release(pool->state, stream)
               : status;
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
