#include "src/core/runtime.hpp"

#include <algorithm>

#include "src/core/address_map.hpp"
#include "src/core/brackets.hpp"
#include "src/core/error.hpp"
#include "src/core/locks.hpp"
#include "src/core/open_pools.hpp"
#include "src/core/pressure.hpp"
#include "src/core/provider.hpp"
#include "src/core/regions.hpp"
#include "src/core/threads.hpp"
#include "src/platform/library.hpp"
#include "src/platform/process.hpp"

namespace cistern::core {
namespace {

constinit std::atomic<bool> pinned{false};

// The handlers may be registered several times, and then the newest of each does the work.
constinit thread_local unsigned fork_depth = 0;

void call_hooks(void (*ForkHooks::*moment)()) {
    for (const ForkHooks *hooks : {&export_fork_hooks, &import_fork_hooks}) {
        if (hooks->*moment != nullptr) (hooks->*moment)();
    }
}

void before_fork() {
    if (fork_depth++ != 0) return;
    locks::pools.lock();
    pause_pools();
    for (kit::Lock *lock : locks::inner) lock->lock();
    call_hooks(&ForkHooks::before);
}

void unlock_all() {
    for (kit::Lock *lock : locks::inner) lock->unlock();
    resume_pools();
    locks::pools.unlock();
}

void after_fork() {
    if (--fork_depth != 0) return;
    call_hooks(&ForkHooks::in_parent);
    unlock_all();
}

void after_fork_in_child() {
    if (--fork_depth != 0) return;
    unlock_all();
    ++fork_generation;
    reserve_driver_ranges();
    mark_inherited_providers();
    mark_inherited_pools();
    forget_other_threads();
    call_hooks(&ForkHooks::in_child);
    forget_borrowers();
    PressureCallbacks::forget_running();
    RegionCallbacks::forget_running();
}

}  // namespace

void start_runtime() {
    // Not inside run_once: this takes the loader's lock, whose holder may be waiting there.
    if (!pinned.exchange(true)) platform::pin_own_module();
    platform::run_once([] {
        start_threads(detach_thread);
        platform::on_fork(before_fork, after_fork, after_fork_in_child);
    });
}

cistern_status precede_fork_handlers(const void *library) {
    static constinit std::array<std::atomic<const void *>, 16> preceded{};
    if (std::find(preceded.begin(), preceded.end(), library) != preceded.end()) return CISTERN_OK;
    if (!platform::on_fork(before_fork, after_fork, after_fork_in_child))
        return fail(CISTERN_OUT_OF_MEMORY, "the host has no memory for a fork handler");
    for (std::atomic<const void *> &place : preceded) {
        if (const void *none = nullptr; place.compare_exchange_strong(none, library)) break;
    }
    return CISTERN_OK;
}

}  // namespace cistern::core
