// Asking the drivers about an address that is no pool's.
#pragma once

#include <cistern/pool.h>

namespace cistern::core {

struct Classification {
    cistern_memory_kind kind = CISTERN_MEMORY_HOST;  // unknown if a driver could not be asked
    int32_t device = -1;
    const char *plugin_name = "";
    const void *scope = nullptr;  // of the providers that know the address; null if none does
};

// Throws Error.
Classification classify_foreign(const void *ptr);

// The loaded drivers are looked for anew, as they must be once there may be a plugin for one.
void forget_missing_drivers();

}  // namespace cistern::core
