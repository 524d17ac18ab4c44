#include "src/core/runtime.hpp"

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

constexpr std::array inner_locks{&locks::exports, &locks::imports,     &locks::names,
                                 &locks::regions, &locks::tables,      &locks::loader,
                                 &locks::log,     &locks::address_map, &locks::bookkeeping};

constinit std::atomic<bool> pinned{false};

void before_fork() {
    locks::pools.lock();
    pause_pools();
    for (kit::Lock *lock : inner_locks) lock->lock();
}

void after_fork() {
    for (kit::Lock *lock : inner_locks) lock->unlock();
    resume_pools();
    locks::pools.unlock();
}

void after_fork_in_child() {
    after_fork();
    mark_inherited_providers();
    mark_inherited_pools();
    if (sharing_fork_hook != nullptr) sharing_fork_hook();
    forget_other_threads();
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

}  // namespace cistern::core
