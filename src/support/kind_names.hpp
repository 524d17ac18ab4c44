#pragma once

#include <array>

namespace cistern {

// As in specs, in the order of cistern_memory_kind.
inline constexpr std::array kind_names{"unknown", "host", "pinned", "device", "managed"};

}  // namespace cistern
