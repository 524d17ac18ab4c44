#pragma once

#include <cistern/plugin/plugin.h>

namespace cistern::os {

extern const cistern_plugin plugin;        // memory from the kernel
extern const cistern_plugin file_plugin;   // a mapped file
extern const cistern_plugin fixed_plugin;  // a buffer of the caller's

}  // namespace cistern::os
