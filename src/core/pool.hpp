#pragma once

#include <cistern/migration.h>
#include <cistern/plugin/plugin.h>

#include "src/core/advised_blocks.hpp"
#include "src/core/companions.hpp"
#include "src/core/gate.hpp"
#include "src/core/pages.hpp"
#include "src/core/provider.hpp"
#include "src/core/recorded_streams.hpp"
#include "src/core/regions.hpp"
#include "src/core/threads.hpp"

namespace cistern::core {

enum class PoolMode : uint8_t {
    closed,
    open,
    watched,    // open, and calls must look at its gate, its advice and its recorded streams
    inherited,  // see cistern_provider::inherited
    guests,     // no pool, but the owner of every range that is a Guest
};

// The keys that say how a pool shares.
struct SharingSettings {
    bool is_shareable = false;
    bool moves_pages = false;  // then no importer may cache a page that has no exported block
    size_t cache_bytes = 0;
    size_t cache_pages = 0;
    uint64_t timeout_ms = 0;
};

// A pool's provider. Those that it had on other devices are kept: its addresses and its user's
// streams are theirs, and another thread may be looking at one.
class PoolProvider {
public:
    [[nodiscard]] cistern_provider *get() const { return current_.load(std::memory_order_acquire); }
    cistern_provider *operator->() const { return get(); }
    cistern_provider &operator*() const { return *get(); }

    [[nodiscard]] const std::vector<ProviderReference> &all() const { return all_; }
    cistern_provider &keep(ProviderReference provider) {
        return *all_.emplace_back(std::move(provider));
    }
    // It must be one that is kept.
    void use(cistern_provider &provider) { current_ = &provider; }

    void reset() {
        current_ = nullptr;
        all_.clear();
    }

private:
    std::atomic<cistern_provider *> current_{nullptr};
    std::vector<ProviderReference> all_;
};

// All that the core calls a pool through.
struct PoolTables {
    void *state = nullptr;
    cistern_pool_ops ops{};
    // A group that is absent is all zero.
    cistern_pool_stream_ops streams{};
    cistern_pool_thread_ops threads{};
    cistern_pool_quiesce_ops quiesce{};
    cistern_pool_capture_ops captures{};
    cistern_pool_walk_ops walk{};
    cistern_pool_placement_ops placement{};
    cistern_pool_rebinding_ops rebinding{};
};

// What the fast paths read, together on one cache line.
struct PoolHead {
    std::atomic<PoolMode> mode{PoolMode::closed};
    uint32_t thread_slot = 0;
    std::atomic<uint32_t> heap_slot{0};  // the same while it is an open heap, else 0
    std::atomic<uint32_t> free_slot{0};  // the same as heap_slot, but 0 if frees must be announced
    size_t least_alignment = 0;
    std::atomic<int32_t> device{-1};
    std::atomic<uint32_t> alloc_slot{0};     // the same as heap_slot, but 0 if it checks_allocs
    std::atomic<bool> checks_allocs{false};  // for a reset of the device; set under locks::tables
};

class Layer;

}  // namespace cistern::core

// Never freed, only reissued, so a stale handle is an error and not a fault.
struct cistern_pool : cistern::core::PoolHead, cistern::core::PoolTables {
    cistern::core::Layer *layer = nullptr;  // the outermost; then the tables are its
    cistern::core::SharingSettings sharing;
    cistern::core::Companions companions;

    cistern::core::PoolProvider provider;
    cistern_provider_info provider_info{};  // the copy that the pool's ops see
    bool has_exact_sizes = false;           // a block is as long as was asked for, to the byte
    bool is_paged = false;                  // they were given the virtual memory group
    std::string backing_reason;
    std::string name;  // empty if it has none
    std::string canonical_spec;
    cistern::core::Keys keys;  // the pool's and the core's
    cistern_options options;
    cistern::core::RecordedStreams recorded;
    cistern::core::AdvisedBlocks advised;
    cistern::core::Regions regions{*this};
    cistern::core::Pages pages;
    cistern::core::Gate gate;

    // Guarded by locks::tables. The first two are never unset while it is open.
    bool is_watched = false;
    bool announces_frees = false;
    cistern_progress_callback progress_callback = nullptr;
    void *progress_data = nullptr;

    size_t limit_bytes = SIZE_MAX;
    std::atomic<size_t> promised_bytes{0};  // held, or being asked of the provider
    std::atomic<size_t> held_bytes{0};
    std::atomic<size_t> peak_held_bytes{0};
    std::atomic<size_t> moved_pages{0};
    std::atomic<size_t> imported_bytes{0};

    std::atomic<size_t> capture_count{0};  // not yet released
    std::atomic<size_t> open_captures{0};
    std::atomic<size_t> visitors{0};  // see visit_open_pools

    // Guarded by locks::pools.
    uint64_t serial = 0;
    size_t references = 0;
    cistern_pool *next = nullptr;
};

namespace cistern::core {

void set_mode(cistern_pool &pool, PoolMode mode);

// For an open pool: after its gate has changed, when its frees first need watching or announcing,
// and when its allocations first need checking.
void refresh_mode(cistern_pool &pool);
void watch_frees(cistern_pool &pool);
void announce_frees(cistern_pool &pool);
void check_every_alloc(cistern_pool &pool);

// CISTERN_OK unless the pool is null or closed.
cistern_status check_open(const cistern_pool *pool, const char *function);

// The same, and it is not inherited either.
cistern_status check_usable(const cistern_pool *pool, const char *function);

// Of the pool's held bytes, those that a suspend has given back.
inline size_t suspended_part(const cistern_pool &pool, size_t held_bytes) {
    return pool.gate.is_suspended() ? std::min(held_bytes, pool.pages.dropped_bytes.load()) : 0;
}

void *attach_thread(cistern_pool &pool);

// thread_in at no cost, for an open pool on a thread that has a shortcut and a state in it; else
// null.
inline void *usual_thread_in(const cistern_pool &pool) {
    ThreadState *thread = nullptr;
    const bool is_usual =
        find_shortcut(thread) && pool.mode.load(std::memory_order_relaxed) == PoolMode::open;
    return is_usual ? thread->slots[pool.thread_slot] : nullptr;
}

// The same, and the pool is a heap: see pools/heap/fast_path.hpp.
// slot is its alloc_slot or its free_slot.
inline void *thread_in_heap(const std::atomic<uint32_t> &slot) {
    ThreadState *thread = nullptr;
    return find_shortcut(thread) ? thread->slots[slot.load(std::memory_order_relaxed)] : nullptr;
}

// release() is the pool's free of ptr.
template <typename Release>
cistern_status announced_free(const cistern_pool &pool, const void *ptr, const Release &release) {
    if (!pool.companions.may_be_attached_to(ptr)) return release();
    return pool.companions.surround(
        [ptr](Companion &companion, const Companion::Release &inner) {
            return companion.free(ptr, inner);
        },
        release);
}

// The `thread` argument of the pool's ops.
inline void *thread_in(cistern_pool &pool) {
    if (const ThreadState *thread = current_thread) [[likely]] {
        if (void *state = thread->slots[pool.thread_slot]) [[likely]]
            return state;
    }
    return attach_thread(pool);
}

}  // namespace cistern::core
