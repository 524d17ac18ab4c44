// What PyTorch calls a private pool: the memory of one or more graphs, or of a MemPool. Its blocks
// serve only each other, on the stream that they were made for, and so each stream has a partition.
#pragma once

#include "ledger.hpp"
#include "segment_heap.hpp"

namespace cistern::torch {

struct Partition {
    cudaStream_t stream;
    SourceRef source;
    Pool heap;                            // the source's pool, or one on its blocks
    cistern_partition *handle = nullptr;  // null once it is released
};

class PrivatePool {
public:
    PrivatePool(DeviceIndex device, MempoolId_t id) : owner_{device, std::move(id)} {}

    // These three fill in the block.

    void *take(Sources &sources, Block &block) {
        choose_home(sources, block);
        void *address = nullptr;
        check(cistern_partition_alloc(block.home->handle, heap_bytes(block), 0, &address));
        return *live_.insert(address).first;
    }

    void take_at(Sources &sources, void *address, Block &block) {
        choose_home(sources, block);
        restore(address, block);
    }

    // Null if it has nothing idle that serves.
    void *lend(Block &block) {
        for (const auto &partition : partitions_) {
            if (partition->stream != block.stream) continue;
            void *address = nullptr;
            SegmentSupply::is_closed = true;
            cistern_partition_alloc(partition->handle, heap_bytes(block), 0, &address);
            SegmentSupply::is_closed = false;
            if (address == nullptr) continue;
            adopt(block, partition);
            return *live_.insert(address).first;
        }
        return nullptr;
    }

    void restore(void *address, const Block &block) {
        TORCH_CHECK(block.home->handle != nullptr, "the checkpoint's pool has been released");
        check(cistern_partition_restore(block.home->handle, heap_bytes(block), 0, address));
        live_.insert(address);
    }

    // One that other streams have used, or that anybody could get next, is held back until the
    // device has been waited for.
    void put_back(void *address, const Block &block) {
        live_.erase(address);
        if (block.was_shared || block.home->handle == nullptr) {
            held_back_.emplace_back(address, block.home);
        } else {
            free(address);
        }
    }

    [[nodiscard]] const std::set<void *> &live() const { return live_; }
    [[nodiscard]] size_t held_back_count() const { return held_back_.size(); }

    // In these two, no capture may be running.

    void settle() {
        const c10::cuda::CUDAGuard guard{owner_.device};
        C10_CUDA_CHECK(cudaDeviceSynchronize());
        for (const auto &[address, home] : std::exchange(held_back_, {})) free(address);
    }

    // A graph may still be running when its pool loses its last user.
    void release_idle_memory() {
        if (partitions_.empty() && held_back_.empty()) return;
        settle();
        for (const auto &partition : std::exchange(partitions_, {}))
            cistern_partition_release(std::exchange(partition->handle, nullptr));
        for (const auto &[source, heap] : heaps_) check(cistern_pool_trim(heap.get(), 0));
    }

    int users = 0;
    bool lends = false;  // to a request that would otherwise fail
    bool splits = true;
    std::shared_ptr<CUDAAllocator> allocator;

private:
    static void free(void *address) {
        if (cistern_free(address) != CISTERN_OK)
            TORCH_WARN_ONCE("Cistern cannot free a block: ", cistern_last_error());
    }

    [[nodiscard]] size_t heap_bytes(const Block &block) const {
        return allocator == nullptr || splits
                   ? block.size
                   : kit::align_up(block.size, SegmentSupply::unit_bytes);
    }

    void adopt(Block &block, const std::shared_ptr<Partition> &partition) const {
        block.home = partition;
        block.source = partition->source;
        block.id = owner_.id;
    }

    void choose_home(Sources &sources, Block &block) {
        if (allocator != nullptr && own_source_ == nullptr) {
            own_source_ = sources.add(
                open_heap(
                    {[own = allocator](size_t size) { return own->raw_alloc(size); },
                     [own = allocator](void *segment) { own->raw_delete(segment); }, owner_.device},
                    splits),
                owner_);
            heaps_.emplace(own_source_, own_source_->pool);
        }
        const SourceRef source = allocator != nullptr ? own_source_ : block.source;
        for (const auto &partition : partitions_) {
            if (partition->stream == block.stream && partition->source == source)
                return adopt(block, partition);
        }
        const auto made =
            std::make_shared<Partition>(Partition{block.stream, source, source->pool});
        cistern_status status = cistern_partition_create(made->heap.get(), &made->handle);
        if (status == CISTERN_UNSUPPORTED) {
            made->heap = heap_on(source);
            status = cistern_partition_create(made->heap.get(), &made->handle);
        }
        check(status);
        adopt(block, partitions_.emplace_back(made));
    }

    const Pool &heap_on(const SourceRef &source) {
        if (const auto found = heaps_.find(source); found != heaps_.end()) return found->second;
        const auto take = [source](size_t size) {
            void *segment = nullptr;
            check(cistern_alloc(source->pool.get(), size, 0, &segment));
            return segment;
        };
        return heaps_.emplace(source, open_heap({take, free, owner_.device}, true)).first->second;
    }

    const Owner owner_;
    SourceRef own_source_;
    std::map<SourceRef, Pool> heaps_;  // those that are its own, by the source that they stand for
    std::vector<std::shared_ptr<Partition>> partitions_;
    std::set<void *> live_;
    std::vector<std::pair<void *, std::shared_ptr<Partition>>> held_back_;
};

}  // namespace cistern::torch
