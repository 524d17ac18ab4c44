// The live blocks, and PyTorch's statistics of them.
#pragma once

#include <unordered_map>

#include "private_pool.hpp"

namespace cistern::torch {

struct Block {
    size_t size;
    size_t requested_size;
    cudaStream_t stream;
    c10::DeviceIndex device;
    PrivatePool *home = nullptr;  // null for a block of Cistern's own
    bool was_shared = false;      // with another stream
    PoolRef source = nullptr;
};

class Ledger {
public:
    using Stats = c10::CachingDeviceAllocator::DeviceStats;
    using Stat = c10::CachingAllocator::Stat;

    void add(void *address, const Block &block) {
        blocks_.emplace(address, block);
        count(block, &Stat::increase);
    }

    Block remove(void *address) {
        Block block = std::move(at(address));
        blocks_.erase(address);
        count(block, &Stat::decrease);
        return block;
    }

    Block &at(void *address) {
        const auto found = blocks_.find(address);
        TORCH_CHECK(found != blocks_.end(), "invalid device pointer: ", address);
        return found->second;
    }

    [[nodiscard]] std::map<void *, Block> blocks_of(const PrivatePool &pool) const {
        std::map<void *, Block> found;
        for (const auto &[address, block] : blocks_) {
            if (block.home == &pool) found.emplace(address, block);
        }
        return found;
    }

    // Each block as a segment of its own: those of one private pool, or all for the null id.
    [[nodiscard]] auto segments(c10::MempoolId_t id) const {
        std::vector<c10::CachingDeviceAllocator::SegmentInfo> found;
        for (const auto &[address, block] : blocks_) {
            const auto owner = block.home == nullptr ? c10::MempoolId_t{} : block.home->id;
            if (id != c10::MempoolId_t{} && id != owner) continue;
            auto &segment = found.emplace_back();
            segment.device = block.device;
            segment.address = reinterpret_cast<size_t>(address);
            segment.total_size = segment.allocated_size = segment.active_size = block.size;
            segment.requested_size = block.requested_size;
            segment.stream = block.stream;
            segment.is_large = !PrivatePool::is_small(block.size);
            segment.owner_private_pool_id = owner;
            segment.blocks.push_back({block.size, block.requested_size, 0, true, true, nullptr});
        }
        std::ranges::sort(found, {}, &decltype(found)::value_type::address);
        return found;
    }

    Stats &stats(int device) { return stats_[device]; }

    size_t allocated_bytes(int device) {
        return static_cast<size_t>(stats(device).allocated_bytes[0].current);
    }

    void note_held(int device, size_t bytes) {
        Stat &reserved = stats(device).reserved_bytes[0];
        const auto before = static_cast<size_t>(reserved.current);
        bytes >= before ? reserved.increase(bytes - before) : reserved.decrease(before - bytes);
    }

    void reset(int device, void (Stat::*part)()) {
        Stats &all = stats(device);
        for (auto *array : {&all.allocation, &all.active, &all.allocated_bytes, &all.active_bytes,
                            &all.requested_bytes, &all.reserved_bytes}) {
            for (Stat &stat : *array) (stat.*part)();
        }
    }

private:
    // In the sum, and among PyTorch's small or large blocks.
    void count(const Block &block, void (Stat::*change)(size_t)) {
        Stats &all = stats(block.device);
        for (const size_t at :
             {size_t{0}, PrivatePool::is_small(block.size) ? size_t{1} : size_t{2}}) {
            (all.allocation[at].*change)(1);
            (all.active[at].*change)(1);
            (all.allocated_bytes[at].*change)(block.size);
            (all.active_bytes[at].*change)(block.size);
            (all.requested_bytes[at].*change)(block.requested_size);
        }
    }

    std::unordered_map<void *, Block> blocks_;
    std::map<int, Stats> stats_;
};

}  // namespace cistern::torch
