#include "src/debug/exit.hpp"

#include <cstdlib>

#include "src/core/base/assembly.hpp"
#include "src/core/base/locks.hpp"
#include "src/core/base/log.hpp"
#include "src/core/open/open_pools.hpp"
#include "src/debug/guard.hpp"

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

void report(bool (*visit)(cistern_pool &)) {
    // The exit may have come from a signal handler or the log's callback, with a lock held.
    bool are_free = comes_free(core::locks::pools);
    core::visit_inner_locks([&](kit::Lock &lock) { are_free = are_free && comes_free(lock); });
    if (!are_free) return;
    // What the callback writes to may have been destroyed.
    cistern_log_set_callback(nullptr, nullptr);
    core::visit_open_pools(visit);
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

// The host would fault on a buffer that has been freed, or on pinned memory after a device's reset.
bool check_guards(cistern_pool &pool) {
    const cistern_provider &provider = *pool.provider;
    const bool may_be_gone = is_borrowed(provider) || core::is_present(provider.fallback) ||
                             provider.info.kind == CISTERN_MEMORY_PINNED;
    if (Guard *guard = pool.extensions.find<Guard>(); guard != nullptr && !may_be_gone)
        guard->check_all(Ledger::IfClaimed::pass_over);
    return false;
}

// Unlike a handler of atexit, it runs after the destructors of all static objects, which may free.
[[gnu::destructor(101)]] void report_late() {
    if (leak_generation == core::fork_generation) report(report_leaks);
}

}  // namespace

void report_leaks_at_exit() {
    leak_generation = core::fork_generation;
}

// The newest handler runs first, so this one comes before the driver's.
void check_guards_at_exit(const cistern_pool &pool) {
    static constinit std::array<std::atomic<bool>, 2> has_handler{};
    std::atomic<bool> &has_one =
        has_handler[pool.provider->info.kind == CISTERN_MEMORY_HOST ? 0 : 1];
    if (!has_one && !has_one.exchange(true)) (void)std::atexit([] { report(check_guards); });
}

}  // namespace cistern::debug
