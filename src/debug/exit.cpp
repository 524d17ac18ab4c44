#include "src/debug/exit.hpp"

#include "src/core/base/assembly.hpp"
#include "src/core/base/locks.hpp"
#include "src/core/base/log.hpp"
#include "src/core/block/labels.hpp"
#include "src/core/block/usage_report.hpp"
#include "src/core/open/open_pools.hpp"

namespace cistern::debug {
namespace {

// Of the process that has asked. A forked child would take its parent's blocks for leaks.
constinit std::atomic<uint64_t> leak_generation{0};

bool comes_free(kit::Lock &lock) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(200);
    bool is_taken = false;
    kit::wait_until(
        [&] { return (is_taken = lock.try_lock()) || std::chrono::steady_clock::now() > end; });
    if (is_taken) lock.unlock();
    return is_taken;
}

bool report_leaks(cistern_pool &pool) {
    core::Holding live;
    pool.ops.count(pool.state, &live.blocks, &live.bytes);
    if (live.blocks == 0) return false;
    core::fail(CISTERN_OK, "%s: %s leaked in %zu block%s", core::title_of(pool).data(),
               kit::SizeText{live.bytes}.c_str(), live.blocks, live.blocks == 1 ? "" : "s");
    core::append_holders(pool);
    core::log(CISTERN_LOG_ERROR, "%s", cistern_last_error());
    return false;
}

// Unlike a handler of atexit, it runs after the destructors of all static objects, which may free.
[[gnu::destructor(101)]] void report_late() {
    if (leak_generation == core::fork_generation) report_on_each_pool(report_leaks);
}

}  // namespace

void report_on_each_pool(bool (*visit)(cistern_pool &)) {
    // The exit may have come from a signal handler or the log's callback, with a lock held.
    bool are_free = comes_free(core::locks::pools);
    core::visit_inner_locks([&](kit::Lock &lock) { are_free = are_free && comes_free(lock); });
    if (!are_free) return;
    // What the callback writes to may have been destroyed.
    cistern_log_set_callback(nullptr, nullptr);
    core::visit_open_pools(visit);
}

void report_leaks_at_exit() {
    leak_generation = core::fork_generation;
}

}  // namespace cistern::debug
