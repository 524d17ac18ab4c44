// What the sources in this folder share.
#pragma once

#include "providers/os/posix/errors.hpp"
#include "providers/os/state.hpp"

namespace cistern::os {

inline cistern_status outcome(void *provider, bool succeeded, const char *action, size_t size) {
    return outcome(State::from(provider).services, succeeded, action, size);
}

cistern_status reserve(void *provider, size_t size, void **base);
cistern_status reserve_at(void *provider, void *base, size_t size);
cistern_status unreserve(void *provider, void *base, size_t size);
// Leaves the addresses reserved.
cistern_status discard(void *provider, void *address, size_t size);

// Applies the paging to new memory, and discards it if that fails.
cistern_status settle(void *provider, void *address, size_t size);

// A shareable provider's memory: a file in RAM for each page and segment.
cistern_status alloc_shared(void *provider, size_t size, void **ptr);
cistern_status free_shared(void *provider, void *ptr, size_t size);
extern const cistern_virtual_memory_ops shared_virtual_memory;

}  // namespace cistern::os
