// Allocating and freeing. The usual call takes no lock but that of a shard of the ledger.
#pragma once

#include "counters.hpp"
#include "private_pools.hpp"
#include "segments.hpp"

namespace cistern::torch {

using c10::CachingAllocator::format_size;

class LiveBlocks {
public:
    struct Device {
        std::atomic<size_t> most_bytes{SIZE_MAX};
        std::atomic<double> fraction{1};
        std::atomic<int64_t> refusals{0};
    };

    LiveBlocks(History &history, Sources &sources, PrivatePools &pools)
        : history_{history}, sources_{sources}, pools_{pools} {}

    // at is null, or a block that the private pool in use once gave.
    [[gnu::flatten]] void *take(size_t size, DeviceIndex device, cudaStream_t stream,
                                void *at = nullptr) {
        if (size == 0) return nullptr;
        // Kernels count on PyTorch's rounding.
        Block block{kit::align_up(std::min(size, SIZE_MAX / 2), size_t{512}), size, stream,
                    sources_.for_allocation(device)};
        block.context = history_.context(RecordContext::STATE);
        const History::Cause cause{history_.traces_allocations() ? block.context : nullptr};
        try {
            return at == nullptr && !pools_.has_routes() ? take_shared(block)
                                                         : take_routed(block, at);
        } catch (const c10::OutOfMemoryError &error) {
            refuse(size, device, stream, error);
        }
    }

    [[gnu::flatten]] void free(void *address, bool is_tensors) {
        if (address == nullptr) return;
        const Context context = history_.context(RecordContext::ALL);
        const std::optional<Block> block = ledger.remove(address, true);
        if (!block) {
            const auto lock = pools_.lock();
            return free_private(address, context);
        }
        note_gone(address, *block, context);
        // Programs use a tensor on a side stream and drop it there, with no record_stream. They get
        // away with that where streams share no memory.
        cudaStream_t last =
            is_tensors ? CurrentStream::running_or(block->device(), block->stream) : block->stream;
        if (last != block->stream && cistern_record_stream(address, block->stream) != CISTERN_OK)
            last = block->stream;
        if (cistern_free_async(address, last) != CISTERN_OK)
            TORCH_WARN_ONCE("Cistern cannot free a block: ", cistern_last_error());
    }

    void record(void *address, c10::cuda::CUDAStream stream) {
        const auto [is_recorded, device] = ledger.with(address, [&](Block &block) {
            const bool is_other =
                block.stream != stream.stream() || block.device() != stream.device_index();
            block.was_shared = block.was_shared || is_other;
            return std::pair{is_other && block.home == nullptr, block.device()};
        });
        if (is_recorded) record_stream(address, device, stream);
    }

    // A private pool comes to have just these blocks. Returns those that it had.
    std::vector<void *> rewind(DeviceIndex device, MempoolId_t id, const Blocks &blocks) {
        const auto lock = pools_.lock();
        PrivatePool &pool = pools_.at(device, id);
        TORCH_CHECK(pool.users > 0, "the checkpoint's pool has been released");
        std::vector<void *> freed{pool.live().begin(), pool.live().end()};
        for (void *address : freed) free_private(address, nullptr);
        if (pool.held_back_count() != 0) pool.settle();
        for (auto [address, block] : blocks) {
            pool.restore(address, block);
            enter(address, block);
        }
        return freed;
    }

    void add_observer(OutOfMemoryObserver observer) {
        const std::lock_guard lock{observers_lock_};
        observers_.push_back(std::move(observer));
    }

    Ledger ledger;
    Counters counters;
    PerDevice<Device> devices;

private:
    void check_fraction(const Block &block) {
        const size_t most_bytes = devices[block.device()].most_bytes;
        TORCH_CHECK_WITH(OutOfMemoryError,
                         most_bytes == SIZE_MAX ||
                             counters.live_bytes(block.device()) + block.size <= most_bytes,
                         "That would pass the ", format_size(most_bytes),
                         " of set_per_process_memory_fraction");
    }

