#pragma once

#include <cistern/plugin/kit.hpp>

#include <mutex>

// Every lock of the core, in the order in which they may be taken. A pool's own lock comes after
// `pools` and before the rest. An extension's has its place by its LockRank. A fork takes them all.
namespace cistern::core::locks {

inline constinit kit::Lock pools;  // the open pools, and each thread's state in them
inline constinit kit::Lock labels;
inline constinit kit::Lock regions;
inline constinit kit::Lock tables;  // plugins, providers and lists of streams; held for no call out
inline constinit kit::Lock loader;  // over a walk of the loaded libraries
inline constinit kit::Lock log;
inline constinit kit::Lock address_map;
inline constinit kit::Lock bookkeeping;

}  // namespace cistern::core::locks
