// The caller's host memory that was pinned through Cistern.
#pragma once

#include "src/core/provider.hpp"

namespace cistern::core {

struct Registered {
    ProviderReference registrar;  // of the first registered byte; null if there is none
    size_t uniform_bytes;         // before the first edge of a registration, or else all
};

Registered find_registered(const void *ptr, size_t size);

// For imported memory that is about to be closed: ends the registrations that overlap it.
void end_registrations(const void *base, size_t size);

}  // namespace cistern::core
