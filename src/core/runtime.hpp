#pragma once

#include <cistern/status.h>

namespace cistern::core {

// Installs the thread-exit and fork hooks. Loading the library does nothing, so each call that can
// be a program's first, and that takes a lock, makes this one before.
void start_runtime();

cistern_status precede_fork_handlers(const void *library);

// One more in a forked child than in its parent.
inline constinit uint64_t fork_generation = 1;

// They are called even if no pool is open, since one may have been closing. None may use malloc.
struct ForkHooks {
    // These two run with every lock held.
    void (*before)();
    void (*in_parent)();
    void (*in_child)();
};
inline constinit ForkHooks export_fork_hooks{};  // guarded by locks::exports
inline constinit ForkHooks import_fork_hooks{};  // guarded by locks::imports

}  // namespace cistern::core
