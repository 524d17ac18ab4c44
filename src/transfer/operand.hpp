// What kind of memory one side of a copy or a fill is, and who can reach it.
#pragma once

#include "src/core/pool/exclusive_access.hpp"
#include "src/core/provider/provider.hpp"

namespace cistern::core {

struct Operand {
    cistern_memory_kind kind = CISTERN_MEMORY_HOST;
    cistern_provider *provider = nullptr;  // null for plain host memory
    ProviderReference keep_alive;          // where no live block holds the provider open
    // Less than the range if that is registered only in part. It then counts as pinned.
    size_t uniform_bytes = SIZE_MAX;
    ExclusiveAccess::Use use{};  // of a device's block
};

// Throws Error if the range is null, runs past its block, or is a pool's idle memory.
Operand inspect(const void *ptr, size_t size, const char *function, const char *argument);

}  // namespace cistern::core
