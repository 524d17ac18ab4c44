// What can be done to an open pool as a whole.
#include "src/core/pool.hpp"

#include "pools/heap/plugin.hpp"
#include "src/core/abi.hpp"

namespace cistern::core {

cistern_status check_open(const cistern_pool *pool, const char *function) {
    if (pool == nullptr) return fail_null(function, "pool");
    if (pool->mode != PoolMode::closed) return CISTERN_OK;
    return fail(CISTERN_INVALID_ARGUMENT, "%s: the pool is closed", function);
}

cistern_status check_usable(const cistern_pool *pool, const char *function) {
    const cistern_status status = check_open(pool, function);
    if (status != CISTERN_OK || pool->mode != PoolMode::inherited) return status;
    if (pool->provider->inherited) return check_usable(*pool->provider);
    return fail(CISTERN_UNSUPPORTED,
                "%s: this process was forked in the middle of an operation on the pool", function);
}

void set_mode(cistern_pool &pool, PoolMode mode) {
    const bool is_open_heap =
        mode == PoolMode::open && pool.ops.create == heap::plugin.pool->create;
    pool.heap_slot = is_open_heap ? pool.thread_slot : 0;
    pool.free_slot = is_open_heap && !pool.announces_frees ? pool.thread_slot : 0;
    pool.alloc_slot = is_open_heap && !pool.checks_allocs ? pool.thread_slot : 0;
    pool.mode = mode;
}

void refresh_mode(cistern_pool &pool) {
    const std::lock_guard lock{locks::tables};
    if (pool.mode != PoolMode::open && pool.mode != PoolMode::watched) return;
    const bool is_watched = pool.is_watched || pool.gate.is_taken() || pool.gate.is_suspended();
    set_mode(pool, is_watched ? PoolMode::watched : PoolMode::open);
}

void watch_frees(cistern_pool &pool) {
    const std::lock_guard lock{locks::tables};
    pool.is_watched = true;
    set_mode(pool, PoolMode::watched);
}

void announce_frees(cistern_pool &pool) {
    const std::lock_guard lock{locks::tables};
    pool.announces_frees = true;
    pool.free_slot = 0;
}

void check_every_alloc(cistern_pool &pool) {
    const std::lock_guard lock{locks::tables};
    pool.checks_allocs = true;
    pool.alloc_slot = 0;
}

void *attach_thread(cistern_pool &pool) {
    ThreadState *thread = pool.thread_slot == 0 ? nullptr : claim_thread();
    if (thread == nullptr) return nullptr;
    return thread->slots[pool.thread_slot] = pool.threads.attach(pool.state);
}

}  // namespace cistern::core

using namespace cistern::core;

cistern_provider *cistern_pool_provider(cistern_pool *pool) {
    return check_open(pool, __func__) == CISTERN_OK ? pool->provider.get() : nullptr;
}

cistern_status cistern_pool_reset(cistern_pool *pool) {
    cistern_status status = check_usable(pool, __func__);
    if (status == CISTERN_OK) status = pool->gate.admit_reset(__func__);
    if (status == CISTERN_OK) status = pool->recorded.wait_for_all(*pool->provider);
    if (status != CISTERN_OK) return status;
    pool->advised.undo_all(*pool->provider);
    status = pool->companions.surround(std::mem_fn(&Companion::free_all),
                                       [pool] { return pool->ops.reset(pool->state); });
    return Gate::was_turned_back(status) ? cistern_pool_reset(pool) : status;
}

cistern_status cistern_pool_allow_peer(cistern_pool *pool, int32_t device) {
    cistern_status status = check_usable(pool, __func__);
    if (status != CISTERN_OK) return status;
    cistern_provider &provider = *pool->provider;
    if (device >= 0 && device == provider.info.device) return CISTERN_OK;
    status = cistern_provider_supports(&provider, CISTERN_FEATURE_PEERS);
    if (status != CISTERN_OK) return status;
    if (device < 0 || device >= provider.info.device_count) {
        return fail(CISTERN_INVALID_ARGUMENT,
                    "%s: there is no device %d: %s has %d, counted from 0", __func__, device,
                    provider.plugin_name, provider.info.device_count);
    }
    if (pool->is_paged && (provider.info.flags & CISTERN_PROVIDER_PRIVATE_PAGES) != 0) {
        return fail(CISTERN_UNSUPPORTED,
                    "%s: no other device can reach the pages of %s; open the pool with "
                    "backing=native",
                    __func__, provider.name.c_str());
    }
    return provider.peers.allow(provider.peers.state, device);
}

cistern_status cistern_pool_trim(cistern_pool *pool, size_t keep_bytes) {
    cistern_status status = check_usable(pool, __func__);
    if (status == CISTERN_OK) status = pool->gate.admit_free(__func__);
    if (status != CISTERN_OK) return status;
    pool->companions.trim();
    if (pool->ops.trim != nullptr) status = pool->ops.trim(pool->state, keep_bytes);
    return Gate::was_turned_back(status) ? cistern_pool_trim(pool, keep_bytes) : status;
}

cistern_status cistern_pool_stats(cistern_pool *pool, cistern_stats *stats) {
    if (const cistern_status status = check_open(pool, __func__); status != CISTERN_OK)
        return status;
    if (stats == nullptr) return fail_null(__func__, "stats");
    cistern_stats now{};
    pool->ops.count(pool->state, &now.live_blocks, &now.live_bytes);
    const size_t held_bytes = pool->held_bytes;
    now.suspended_bytes = suspended_part(*pool, held_bytes);
    now.held_bytes = held_bytes - now.suspended_bytes;
    now.peak_held_bytes = std::max(now.held_bytes, pool->peak_held_bytes.load());
    now.limit_bytes = pool->limit_bytes;
    now.moved_pages = pool->moved_pages;
    now.imported_bytes = pool->imported_bytes;
    return write_struct(stats, now, __func__);
}
