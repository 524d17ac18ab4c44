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

// A request that its pool has just refused.
struct Shortage {
    size_t size;
    size_t alignment;
    size_t lacking_bytes;  // what there must be room for
    Order stream;
};

// Makes room, and then lets the pool fall back. The result is that of the last try.
[[gnu::cold]] cistern_status retry_under_pressure(cistern_pool &pool, const Shortage &shortage,
                                                  const std::function<cistern_status()> &attempt);

// The same for an allocation, as the pool was given it.
[[gnu::cold]] cistern_status alloc_under_pressure(cistern_pool &pool, size_t size, size_t alignment,
                                                  Order stream, void **ptr);

}  // namespace cistern::core
