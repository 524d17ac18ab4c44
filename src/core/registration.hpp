// The caller's host memory that was pinned through Cistern.
#pragma once

#include "src/core/provider.hpp"

namespace cistern::core {

// The provider that the address was registered with, or null.
ProviderReference registrar_of(const void *ptr);

}  // namespace cistern::core
