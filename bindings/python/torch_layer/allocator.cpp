// PyTorch's CUDA allocator, on Cistern's pools. cistern.torch compiles it against the user's
// PyTorch.
#include <c10/cuda/CUDAGuard.h>

#include <chrono>
#include <cstring>
#include <list>
#include <mutex>

#include "ledger.hpp"
#include "refusals.hpp"

namespace cistern::torch {
namespace {

void delete_block(void *address);

class Allocator final : public Refusals {
public:
    Allocator(const char *pattern, const char *mark) : pools_{pattern, mark} {}

    PoolRef use(cistern_pool *pool) {
        const Lock lock{lock_};
        return pools_.use(pool);
    }
    PoolRef forget(cistern_pool *pool) {
        const Lock lock{lock_};
        return pools_.forget(pool);
    }

    void init(int) override {
        is_initialized_ = true;
        check(cistern_pressure_add_callback(
            [](cistern_pool *, size_t, void *self) { static_cast<Allocator *>(self)->make_room(); },
            this));
    }
    bool initialized() override { return is_initialized_; }

    // Blocks.

    c10::DataPtr allocate(size_t size) override {
        const DeviceIndex device = c10::cuda::current_device();
        return wrap(take(size, device, c10::cuda::getCurrentCUDAStream(device)), device);
    }
    void *raw_alloc(size_t size) override {
        return raw_alloc_with_stream(size, c10::cuda::getCurrentCUDAStream());
    }
    void *raw_alloc_with_stream(size_t size, cudaStream_t stream) override {
        return take(size, c10::cuda::current_device(), stream);
    }
    c10::DeleterFnPtr raw_deleter() const override { return delete_block; }

    void raw_delete(void *address) override {
        if (address == nullptr) return;
        Lock lock{lock_};
        const Block block = ledger_.remove(address);
        report(address, block, -1);
        if (block.home != nullptr) return block.home->put_back(address, block.was_shared);
        lock.unlock();
        if (cistern_free_async(address, block.stream) != CISTERN_OK)
            TORCH_WARN_ONCE("Cistern cannot free a block: ", cistern_last_error());
    }

    using CUDAAllocator::recordStream;
    void recordStream(const c10::DataPtr &data, c10::cuda::CUDAStream stream) override {
        if (data.get() == nullptr || data.get_deleter() != delete_block) return;
        const Lock lock{lock_};
        Block &block = ledger_.at(data.get());
        if (block.stream == stream.stream()) return;
        block.was_shared = true;
        if (block.home == nullptr) check(cistern_record_stream(data.get(), stream.stream()));
    }

    void *getBaseAllocation(void *address, size_t *size) override {
        cistern_block_info info{};
        info.struct_size = sizeof info;
        check(cistern_query(address, &info));
        if (size != nullptr) *size = info.size;
        return info.base;
    }

    void copy_data(void *dst, const void *src, size_t size) const override {
        C10_CUDA_CHECK(cudaMemcpy(dst, src, size, cudaMemcpyDeviceToDevice));
    }

    // Statistics and limits.

    DeviceStats getDeviceStats(DeviceIndex device) override {
        const Lock lock{lock_};
        note_held(device);
        return ledger_.stats(device);
    }
    void resetPeakStats(DeviceIndex device) override {
        const Lock lock{lock_};
        note_held(device);
        ledger_.reset(device, &Ledger::Stat::reset_peak);
    }
    void resetAccumulatedStats(DeviceIndex device) override {
        const Lock lock{lock_};
        ledger_.reset(device, &Ledger::Stat::reset_accumulated);
        ledger_.stats(device).num_ooms = 0;
    }

    // torch.compile reads it to tell a leak from a tensor that is yet to be collected.
    SnapshotInfo snapshot(MempoolId_t id, bool) override {
        const Lock lock{lock_};
        SnapshotInfo found{};
        found.segments = ledger_.segments(id);
        return found;
    }

    double getMemoryFraction(DeviceIndex device) override {
        const Lock lock{lock_};
        return caps_.contains(device) ? caps_[device].fraction : 1;
    }
    void setMemoryFraction(double fraction, DeviceIndex device) override {
        TORCH_CHECK(fraction >= 0 && fraction <= 1, "the fraction must be from 0 to 1");
        const auto total_bytes = static_cast<double>(getMemoryInfo(device).second);
        const Lock lock{lock_};
        caps_[device] = {fraction, static_cast<size_t>(fraction * total_bytes)};
    }