    void *take_shared(Block &block) {
        check_fraction(block);
        void *address = nullptr;
        const cistern_status status =
            cistern_alloc_async(block.source->pool.get(), block.size, 0, block.stream, &address);
        return status == CISTERN_OK ? enter(address, block) : borrow(block, status);
    }

    [[gnu::noinline]] void *borrow(Block &block, cistern_status failure) {
        if (failure != CISTERN_OUT_OF_MEMORY) check(failure);
        const std::string cause = cistern_last_error();
        const auto lock = pools_.lock();
        void *address = pools_.lend(block);
        TORCH_CHECK_WITH(OutOfMemoryError, address != nullptr, cause);
        return enter(address, block);
    }

    // A private pool and the ledger change together, under the former's lock.
    [[gnu::noinline]] void *take_routed(Block &block, void *at) {
        auto lock = pools_.lock();
        PrivatePool *pool = pools_.route(block);
        if (pool == nullptr) {
            lock.unlock();
            TORCH_CHECK_NOT_IMPLEMENTED(
                at == nullptr,
                "Cistern's allocator gives a chosen address only in a graph's pool or a MemPool");
            return take_shared(block);
        }
        check_fraction(block);
        if (at == nullptr) return enter(pool->take(sources_, block), block);
        pool->take_at(sources_, at, block);
        return enter(at, block);
    }

    [[gnu::noinline]] void free_private(void *address, const Context &context) {
        const Block block = ledger.remove(address, false).value_or(Block{});
        note_gone(address, block, context);
        pools_.at(block.device(), block.id).put_back(address, block);
    }

    // It takes the block over.
    void *enter(void *address, Block &block) {
        counters.add(block.device(), block.size, block.requested_size);
        sources_.note_growth(*block.source);
        if (history_.is_heard()) note_alloc(history_, address, block);
        report(address, block, 1);
        ledger.add(address, std::move(block));
        return address;
    }

    void note_gone(void *address, const Block &block, const Context &context) {
        counters.remove(block.device(), block.size, block.requested_size);
        if (history_.is_heard()) note_free(history_, address, block, context);
        report(address, block, -1);
    }

    void report(void *address, const Block &block, int sign) {
        if (!c10::memoryProfilingEnabled()) return;
        c10::reportMemoryUsageToProfiler(address, sign * static_cast<int64_t>(block.size),
                                         counters.live_bytes(block.device()),
                                         static_cast<size_t>(sources_.held(block.device()).current),
                                         c10::Device{c10::DeviceType::CUDA, block.device()});
    }

    // Retry loops look for PyTorch's own first words.
    [[noreturn, gnu::noinline]] void refuse(size_t size, DeviceIndex device, cudaStream_t stream,
                                            const c10::Error &error) {
        ++devices[device].refusals;
        const auto [free_bytes, total_bytes] = allocator.load()->getMemoryInfo(device);
        if (history_.is_heard())
            history_.add({TraceEntry::OOM,
                          {device},
                          reinterpret_cast<void *>(free_bytes),
                          size,
                          stream,
                          history_.context(RecordContext::ALLOC)});
        c10::reportOutOfMemoryToProfiler(static_cast<int64_t>(std::min(size, SIZE_MAX / 2)),
                                         counters.live_bytes(device),
                                         static_cast<size_t>(sources_.held(device).current),
                                         c10::Device{c10::DeviceType::CUDA, device});
        std::unique_lock lock{observers_lock_};
        const std::vector observers = observers_;
        lock.unlock();
        for (const OutOfMemoryObserver &observer : observers)
            observer(device, size, total_bytes, free_bytes);
        C10_THROW_ERROR(
            OutOfMemoryError,
            c10::str("CUDA out of memory. Tried to allocate ",
                     size >= size_t{1} << 60 ? "more than 1EB memory" : format_size(size), ". GPU ",
                     +device, " has a total capacity of ", format_size(total_bytes), " of which ",
                     format_size(free_bytes), " is free. ", error.msg()));
    }

    History &history_;
    Sources &sources_;
    PrivatePools &pools_;
    std::mutex observers_lock_;
    std::vector<OutOfMemoryObserver> observers_;
};

}  // namespace cistern::torch
