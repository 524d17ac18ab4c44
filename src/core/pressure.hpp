// What the core does for an allocation that its pool could not meet.
#pragma once

#include <cistern/pressure.h>

#include "src/core/callbacks.hpp"
#include "src/core/pool.hpp"

namespace cistern::core {

using PressureCallbacks = Callbacks<cistern_pressure_callback>;

// Has other pools and the callbacks give memory back, until attempt() no longer runs out of it.
// is_under_limit says that the pool's limit has counted size already.
[[gnu::cold]] cistern_status make_room(cistern_pool &pool, size_t size, bool is_under_limit,
                                       const std::function<cistern_status()> &attempt);

// The request as the pool was given it. The result is that of the last try.
[[gnu::cold]] cistern_status alloc_under_pressure(cistern_pool &pool, size_t size, size_t alignment,
                                                  Order stream, void **ptr);

// Whether this thread has tried all else, so that its pool may take the provider's fallback.
bool may_fall_back();

// cistern_alloc, for which is_patient holds: see cistern_services.
cistern_status alloc_patiently(cistern_pool *pool, size_t size, size_t alignment, void **ptr);
int is_patient();

// Over a pool's call to its provider, which may allocate from another pool. The first pool's lock
// may be held then, so making room is left to the outer allocation.
class ProviderCall {
public:
    ProviderCall();
    ~ProviderCall();
    ProviderCall(const ProviderCall &) = delete;
    ProviderCall &operator=(const ProviderCall &) = delete;
};

}  // namespace cistern::core