    // Idle pages move, so all that is not live could be one block.
    void cacheInfo(DeviceIndex device, size_t *largest_bytes) override {
        const size_t free_bytes = getMemoryInfo(device).first;
        const Lock lock{lock_};
        const cistern_stats stats = pools_.for_allocation(device)->stats();
        *largest_bytes =
            std::min(free_bytes + stats.held_bytes, stats.limit_bytes) - stats.live_bytes;
    }

    void emptyCache(MempoolId_t id) override {
        Lock lock{lock_};
        release_private_memory();
        if (id != MempoolId_t{0, 0}) return;
        const std::vector<PoolRef> pools = pools_.all();
        lock.unlock();
        for (const PoolRef &pool : pools) check(cistern_pool_trim(pool->get(), 0));
    }

    void attachOutOfMemoryObserver(OutOfMemoryObserver observer) override {
        const Lock lock{lock_};
        observers_.push_back(std::move(observer));
    }

    // Graphs and MemPools.

    void createOrIncrefPool(DeviceIndex device, MempoolId_t id,
                            std::shared_ptr<CUDAAllocator> other) override {
        if (other != nullptr) refuse("a MemPool with an allocator of its own");
        const Lock lock{lock_};
        ++private_pools_[{device, id}].users;
    }
    void beginAllocateToPool(DeviceIndex device, MempoolId_t id,
                             std::function<bool(cudaStream_t)> filter) override {
        const Lock lock{lock_};
        const Key key{device, id};
        TORCH_CHECK(std::ranges::find(routes_, key, &Route::key) == routes_.end(),
                    "beginAllocateToPool: already recording to that pool");
        PrivatePool &pool = private_pools_[key];
        if (routes_.empty() && pool.held_back_count() != 0) settle(device, pool);
        pool.id = id;
        ++pool.users;
        routes_.push_front({key, std::move(filter)});
    }
    void endAllocateToPool(DeviceIndex device, MempoolId_t id) override {
        const Lock lock{lock_};
        TORCH_CHECK(routes_.remove_if([&](const Route &route) {
            return route.key == Key{device, id};
        }),
                    "endAllocatePool: not currently recording to that pool");
    }
    void releasePool(DeviceIndex device, MempoolId_t id) override {
        const Lock lock{lock_};
        --private_pool(device, id).users;
    }
    int getPoolUseCount(DeviceIndex device, MempoolId_t id) override {
        const Lock lock{lock_};
        return private_pool(device, id).users;
    }

    bool checkPoolLiveAllocations(DeviceIndex device, MempoolId_t id,
                                  const std::unordered_set<void *> &expected) override {
        const Lock lock{lock_};
        const auto live = ledger_.blocks_of(private_pool(device, id));
        return live.size() == expected.size() &&
               std::ranges::all_of(expected, [&](void *address) { return live.contains(address); });
    }
    std::shared_ptr<AllocatorState> getCheckpointState(DeviceIndex device,
                                                       MempoolId_t id) override {
        const Lock lock{lock_};
        auto state = std::make_shared<Checkpoint>();
        state->id = id;
        state->blocks = ledger_.blocks_of(private_pool(device, id));
        return state;
    }
    CheckpointDelta setCheckpointPoolState(DeviceIndex device,
                                           std::shared_ptr<AllocatorState> state) override {
        const auto *checkpoint = dynamic_cast<const Checkpoint *>(state.get());
        TORCH_CHECK(checkpoint != nullptr, "the checkpoint is another allocator's");
        const Lock lock{lock_};
        PrivatePool &pool = private_pool(device, checkpoint->id);
        TORCH_CHECK(pool.users > 0, "the checkpoint's pool has been released");
        CheckpointDelta delta;
        for (const auto &[address, block] : ledger_.blocks_of(pool)) {
            raw_delete(address);
            delta.ptrs_freed.push_back(address);
        }
        if (pool.held_back_count() != 0) settle(device, pool);
        for (const auto &[address, block] : checkpoint->blocks) {
            pool.place(address, block.size);
            ledger_.add(address, block);
            delta.dataptrs_allocd.push_back(wrap(address, device));
        }
        return delta;
    }

