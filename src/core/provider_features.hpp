// What a provider says that it is, and can do.
#pragma once

#include "src/core/provider.hpp"

namespace cistern::core {

// Both throw Error.
void read_info(cistern_provider &provider);
void read_groups(cistern_provider &provider);

// The provider that answers for the free memory: itself, or the upstream that it leaves this to.
const cistern_provider &capacity_source(const cistern_provider &provider);

}  // namespace cistern::core
