// Mapping a page, the provider's own or an import, for its device and for that device's peers.
#pragma once

#include "providers/gpu/provider.hpp"

namespace cistern::gpu {

Result map_for_all(Provider &self, void *address, cistern_page page, size_t size) noexcept;
cistern_status unmap_for_all(Provider &self, void *address, size_t size) noexcept;

}  // namespace cistern::gpu