    // Other devices and processes.

    void enablePeerAccess(DeviceIndex device, DeviceIndex owner) override {
        const c10::cuda::CUDAGuard guard{device};
        const cudaError_t error = cudaDeviceEnablePeerAccess(owner, 0);
        error == cudaErrorPeerAccessAlreadyEnabled ? void(cudaGetLastError()) : check_cuda(error);
        const Lock lock{lock_};
        pools_.allow_peer(owner, device);
    }
    cudaError_t memcpyAsync(void *dst, int dst_device, const void *src, int src_device, size_t size,
                            cudaStream_t stream, bool is_peer) override {
        return is_peer || dst_device == src_device
                   ? cudaMemcpyAsync(dst, src, size, cudaMemcpyDeviceToDevice, stream)
                   : cudaMemcpyPeerAsync(dst, dst_device, src, src_device, size, stream);
    }

    ShareableHandle shareIpcHandle(void *address) override {
        cistern_ipc_handle handle;
        check(cistern_ipc_export(address, &handle));
        return {0, handle_mark + std::string{std::begin(handle.bytes), std::end(handle.bytes)}};
    }
    std::shared_ptr<void> getIpcDevPtr(std::string text) override {
        cistern_ipc_handle handle;
        TORCH_CHECK(text.size() == 1 + sizeof handle && text[0] == handle_mark,
                    "the tensor comes from a process with another allocator; call "
                    "cistern.torch.install() in both");
        std::memcpy(&handle, &text[1], sizeof handle);
        Lock lock{lock_};
        const DeviceIndex device = c10::cuda::current_device();
        cistern_pool *pool = pools_.shared(device)->get();
        lock.unlock();
        void *address = nullptr;
        check(cistern_ipc_open(pool, &handle, &address));
        // PyTorch drops it before it waits for the kernels that read it.
        return {address, [device](void *mapped) {
                    int before = 0;
                    if (cudaGetDevice(&before) != cudaSuccess) return;
                    cudaSetDevice(device);
                    if (cudaDeviceSynchronize() == cudaSuccess) cistern_ipc_close(mapped);
                    cudaSetDevice(before);
                }};
    }

private:
    // A private pool allocates under it, and may so come to make_room.
    using Lock = std::unique_lock<std::recursive_mutex>;
    using Key = std::pair<DeviceIndex, MempoolId_t>;

    // PyTorch's own allocator takes it for a version that it does not know.
    static constexpr char handle_mark = 0x7f;

    struct Route {
        Key key;
        std::function<bool(cudaStream_t)> filter;
    };

    struct Cap {
        double fraction;
        size_t bytes;
    };

    struct Checkpoint : AllocatorState {
        MempoolId_t id;
        std::map<void *, Block> blocks;
    };

    static void check_cuda(cudaError_t error) { C10_CUDA_CHECK(error); }

    static c10::DataPtr wrap(void *address, DeviceIndex device) {
        return {address, address, delete_block, c10::Device{c10::DeviceType::CUDA, device}};
    }

    PrivatePool &private_pool(DeviceIndex device, MempoolId_t id) {
        const auto found = private_pools_.find({device, id});
        TORCH_CHECK(found != private_pools_.end(), "there is no such private pool");
        return found->second;
    }

    void note_held(DeviceIndex device) { ledger_.note_held(device, pools_.held_bytes(device)); }

    void report(void *address, const Block &block, int sign) {
        if (!c10::memoryProfilingEnabled()) return;
        c10::reportMemoryUsageToProfiler(
            address, sign * static_cast<int64_t>(block.size), ledger_.allocated_bytes(block.device),
            pools_.held_bytes(block.device), c10::Device{c10::DeviceType::CUDA, block.device});
    }

    void *take(size_t size, DeviceIndex device, cudaStream_t stream) {
        if (size == 0) return nullptr;
        try {
            // Kernels count on PyTorch's rounding.
            return take_block(
                {(std::min(size, SIZE_MAX / 2) + 511) / 512 * 512, size, stream, device});
        } catch (const c10::OutOfMemoryError &) {
            Lock lock{lock_};
            ++ledger_.stats(device).num_ooms;
            const auto observers = observers_;
            lock.unlock();
            for (const OutOfMemoryObserver &observer : observers) {
                const auto [free_bytes, total_bytes] = getMemoryInfo(device);
                observer(device, size, total_bytes, free_bytes);
            }
            throw;
        }
    }

