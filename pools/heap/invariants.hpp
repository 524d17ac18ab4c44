#pragma once

#include "pools/heap/supply/parts.hpp"

namespace cistern::heap {

// The first rule that the heap's structures break, or null. It visits every span and page.
const char *find_broken_invariant(Locked &locked, const Parts &parts);

}  // namespace cistern::heap
