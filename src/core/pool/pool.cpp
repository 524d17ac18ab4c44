#include "src/core/pool/pool.hpp"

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

void refresh_mode(cistern_pool &pool) {
    const std::lock_guard lock{locks::tables};
    if (pool.mode != PoolMode::open && pool.mode != PoolMode::exclusive) return;
    pool.set_mode(pool.access.is_taken() || pool.access.is_suspended() ? PoolMode::exclusive
                                                                       : PoolMode::open);
}

cistern_status check_limit(size_t limit_bytes, const cistern_provider_info &info) {
    if (limit_bytes >= info.granularity_bytes) return CISTERN_OK;
    return fail(CISTERN_INVALID_ARGUMENT, "a limit of %s is under %s's granularity of %s; raise it",
                kit::SizeText{limit_bytes}.c_str(), info.name,
                kit::SizeText{info.granularity_bytes}.c_str());
}

bool notice_reset(cistern_pool &pool) {
    if (!was_reset(*pool.provider)) return false;
    pool.check_every_alloc();
    return true;
}

void destroy_state(cistern_pool &pool) {
    pool.extensions.end();
    pool.ops.destroy(pool.state);
}

void *thread_in(cistern_pool &pool) {
    ThreadState *thread = pool.thread_slot == 0 ? nullptr : claim_thread();
    if (thread == nullptr) return nullptr;
    void *&state = thread->slots[pool.thread_slot];
    if (state == nullptr) state = pool.threads.attach(pool.state);
    return state;
}

}  // namespace cistern::core
