// The Cistern pools under PyTorch. The caller holds the allocator's lock.
#pragma once

#include <c10/util/Exception.h>

#include <algorithm>
#include <cistern/cistern.hpp>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace cistern::torch {

inline void check(cistern_status status) {
    TORCH_CHECK_WITH(OutOfMemoryError, status != CISTERN_OUT_OF_MEMORY, "CUDA out of memory. ",
                     cistern_last_error());
    TORCH_CHECK(status == CISTERN_OK, "Cistern: ", cistern_last_error());
}

// A pool that PyTorch has once used stays open, and counts in its reserved bytes.
class Pools {
public:
    // The spec of a device's shared pool is pattern, with its number in place of each mark.
    Pools(std::string pattern, std::string mark)
        : pattern_{std::move(pattern)}, mark_{std::move(mark)} {}

    // For this thread's allocations on that pool's device; null for the shared one.
    void use(cistern_pool *pool) {
        scope_ = {};
        if (pool == nullptr) return;
        const Pool own{pool};
        scope_ = {pool, own.info().device};
        add(own, scope_.device);
    }

    cistern_pool *for_allocation(int device) {
        return scope_.pool != nullptr && scope_.device == device ? scope_.pool : shared(device);
    }

    cistern_pool *shared(int device) {
        cistern_pool *&pool = devices_[device].shared;
        if (pool != nullptr) return pool;
        std::string spec = pattern_;
        for (size_t at = 0; (at = spec.find(mark_)) != std::string::npos;)
            spec.replace(at, mark_.size(), std::to_string(device));
        check(cistern_pool_open(spec.c_str(), &pool));
        add(Pool{pool}, device);
        return pool;
    }

    void allow_peer(int device, int peer) {
        devices_[device].peers.insert(peer);
        for (const Pool &pool : devices_[device].all)
            check(cistern_pool_allow_peer(pool.get(), peer));
    }

    size_t held_bytes(int device) {
        size_t bytes = 0;
        for (const Pool &pool : devices_[device].all) bytes += pool.stats().held_bytes;
        return bytes;
    }

    [[nodiscard]] std::vector<Pool> all() const {
        std::vector<Pool> pools;
        for (const auto &[number, device] : devices_)
            pools.insert(pools.end(), device.all.begin(), device.all.end());
        return pools;
    }

private:
    struct Device {
        cistern_pool *shared = nullptr;
        std::vector<Pool> all;
        std::set<int> peers;
    };

    struct Scope {
        cistern_pool *pool;
        int device;
    };

    void add(const Pool &pool, int number) {
        Device &device = devices_[number];
        if (std::ranges::find(device.all, pool) != device.all.end()) return;
        device.all.push_back(pool);
        for (const int peer : device.peers) cistern_pool_allow_peer(pool.get(), peer);
    }

    static inline thread_local Scope scope_{};
    std::string pattern_;
    std::string mark_;
    std::map<int, Device> devices_;
};

}  // namespace cistern::torch
