// What happens once in a process, and at each fork.

#include <algorithm>

#include "src/core/alloc/brackets.hpp"
#include "src/core/alloc/pressure.hpp"
#include "src/core/map/address_map.hpp"
#include "src/core/open/open_pools.hpp"
#include "src/platform/library.hpp"
#include "src/platform/process.hpp"

namespace cistern::assembly {
namespace {

using namespace core;

constinit std::atomic<bool> pinned{false};

// The handlers may be registered several times, and then the newest of each does the work.
constinit thread_local unsigned fork_depth = 0;

void call_hooks(void (*ExtensionType::*moment)()) {
    for (const ExtensionType *type : extensions) {
        if (type->*moment != nullptr) (type->*moment)();
    }
}

void before_fork() {
    if (fork_depth++ != 0) return;
    locks::pools.lock();
    pause_pools();
    visit_inner_locks(std::mem_fn(&kit::Lock::lock));
    call_hooks(&ExtensionType::before_fork);
}

void unlock_all() {
    visit_inner_locks(std::mem_fn(&kit::Lock::unlock));
    resume_pools();
    locks::pools.unlock();
}

void after_fork() {
    if (--fork_depth != 0) return;
    call_hooks(&ExtensionType::after_fork_in_parent);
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
    call_hooks(&ExtensionType::after_fork_in_child);
    forget_borrowers();
    PressureCallbacks::forget_running();
    RegionCallbacks::forget_running();
}

}  // namespace

void start_runtime() {
    // Not inside run_once: this takes the loader's lock, whose holder may be waiting there.
    if (!pinned.exchange(true)) platform::pin_own_module();
    platform::run_once([] {
        for (size_t index = 0; index < extensions.size(); ++index) extensions[index]->index = index;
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

}  // namespace cistern::assembly
