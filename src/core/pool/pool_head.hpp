// A pool's first cache line, which is all that the fast paths read of it, and the tables behind it.
#pragma once

#include <cistern/plugin/plugin.h>

#include "src/core/base/locks.hpp"

namespace cistern::core {

enum class PoolMode : uint8_t {
    closed,
    open,
    exclusive,  // open, but suspended or in an operation, so calls must look at its access
    inherited,  // see cistern_provider::inherited
    imported,   // no pool, but the owner of every ImportedRange
};

// Each slot indexes ThreadState::slots, where slot 0 is always null. So a fast path is turned off
// by setting its slot to 0, and needs no other test.
struct PoolHead {
    std::atomic<PoolMode> mode{PoolMode::closed};
    uint32_t thread_slot = 0;
    std::atomic<uint32_t> cache_slot{0};  // the same while it is open and has_inline_caches
    std::atomic<uint32_t> free_slot{0};   // the same as cache_slot, unless it announces_frees
    size_t least_alignment = 0;
    std::atomic<int32_t> device{-1};
    std::atomic<uint32_t> alloc_slot{0};  // the same as cache_slot, unless it checks_allocs

    // Set under locks::tables, and never unset while it is open.
    std::atomic<bool> checks_allocs{false};  // for a reset of the device
    bool announces_frees = false;            // to its extensions
    bool has_inline_caches = false;

    void set_mode(PoolMode next) {
        cache_slot = next == PoolMode::open && has_inline_caches ? thread_slot : 0;
        free_slot = announces_frees ? 0 : cache_slot.load();
        alloc_slot = checks_allocs ? 0 : cache_slot.load();
        mode = next;
    }

    void announce_frees() {
        const std::lock_guard lock{locks::tables};
        announces_frees = true;
        free_slot = 0;
    }

    void check_every_alloc() {
        const std::lock_guard lock{locks::tables};
        checks_allocs = true;
        alloc_slot = 0;
    }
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
    cistern_pool_peak_ops peak{};
    cistern_pool_resizing_ops resizing{};
    cistern_pool_partition_ops partitions{};
};

}  // namespace cistern::core
