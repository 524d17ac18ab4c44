// What a stacked provider sees of the provider below it.
#pragma once

#include "src/core/provider/provider.hpp"

namespace cistern::core {

// Its ops serve all that the provider has or inherits, however deep its own stack is.
cistern_upstream view_of(cistern_provider &provider);

}  // namespace cistern::core
