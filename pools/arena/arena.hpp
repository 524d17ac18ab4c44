#pragma once

#include <cistern/plugin/plugin.h>

namespace cistern::arena {

// Bump allocation in chunks, each of which serves again once all its blocks are gone.
extern const cistern_plugin plugin;

}  // namespace cistern::arena
