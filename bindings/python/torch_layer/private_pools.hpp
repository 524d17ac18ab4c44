// The private pools, and which allocations go to each.
#pragma once

#include <list>

#include "private_pool.hpp"

namespace cistern::torch {

class PrivatePools {
public:
    // A pool allocates under it, and may so come to release_unused.
    using Lock = std::unique_lock<std::recursive_mutex>;
    Lock lock() { return Lock{lock_}; }

    // It needs no lock.
    [[nodiscard]] bool has_routes() const { return route_count_ != 0; }

    PrivatePool &ensure(DeviceIndex device, MempoolId_t id) {
        return pools_.try_emplace({device, id}, device, id).first->second;
    }

    PrivatePool &at(DeviceIndex device, MempoolId_t id) {
        const auto found = pools_.find({device, id});
        TORCH_CHECK(found != pools_.end(), "there is no such private pool");
        return found->second;
    }

    void begin(DeviceIndex device, MempoolId_t id, std::function<bool(cudaStream_t)> filter) {
        const Key key{device, id};
        TORCH_CHECK(std::ranges::find(routes_, key, &Route::key) == routes_.end(),
                    "beginAllocateToPool: already recording to that pool");
        PrivatePool &pool = ensure(device, id);
        if (routes_.empty() && pool.held_back_count() != 0) pool.settle();
        ++pool.users;
        routes_.push_front({key, std::move(filter)});
        ++route_count_;
    }

    void end(DeviceIndex device, MempoolId_t id) {
        const Key key{device, id};
        TORCH_CHECK(routes_.remove_if([&](const Route &route) { return route.key == key; }),
                    "endAllocatePool: not currently recording to that pool");
        --route_count_;
    }

    // The pool that a block goes to, if any.
    PrivatePool *route(const Block &block) {
        for (const Route &candidate : routes_) {
            if (candidate.key.first != block.device() || !candidate.filter(block.stream)) continue;
            PrivatePool &pool = pools_.at(candidate.key);
            // A MemPool's scope may last long, and is no capture.
            if (pool.held_back_count() >= 16 && routes_.size() == 1 &&
                c10::cuda::currentStreamCaptureStatusMayInitCtx() == c10::cuda::CaptureStatus::None)
                pool.settle();
            return &pool;
        }
        return nullptr;
    }

    // Null if none can.
    void *lend(Block &block) {
        // Each try may end with others released.
        std::vector<Key> lenders;
        for (const auto &[key, pool] : pools_) {
            if (key.first == block.device() && pool.lends && pool.users != 0)
                lenders.push_back(key);
        }
        for (const Key &key : lenders) {
            if (void *address = pools_.at(key).lend(block)) return address;
        }
        return nullptr;
    }

    void release_unused() {
        if (!routes_.empty()) return;
        for (auto next = pools_.begin(); next != pools_.end();) {
            PrivatePool &pool = next->second;
            if (pool.users == 0) pool.release_idle_memory();
            if (pool.held_back_count() != 0) pool.settle();
            next = pool.users == 0 && pool.live().empty() ? pools_.erase(next) : std::next(next);
        }
    }

private:
    using Key = std::pair<DeviceIndex, MempoolId_t>;

    struct Route {
        Key key;
        std::function<bool(cudaStream_t)> filter;
    };

    std::recursive_mutex lock_;
    std::atomic<size_t> route_count_{0};
    std::map<Key, PrivatePool> pools_;
    std::list<Route> routes_;  // the newest first
};

}  // namespace cistern::torch
