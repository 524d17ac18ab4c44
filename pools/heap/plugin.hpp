#pragma once

#include <cistern/plugin/plugin.h>

namespace cistern::heap {

// The default pool: slabs behind thread caches, and best fit, in stream order.
extern const cistern_plugin plugin;

}  // namespace cistern::heap
