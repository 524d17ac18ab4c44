#include "src/debug/exit.hpp"

#include <charconv>

#include "src/core/base/assembly.hpp"
#include "src/core/base/locks.hpp"
#include "src/core/base/log.hpp"
#include "src/core/block/call_sites.hpp"
#include "src/core/block/usage_report.hpp"
#include "src/core/open/open_pools.hpp"
#include "src/core/spec/text.hpp"
#include "src/platform/stack.hpp"

namespace cistern::debug {
namespace {

// Of the process that has asked. A forked child would take its parent's blocks for leaks.
constinit std::atomic<uint64_t> leak_generation{0};

constinit std::atomic<uint64_t> fault_generation{0};
constinit std::atomic<int> fault_status{0};

bool comes_free(kit::Lock &lock) {
    return core::locks::try_for_a_while(lock).owns_lock();
}

void list_sites(const core::CallSites &sites) {
    constexpr size_t most = 20;
    const auto holders = sites.holders();
    for (const std::string &line : std::span{holders}.first(std::min(holders.size(), most)))
        core::log(CISTERN_LOG_ERROR, "  %s", line.c_str());
    if (holders.size() > most)
        core::log(CISTERN_LOG_ERROR, "  and the rest from %zu more places", holders.size() - most);
}

bool report_leaks(cistern_pool &pool) {
    core::Holding live;
    pool.ops.count(pool.state, &live.blocks, &live.bytes);
    if (live.blocks == 0) return false;
    core::fail(CISTERN_OK, "%s: %s leaked in %zu block%s", core::title_of(pool).data(),
               kit::SizeText{live.bytes}.c_str(), live.blocks, live.blocks == 1 ? "" : "s");
    core::append_holders(pool);
    core::log(CISTERN_LOG_ERROR, "%s", cistern_last_error());
    note_fault();
    if (const auto *sites = pool.extensions.find<core::CallSites>())
        core::guarded([&] { list_sites(*sites); });
    return false;
}

// Unlike a handler of atexit, it runs after the destructors of all static objects, which may free.
[[gnu::destructor(101)]] void report_late() {
    if (leak_generation == core::fork_generation) report_on_each_pool(report_leaks);
    if (fault_status != 0 && fault_generation == core::fork_generation)
        platform::fail_at_end(fault_status);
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

void read_fault_status() {
    const char *given = platform::environment("CISTERN_FAULT_STATUS");
    const std::string_view text = given == nullptr ? "0" : given;
    uint8_t status = 0;
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), status);
    if (error != std::errc{} || stop != text.data() + text.size())
        throw core::Error{CISTERN_INVALID_ARGUMENT,
                          "CISTERN_FAULT_STATUS=" + core::in_quotes(text) +
                              " must be an exit status, from 0 to 255"};
    fault_status = status;
}

void note_fault() {
    fault_generation = core::fork_generation;
}

void report_leaks_at_exit() {
    leak_generation = core::fork_generation;
}

}  // namespace cistern::debug