    void *take_block(Block block) {
        Lock lock{lock_};
        if (const auto cap = caps_.find(block.device); cap != caps_.end()) {
            TORCH_CHECK_WITH(
                OutOfMemoryError,
                ledger_.allocated_bytes(block.device) + block.size <= cap->second.bytes,
                "CUDA out of memory. ", block.size,
                " bytes more would pass set_per_process_memory_fraction");
        }
        block.source = pools_.for_allocation(block.device);
        block.home = route(block);
        const auto began = std::chrono::steady_clock::now();
        void *address = nullptr;
        if (block.home != nullptr) {
            address = block.home->take(block.source, block.size, block.stream);
        } else {
            lock.unlock();
            check(cistern_alloc_async(block.source->get(), block.size, 0, block.stream, &address));
            lock.lock();
        }
        // No quicker call has had memory from the driver, and asking after each would be slow.
        if (std::chrono::steady_clock::now() - began > std::chrono::microseconds{3})
            note_held(block.device);
        ledger_.add(address, block);
        report(address, block, 1);
        return address;
    }

    // The private pool that a block goes to, if any.
    PrivatePool *route(const Block &block) {
        for (const Route &candidate : routes_) {
            if (candidate.key.first != block.device || !candidate.filter(block.stream)) continue;
            PrivatePool &pool = private_pools_.at(candidate.key);
            // A MemPool's scope may last long, and is no capture.
            if (pool.held_back_count() >= 16 && routes_.size() == 1 &&
                c10::cuda::currentStreamCaptureStatusMayInitCtx() == c10::cuda::CaptureStatus::None)
                settle(block.device, pool);
            return &pool;
        }
        return nullptr;
    }

    // No capture may be running.
    static void settle(DeviceIndex device, PrivatePool &pool) {
        const c10::cuda::CUDAGuard guard{device};
        C10_CUDA_CHECK(cudaDeviceSynchronize());
        pool.release_held_back();
    }

    // A graph may still be running when its pool is released.
    void release_private_memory() {
        for (auto next = private_pools_.begin(); routes_.empty() && next != private_pools_.end();) {
            auto &[key, pool] = *next;
            if (pool.users == 0) {
                settle(key.first, pool);
                pool.release_idle_segments();
            }
            next =
                pool.users == 0 && pool.is_empty() ? private_pools_.erase(next) : std::next(next);
        }
    }

    // Any library's allocation may be the one that is about to fail.
    void make_room() noexcept {
        try {
            for (const std::string &name : c10::FreeCudaMemoryCallbacksRegistry()->Keys())
                c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute();
            const Lock lock{lock_};
            release_private_memory();
        } catch (const std::exception &) {
            // The allocation reports its own failure, and the device its error at the next call.
        }
    }

    std::atomic<bool> is_initialized_{false};
    std::recursive_mutex lock_;
    Pools pools_;
    Ledger ledger_;
    std::map<Key, PrivatePool> private_pools_;
    std::list<Route> routes_;  // the newest first
    std::map<int, Cap> caps_;
    std::vector<OutOfMemoryObserver> observers_;
};

// Tensors are freed until the process is gone, so it never is.
Allocator *installed = nullptr;

void delete_block(void *address) {
    installed->raw_delete(address);
}

}  // namespace
}  // namespace cistern::torch

// 0 if PyTorch's own allocator has started.
extern "C" [[gnu::visibility("default")]] int cistern_torch_install(const char *pattern,
                                                                    const char *mark) {
    using namespace cistern::torch;
    if (allocator.load()->initialized()) return 0;
    allocator = installed = new Allocator{pattern, mark};
    c10::SetAllocator(c10::DeviceType::CUDA, installed, UINT8_MAX);
    return 1;
}

extern "C" [[gnu::visibility("default")]] void cistern_torch_use(cistern_pool *pool) {
    cistern::torch::installed->use(pool);
}

extern "C" [[gnu::visibility("default")]] void cistern_torch_forget(cistern_pool *pool) {
    cistern::torch::installed->forget(pool);
}
