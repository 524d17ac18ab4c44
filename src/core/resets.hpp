// Noticing a device reset, which takes a provider's streams, events and plain allocations and tells
// nobody. Pages outlive it, so only a pool of plain allocations asks before each block that it
// gives.
#pragma once

#include "src/core/pool.hpp"

namespace cistern::core {

// CISTERN_UNAVAILABLE, with the message, if there has been one.
inline cistern_status check_reset(const cistern_provider &provider) {
    const cistern_provider &source = lowest(provider);
    const cistern_status status = source.ops.check_reset == nullptr || source.inherited
                                      ? CISTERN_OK
                                      : source.ops.check_reset(source.state);
    if (status == CISTERN_UNAVAILABLE) source.is_known_reset = true;
    return status;
}

// For a call that is about to give out, or touch, the pool's memory, and may not meet the provider.
inline cistern_status check_memory(const cistern_pool &pool) {
    return pool.checks_allocs.load(std::memory_order_relaxed) ? check_reset(*pool.provider)
                                                              : CISTERN_OK;
}

// For a pool that gets a plain allocation, or imports one.
inline void take_plain_memory(cistern_pool &pool) {
    if (!pool.checks_allocs && lowest(*pool.provider).ops.check_reset != nullptr)
        check_every_alloc(pool);
}

// These two leave the thread's message alone. After the second, the pool gives no further block.
bool was_reset(const cistern_provider &provider);
bool notice_reset(cistern_pool &pool);

// Brings every provider's is_known_reset up to date.
void notice_all_resets();

// Itself, or after a reset one like it. Throws Error.
ProviderReference as_of_now(cistern_provider &provider);

}  // namespace cistern::core
