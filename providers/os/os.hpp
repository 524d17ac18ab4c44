#pragma once

#include <cistern/plugin/plugin.h>

namespace cistern::os {

// Private anonymous memory from the kernel.
extern const cistern_plugin plugin;

}  // namespace cistern::os
