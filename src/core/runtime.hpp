#pragma once

namespace cistern::core {

// Installs the thread-exit and fork hooks. Loading the library does nothing, so each call that can
// be a program's first, and that takes a lock, makes this one before.
void start_runtime();

}  // namespace cistern::core
