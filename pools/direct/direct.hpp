#pragma once

#include <cistern/plugin/plugin.h>

namespace cistern::direct {

// One allocation from the provider for each block, given back when the block is freed.
extern const cistern_plugin plugin;

}  // namespace cistern::direct
