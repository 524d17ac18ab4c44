// The Cistern pools under PyTorch. The caller holds the allocator's lock.
#pragma once

#include <c10/util/Exception.h>

#include <algorithm>
#include <cistern/cistern.hpp>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace cistern::torch {

inline void check(cistern_status status) {
    TORCH_CHECK_WITH(OutOfMemoryError, status != CISTERN_OUT_OF_MEMORY, "CUDA out of memory. ",
                     cistern_last_error());
    TORCH_CHECK(status == CISTERN_OK, "Cistern: ", cistern_last_error());
}

// Blocks and scopes share it, so a pool that Python has closed goes with the last of them.
using PoolRef = std::shared_ptr<const Pool>;

class Pools {
public:
    // The spec of a device's shared pool is pattern, with its number in place of each mark.
    Pools(std::string pattern, std::string mark)
        : pattern_{std::move(pattern)}, mark_{std::move(mark)} {}

    // These two return a reference that may be the last, for the caller to drop without the lock.

    // For this thread's allocations on that pool's device; null for the shared one.
    PoolRef use(cistern_pool *pool) {
        if (pool == nullptr) return std::exchange(scope_, {}).pool;
        const int device = Pool{pool}.info().device;
        PoolRef &known = open_in_python_[pool];
        if (known == nullptr) known = add(Pool{pool}, device);
        return std::exchange(scope_, {known, device}).pool;
    }

    PoolRef forget(cistern_pool *pool) {
        auto node = open_in_python_.extract(pool);
        return node.empty() ? nullptr : std::move(node.mapped());
    }

    const PoolRef &for_allocation(int device) {
        return scope_.pool != nullptr && scope_.device == device ? scope_.pool : shared(device);
    }

    const PoolRef &shared(int device) {
        PoolRef &pool = devices_[device].shared;
        if (pool != nullptr) return pool;
        std::string spec = pattern_;
        for (size_t at = 0; (at = spec.find(mark_)) != std::string::npos;)
            spec.replace(at, mark_.size(), std::to_string(device));
        cistern_pool *opened = nullptr;
        check(cistern_pool_open(spec.c_str(), &opened));
        return pool = add(Pool{opened}, device);
    }

    void allow_peer(int device, int peer) {
        devices_[device].peers.insert(peer);
        for (const PoolRef &pool : on(device)) check(cistern_pool_allow_peer(pool->get(), peer));
    }

    size_t held_bytes(int device) {
        size_t bytes = 0;
        for (const PoolRef &pool : on(device)) bytes += pool->stats().held_bytes;
        return bytes;
    }

    std::vector<PoolRef> all() {
        std::vector<PoolRef> pools;
        for (const auto &[number, device] : devices_)
            std::ranges::move(on(number), std::back_inserter(pools));
        return pools;
    }

private:
    struct Device {
        PoolRef shared;
        std::vector<std::weak_ptr<const Pool>> all;
        std::set<int> peers;
    };

    struct Scope {
        PoolRef pool;
        int device;
    };

    std::vector<PoolRef> on(int device) {
        std::vector<PoolRef> pools;
        std::erase_if(devices_[device].all, [&](const auto &weak) {
            PoolRef pool = weak.lock();
            if (pool == nullptr) return true;
            pools.push_back(std::move(pool));
            return false;
        });
        return pools;
    }

    PoolRef add(const Pool &pool, int number) {
        for (const PoolRef &known : on(number)) {
            if (*known == pool) return known;
        }
        Device &device = devices_[number];
        auto added = std::make_shared<const Pool>(pool);
        device.all.push_back(added);
        for (const int peer : device.peers) cistern_pool_allow_peer(pool.get(), peer);
        return added;
    }

    static inline thread_local Scope scope_{};
    std::string pattern_;
    std::string mark_;
    std::map<int, Device> devices_;
    std::map<cistern_pool *, PoolRef> open_in_python_;
};

}  // namespace cistern::torch
