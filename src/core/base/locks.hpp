#pragma once

#include <cistern/plugin/kit.hpp>

#include <chrono>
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

// Where the holder may be waiting for the caller. The result may not own the lock.
inline std::unique_lock<kit::Lock> try_for_a_while(kit::Lock &lock) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
    std::unique_lock held{lock, std::defer_lock};
    kit::wait_until([&] { return held.try_lock() || std::chrono::steady_clock::now() > end; });
    return held;
}

}  // namespace cistern::core::locks
