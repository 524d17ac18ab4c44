// Asking the drivers about an address that is no pool's.
#pragma once

#include "src/core/block/lookup.hpp"

namespace cistern::core {

struct Classification {
    cistern_memory_kind kind = CISTERN_MEMORY_HOST;  // unknown if a driver could not be asked
    int32_t device = -1;
    const char *plugin_name = "";
    const void *scope = nullptr;  // of the providers that know the address; null if none does
};

// Throws Error.
Classification classify_foreign(const void *ptr);

enum class Resets { known, ask_driver };

// As locate, but a reset frees a pool's plain allocations, and the driver or the system may give
// their addresses to the program. Those are foreign; for the rest it throws Error.
Ownership locate_since_reset(const void *ptr, cistern_block_info &block, Resets resets);

}  // namespace cistern::core
