#include <cistern/partition.h>

#include "src/core/alloc/alloc.hpp"
#include "src/core/alloc/pressure.hpp"

struct cistern_partition {
    cistern_pool &pool;
    void *state;
};

using namespace cistern::core;

namespace {

// at is null unless a block is to be restored.
cistern_status take(const cistern_partition *partition, size_t size, size_t alignment, void *at,
                    void **ptr, const char *function) {
    if (partition == nullptr) return fail_null(function, "partition");
    cistern_pool &pool = partition->pool;
    CISTERN_TRY(check_request(&pool, size, alignment, ptr, function));
    if (size == 0) return CISTERN_OK;
    const cistern_range *range = at == nullptr ? nullptr : find_own_range(&pool, at);
    if (at != nullptr && range == nullptr)
        return fail(CISTERN_UNKNOWN_POINTER, "%s: %p is not in the pool's memory", function, at);
    alignment = std::max(alignment, pool.least_alignment);
    void *block = at;
    const auto attempt = [&] {
        CISTERN_TRY(pool.access.admit_alloc(function));
        CISTERN_TRY(check_memory(pool));
        return pool.partitions.alloc(pool.state, partition->state, size, alignment, range, &block);
    };
    cistern_status status = attempt();
    if (status == CISTERN_UNAVAILABLE) notice_reset(pool);
    if (status == CISTERN_OUT_OF_MEMORY && at == nullptr)
        status =
            retry_under_pressure(pool, {size, alignment, size, std::nullopt}, std::cref(attempt));
    if (status == CISTERN_OK) *ptr = block;
    return status;
}

}  // namespace

cistern_status cistern_partition_create(cistern_pool *pool, cistern_partition **partition) {
    if (partition == nullptr) return fail_null(__func__, "partition");
    *partition = nullptr;
    CISTERN_TRY(check_usable(pool, __func__));
    CISTERN_TRY(ExclusiveAccess::in_turn(
        [&] { return pool->access.admit_alloc("cistern_partition_create"); }));
    if (!is_present(pool->partitions) || is_present(pool->provider->fallback)) {
        return fail(CISTERN_UNSUPPORTED,
                    "%s: this pool has no partitions; use pool=%s with no fallback",
                    pool->provider->name.c_str(), cistern::assembly::default_pool.name);
    }
    return guarded([&] {
        auto made = std::make_unique<cistern_partition>(cistern_partition{*pool, nullptr});
        check(pool->partitions.create(pool->state, &made->state));
        ++pool->brackets.unreleased;
        *partition = made.release();
    });
}

cistern_status cistern_partition_alloc(cistern_partition *partition, size_t size, size_t alignment,
                                       void **ptr) {
    if (ptr == nullptr) return fail_null(__func__, "ptr");
    *ptr = nullptr;
    const char *function = __func__;
    return ExclusiveAccess::in_turn(
        [&] { return take(partition, size, alignment, nullptr, ptr, function); });
}

cistern_status cistern_partition_restore(cistern_partition *partition, size_t size,
                                         size_t alignment, void *ptr) {
    if (ptr == nullptr) return size == 0 ? CISTERN_OK : fail_null(__func__, "ptr");
    if (size == 0) return fail(CISTERN_INVALID_ARGUMENT, "%s: no block has size 0", __func__);
    void *restored = nullptr;
    const char *function = __func__;
    return ExclusiveAccess::in_turn(
        [&] { return take(partition, size, alignment, ptr, &restored, function); });
}

void cistern_partition_release(cistern_partition *partition) {
    if (partition == nullptr) return;
    cistern_pool &pool = partition->pool;
    // Only a pool that came through a fork can have closed.
    if (pool.mode != PoolMode::inherited && pool.mode != PoolMode::closed)
        pool.partitions.release(pool.state, partition->state);
    --pool.brackets.unreleased;
    delete partition;
}
