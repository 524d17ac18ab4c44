// What the core does for an allocation that its pool could not meet.
#pragma once

#include <cistern/pressure.h>

#include "src/core/base/callbacks.hpp"
#include "src/core/pool/pool.hpp"

namespace cistern::core {

using PressureCallbacks = Callbacks<cistern_pressure_callback>;

// Has other pools and the callbacks give memory back, until attempt() no longer runs out of it.
// is_under_limit says that the pool's limit has counted size already.
[[gnu::cold]] cistern_status make_room(cistern_pool &pool, size_t size, bool is_under_limit,
                                       const std::function<cistern_status()> &attempt);

// The request as the pool was given it. The result is that of the last try.
[[gnu::cold]] cistern_status alloc_under_pressure(cistern_pool &pool, size_t size, size_t alignment,
                                                  Order stream, void **ptr);

}  // namespace cistern::core
