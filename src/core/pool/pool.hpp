#pragma once

#include "src/core/base/threads.hpp"
#include "src/core/pool/mappings.hpp"
#include "src/core/provider/resets.hpp"

namespace cistern::core {

// What a pool was opened with, and what followed from that. None of it changes while it is open.
struct PoolSettings {
    std::string name;  // empty if it has none
    std::string canonical_spec;
    Keys keys;  // the pool's, the core's and the extensions'
    cistern_options options;
    std::string backing_reason;
    bool is_paged = false;  // it was given the virtual memory group
    bool moves_pages = false;
    bool is_shareable = false;
    bool has_exact_sizes = false;  // a block is as long as was asked for, to the byte
    bool needs_call_sites = false;
};

struct BracketCounts {
    std::atomic<size_t> open{0};
    std::atomic<size_t> unreleased{0};  // partitions too
};

// A pool's place among the open ones, or the closed. Only open_pools.cpp changes it.
struct Listing {
    std::atomic<size_t> visitors{0};  // see visit_open_pools
    // It goes to 0 and back only under locks::pools.
    std::atomic<size_t> references{0};
    uint64_t serial = 0;           // never 0 or another's, and fixed while the pool is open
    cistern_pool *next = nullptr;  // guarded by that lock
};

}  // namespace cistern::core

// Never freed, only reissued, so a stale handle is an error and not a fault.
struct cistern_pool : cistern::core::PoolHead, cistern::core::PoolTables {
    cistern::core::Extensions extensions;
    cistern::core::PoolProvider provider;
    cistern::core::Accounting accounting;
    cistern::core::ExclusiveAccess access;
    cistern::core::Mappings mappings{this, *this, provider, accounting, access, extensions};
    cistern::core::PoolSettings settings;
    cistern::core::BracketCounts brackets;
    cistern::core::Listing listing;

    // For an extension that attaches to blocks: it counts each one here, and then hears of its
    // free. Throws std::bad_alloc.
    cistern::core::BlockFilter &watch_blocks() {
        announce_frees();
        return extensions.filter();
    }
};

namespace cistern::core {

// For an open pool, after its access has changed.
void refresh_mode(cistern_pool &pool);

// CISTERN_OK unless the pool is null or closed.
cistern_status check_open(const cistern_pool *pool, const char *function);

// The same, and it is not inherited either.
cistern_status check_usable(const cistern_pool *pool, const char *function);

// For a call that is about to give out, or touch, the pool's memory, and may not meet the provider.
inline cistern_status check_memory(const cistern_pool &pool) {
    return pool.checks_allocs.load(std::memory_order_relaxed) ? check_reset(*pool.provider)
                                                              : CISTERN_OK;
}

// Whether a pool of this memory could take any under that limit.
cistern_status check_limit(size_t limit_bytes, const cistern_provider_info &info);

// Whether its device has been reset. If so, the pool gives no further block.
bool notice_reset(cistern_pool &pool);

// All but what is live.
inline cistern_stats held_stats(const cistern_pool &pool) {
    return pool.accounting.stats(pool.access.is_suspended() ? pool.mappings.dropped_bytes() : 0);
}

// Ends its extensions, and then its state.
void destroy_state(cistern_pool &pool);

// The `thread` argument of the pool's ops.
void *thread_in(cistern_pool &pool);

// The same at no cost, for an open pool on a thread that is in the table and has a state in it;
// else null.
inline void *usual_thread_in(const cistern_pool &pool) {
    ThreadState *thread = nullptr;
    const bool is_usual =
        find_in_table(thread) && pool.mode.load(std::memory_order_relaxed) == PoolMode::open;
    return is_usual ? thread->slots[pool.thread_slot] : nullptr;
}

}  // namespace cistern::core
