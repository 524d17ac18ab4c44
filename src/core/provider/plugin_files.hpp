// Shared plugins, found beside the core and then on CISTERN_PLUGIN_PATH.
#pragma once

#include <cistern/plugin/plugin.h>

#include <string>
#include <vector>

namespace cistern::core {

// Null if there is no such file. Throws Error if there is one that does not load.
const cistern_plugin *load_plugin_file(const std::string &name);

std::vector<std::string> plugin_file_names();

// Beside libcistern, or else in CISTERN_PLUGIN_PATH; empty if it is in neither.
std::string find_own_file(const std::string &name);

// Where the file was looked for, and what to do.
std::string plugin_search_advice(const std::string &name);

}  // namespace cistern::core
