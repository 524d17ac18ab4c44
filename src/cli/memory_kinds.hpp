// The kinds of memory, as a spec names them.
#pragma once

#include <cistern/provider.h>

#include "src/support/kind_names.hpp"

namespace cistern::cli {

constexpr const char *kind_name(cistern_memory_kind kind) {
    const auto index = static_cast<size_t>(kind);
    return kind_names[index < kind_names.size() ? index : 0];
}

}  // namespace cistern::cli
