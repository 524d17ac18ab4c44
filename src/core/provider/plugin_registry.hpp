// Plugins by name: built in, registered, or loaded from a file.
#pragma once

#include <cistern/plugin/plugin.h>

#include <atomic>
#include <string>

namespace cistern::core {

// Each returns a table of our length whose required ops are all there, or throws Error.
cistern_provider_ops find_provider_ops(const std::string &name);
cistern_pool_ops find_pool_ops(const std::string &name);

// The plugin's own copy of its name, which lasts for ever. Its ops have been found.
const char *plugin_name(const std::string &name);

// How often the program has registered a plugin.
inline constinit std::atomic<uint64_t> registered_plugin_count{0};

}  // namespace cistern::core
