// What can be done to an open pool as a whole.
#include "src/core/base/abi.hpp"
#include "src/core/pool/pool.hpp"

using namespace cistern::core;

cistern_provider *cistern_pool_provider(cistern_pool *pool) {
    return check_open(pool, __func__) == CISTERN_OK ? pool->provider.get() : nullptr;
}

size_t cistern_pool_held_bytes(cistern_pool *pool) {
    return check_open(pool, __func__) == CISTERN_OK ? held_stats(*pool).held_bytes : 0;
}

cistern_status cistern_pool_reset(cistern_pool *pool) {
    CISTERN_TRY(check_usable(pool, __func__));
    CISTERN_TRY(pool->access.admit_reset(__func__));
    const auto reset = [pool] { return pool->ops.reset(pool->state); };
    const cistern_status status =
        pool->extensions.surround(std::mem_fn(&Extension::resetting), std::cref(reset));
    return ExclusiveAccess::was_turned_back(status) ? cistern_pool_reset(pool) : status;
}

cistern_status cistern_pool_allow_peer(cistern_pool *pool, int32_t device) {
    CISTERN_TRY(check_usable(pool, __func__));
    cistern_provider &provider = *pool->provider;
    if (device >= 0 && device == provider.info.device) return CISTERN_OK;
    CISTERN_TRY(cistern_provider_supports(&provider, CISTERN_FEATURE_PEERS));
    if (device < 0 || device >= provider.info.device_count) {
        return fail(CISTERN_INVALID_ARGUMENT,
                    "%s: there is no device %d: %s has %d, counted from 0", __func__, device,
                    provider.plugin_name, provider.info.device_count);
    }
    if (pool->settings.is_paged && (provider.info.flags & CISTERN_PROVIDER_PRIVATE_PAGES) != 0) {
        return fail(CISTERN_UNSUPPORTED,
                    "%s: no other device can reach the pages of %s; open the pool with "
                    "backing=native",
                    __func__, provider.name.c_str());
    }
    return provider.peers.allow(provider.peers.state, device);
}

cistern_status cistern_pool_trim(cistern_pool *pool, size_t keep_bytes) {
    CISTERN_TRY(check_usable(pool, __func__));
    CISTERN_TRY(pool->access.admit_free(__func__));
    pool->extensions.drop_cached();
    if (pool->ops.trim == nullptr) return CISTERN_OK;
    const cistern_status status = pool->ops.trim(pool->state, keep_bytes);
    return ExclusiveAccess::was_turned_back(status) ? cistern_pool_trim(pool, keep_bytes) : status;
}

cistern_status cistern_pool_stats(cistern_pool *pool, cistern_stats *stats) {
    CISTERN_TRY(check_open(pool, __func__));
    if (stats == nullptr) return fail_null(__func__, "stats");
    cistern_stats now = held_stats(*pool);
    pool->ops.count(pool->state, &now.live_blocks, &now.live_bytes);
    const size_t peak_bytes =
        is_present(pool->peak) ? pool->peak.peak_bytes(pool->state) : now.peak_held_bytes;
    now.peak_live_bytes = std::max(peak_bytes, now.live_bytes);
    return write_struct(stats, now, __func__);
}

cistern_status cistern_pool_reset_peaks(cistern_pool *pool) {
    CISTERN_TRY(check_usable(pool, __func__));
    pool->accounting.restart_peak();
    if (is_present(pool->peak)) pool->peak.restart_peak(pool->state);
    return CISTERN_OK;
}

cistern_status cistern_pool_set_limit(cistern_pool *pool, size_t limit_bytes) {
    CISTERN_TRY(check_usable(pool, __func__));
    CISTERN_TRY(check_limit(limit_bytes, pool->provider->info));
    if (pool->accounting.set_limit(limit_bytes)) return CISTERN_OK;
    CISTERN_TRY(cistern_pool_trim(pool, limit_bytes));
    if (pool->accounting.set_limit(limit_bytes)) return CISTERN_OK;
    return fail(CISTERN_BUSY,
                "%s: %s still holds %s after a trim, which is more than %s; free some blocks first",
                __func__, pool->provider->name.c_str(),
                cistern::kit::SizeText{pool->accounting.held_bytes()}.c_str(),
                cistern::kit::SizeText{limit_bytes}.c_str());
}
