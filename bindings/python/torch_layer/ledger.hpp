// The live blocks, in shards that threads seldom meet in.
#pragma once

#include <c10/util/flat_hash_map.h>

#include <cistern/plugin/kit.hpp>

#include "sources.hpp"

namespace cistern::torch {

struct Partition;

struct Block {
    size_t size;
    size_t requested_size;
    cudaStream_t stream;
    SourceRef source;                 // whose regions it lies in
    std::shared_ptr<Partition> home;  // null unless it is a private pool's
    MempoolId_t id{};                 // that pool's
    Context context;
    bool was_shared = false;  // with another stream

    [[nodiscard]] DeviceIndex device() const { return source->owner.device; }
};

using Blocks = std::map<void *, Block>;

class Ledger {
public:
    void add(void *address, Block &&block) {
        Shard &shard = shard_of(address);
        const std::lock_guard lock{shard.lock};
        shard.blocks.emplace(address, std::move(block));
    }

    // With unless_private, it leaves a private pool's block, and gives none.
    std::optional<Block> remove(void *address, bool unless_private) {
        Shard &shard = shard_of(address);
        const std::lock_guard lock{shard.lock};
        const auto found = shard.find(address);
        if (unless_private && found->second.home != nullptr) return std::nullopt;
        std::optional block{std::move(found->second)};
        shard.blocks.erase(found);
        return block;
    }

    // Returns use(block), which must be brief.
    template <typename Use>
    auto with(const void *address, Use use) {
        Shard &shard = shard_of(address);
        const std::lock_guard lock{shard.lock};
        return use(shard.find(address)->second);
    }

    // Null if it has none, or is no block of PyTorch's.
    Context context_of(const void *address) {
        Shard &shard = shard_of(address);
        const std::lock_guard lock{shard.lock};
        const auto found = shard.blocks.find(address);
        return found == shard.blocks.end() ? nullptr : found->second.context;
    }

    Blocks all() {
        Blocks blocks;
        for (Shard &shard : shards_) {
            const std::lock_guard lock{shard.lock};
            for (const auto &[address, block] : shard.blocks)
                blocks.emplace(const_cast<void *>(address), block);
        }
        return blocks;
    }

private:
    using Map = ska::flat_hash_map<const void *, Block>;

    struct alignas(64) Shard {
        Map::iterator find(const void *address) {
            const auto found = blocks.find(address);
            TORCH_CHECK(found != blocks.end(), "invalid device pointer: ", address);
            return found;
        }

        kit::Lock lock;
        Map blocks;
    };

    // The blocks of one slab, and so of one thread, share a shard.
    Shard &shard_of(const void *address) {
        constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
        return shards_[(reinterpret_cast<uintptr_t>(address) >> 16) * golden_ratio >> 56];
    }

    std::array<Shard, 256> shards_;
};

}  // namespace cistern::torch
