// What src/library puts together. The core names no plugin and no capability, and these are its
// only references to anything above it.
#pragma once

#include <cistern/plugin/plugin.h>

#include <array>
#include <span>
#include <string_view>

namespace cistern::core {

struct ExtensionType;

// A GPU provider that is known by name, and how to tell that its driver is loaded.
struct Vendor {
    const char *provider;
    const char *library;  // how its file's name starts
    const char *symbol;   // for a driver under another name
};

// One more in a forked child than in its parent.
inline constinit uint64_t fork_generation = 1;

}  // namespace cistern::core

namespace cistern::assembly {

// Installs the thread-exit and fork hooks. Loading the library does nothing, so each call that can
// be a program's first, and that takes a lock, makes this one before.
void start_runtime();

const cistern_services &services();
cistern_status precede_fork_handlers(const void *library);  // one of them

extern const std::span<const cistern_plugin *const> built_in_plugins;
extern const cistern_plugin &default_pool;   // the entry points try its caches inline
extern const cistern_plugin &host_provider;  // auto's last choice
extern const cistern_provider_ops &fallback_provider;

// In the order in which auto tries them.
extern const std::array<core::Vendor, 3> vendors;

// For a plugin of Cistern's own that not every build has; else null.
const char *when_is_it_built(std::string_view plugin);

// The earlier stand further out: around a free, and among layers.
extern const std::span<core::ExtensionType *const> extensions;

}  // namespace cistern::assembly
