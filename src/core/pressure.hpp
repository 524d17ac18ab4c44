// What the core does for an allocation that its pool could not meet.
#pragma once

#include <optional>

#include "src/core/pool.hpp"

namespace cistern::core {

// The request as the pool was given it. The result is that of the last try.
[[gnu::cold]] cistern_status alloc_under_pressure(cistern_pool &pool, size_t size, size_t alignment,
                                                  std::optional<void *> stream, void **ptr);

// Whether this thread has tried all else, so that its pool may take the provider's fallback.
bool may_fall_back();

// Over a pool's call to its provider, which may allocate from another pool. The first pool's lock
// may be held then, so making room is left to the outer allocation.
class ProviderCall {
public:
    ProviderCall();
    ~ProviderCall();
    ProviderCall(const ProviderCall &) = delete;
    ProviderCall &operator=(const ProviderCall &) = delete;
};

// In a forked child: the callbacks that other threads were in will never return.
void forget_running_callbacks();

}  // namespace cistern::core
