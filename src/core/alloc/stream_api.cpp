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
    CISTERN_TRY(check_usable(&pool, __func__));
    if (ownership == Ownership::imported)
        return pool.extensions.ask(&Extension::record_on_import, block.base, stream);
    if (is_present(pool.streams)) {
        const cistern_status status =
            pool.streams.record(pool.state, &found->range, block.base, stream);
        return status == CISTERN_UNKNOWN_POINTER ? refuse_pointer(ptr, __func__) : status;
    }
    if (!is_present(pool.provider->streams)) return CISTERN_OK;
    return guarded([&] {
        check(pool.extensions.ensure<RecordedBlocks>(pool).streams.add(block.base, stream));
    });
}

cistern_status cistern_stream_release(cistern_pool *pool, void *stream) {
    CISTERN_TRY(check_usable(pool, __func__));
    if (notice_reset(*pool)) return CISTERN_OK;
    CISTERN_TRY(pool->extensions.ask(&Extension::release_stream, stream));
    if (is_present(pool->streams)) return pool->streams.release(pool->state, stream);
    // Any pool refuses what is no stream.
    const auto &ops = pool->provider->streams;
    cistern_stream_info info{sizeof info, 0, 0};
    return is_present(ops) ? ops.describe_stream(ops.state, stream, &info) : CISTERN_OK;
}

cistern_status cistern_stream_create(cistern_pool *pool, void **stream) {
    if (stream == nullptr) return fail_null(__func__, "stream");
    *stream = nullptr;
    CISTERN_TRY(check_usable(pool, __func__));
    const auto &ops = pool->provider->streams;
    return is_present(ops) ? ops.create_stream(ops.state, stream) : CISTERN_OK;
}

cistern_status cistern_stream_synchronize(cistern_pool *pool, void *stream) {
    CISTERN_TRY(check_usable(pool, __func__));
    return is_present(pool->provider->streams) ? synchronize(*pool->provider, stream) : CISTERN_OK;
}

cistern_status cistern_stream_destroy(cistern_pool *pool, void *stream) {
    CISTERN_TRY(check_usable(pool, __func__));
    if (stream == nullptr || !is_present(pool->provider->streams)) return CISTERN_OK;
    cistern_status status = CISTERN_OK;
    // Arrays record it in their pools, which the caller may not know of.
    const auto fails_to_release = [&](cistern_pool &other) {
        if (&other != pool && !share_driver(*other.provider, *pool->provider)) return false;
        status = cistern_stream_release(&other, stream);
        return status != CISTERN_OK && other.mode != PoolMode::closed;
    };
    if (visit_open_pools(std::cref(fails_to_release))) return status;
    return pool->provider->streams.destroy_stream(pool->provider->streams.state, stream);
}
