// PyTorch's interface to its CUDA allocator.
#pragma once

#include <cstring>

#include "blocks.hpp"

namespace cistern::torch {

class Allocator final : public CUDAAllocator {
public:
    // Tensors are freed until the process is gone, so it never is.
    static inline Allocator *installed = nullptr;

    Allocator(const char *pattern, const char *mark) : sources{pattern, mark, history_} {}

    std::string name() override { return "cistern"; }

    void init(int device_count) override {
        device_count_ = static_cast<DeviceIndex>(device_count);
        check(cistern_pressure_add_callback(
            [](cistern_pool *, size_t, void *self) { static_cast<Allocator *>(self)->make_room(); },
            this));
    }
    bool initialized() override { return device_count_ != 0; }

    // While it is off, each block is the driver's own, and is not counted.
    [[nodiscard]] bool isEnabled() const override { return is_enabled_; }
    void enable(bool value) override {
        is_enabled_ = value;
        if (!value) was_disabled_ = true;
    }

    // Blocks.

    c10::DataPtr allocate(size_t size) override {
        const DeviceIndex device = current_device();
        if (is_enabled_)
            return wrap(blocks_.take(size, device, CurrentStream::get(device)), device);
        return wrap(from_driver(size), device, to_driver);
    }
    void *raw_alloc(size_t size) override {
        return raw_alloc_with_stream(size, c10::cuda::getCurrentCUDAStream());
    }
    void *raw_alloc_with_stream(size_t size, cudaStream_t stream) override {
        return is_enabled_ ? blocks_.take(size, current_device(), stream) : from_driver(size);
    }
    [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override {
        return is_enabled_ ? delete_block : to_driver;
    }
    void raw_delete(void *address) override {
        was_disabled_ &&cistern_pool_of(address) == nullptr ? to_driver(address)
                                                            : blocks_.free(address, false);
    }

    using CUDAAllocator::recordStream;
    void recordStream(const c10::DataPtr &data, c10::cuda::CUDAStream stream) override {
        if (data.get() != nullptr && data.get_deleter() == delete_block)
            blocks_.record(data.get(), stream);
    }

    void *getBaseAllocation(void *address, size_t *size) override {
        cistern_block_info info{sizeof info};
        check(cistern_query(address, &info));
        if (size != nullptr) *size = info.size;
        return info.base;
    }

    void copy_data(void *dst, const void *src, size_t size) const override {
        C10_CUDA_CHECK(cudaMemcpy(dst, src, size, cudaMemcpyDeviceToDevice));
    }

    // Statistics and limits.

    DeviceStats getDeviceStats(DeviceIndex device) override {
        DeviceStats stats;
        stats.allocation = stats.active = blocks_.counters.read(device, Counters::blocks);
        stats.allocated_bytes = stats.active_bytes = blocks_.counters.read(device, Counters::bytes);
        stats.requested_bytes = blocks_.counters.read(device, Counters::requested_bytes);
        stats.reserved_bytes[0] = sources.held(device);
        stats.num_ooms = blocks_.devices[device].refusals;
        return stats;
    }
    void resetPeakStats(DeviceIndex device) override {
        blocks_.counters.reset_peaks(device);
        sources.held(device, &Sources::Stat::reset_peak);
    }
    void resetAccumulatedStats(DeviceIndex device) override {
        blocks_.counters.reset_totals(device);
        blocks_.devices[device].refusals = 0;
        sources.held(device, &Sources::Stat::reset_accumulated);
    }

    double getMemoryFraction(DeviceIndex device) override {
        return blocks_.devices[device].fraction;
    }
    void setMemoryFraction(double fraction, DeviceIndex device) override {
        TORCH_CHECK(fraction >= 0 && fraction <= 1, "the fraction must be from 0 to 1");
        const auto total_bytes = static_cast<double>(getMemoryInfo(device).second);
        blocks_.devices[device].fraction = fraction;
        blocks_.devices[device].most_bytes =
            fraction == 1 ? SIZE_MAX : static_cast<size_t>(fraction * total_bytes);
    }

    // Idle pages move, so all that is not live could be one block.
    void cacheInfo(DeviceIndex device, size_t *largest_bytes) override {
        const size_t free_bytes = getMemoryInfo(device).first;
        const cistern_stats stats = sources.for_allocation(device)->pool.stats();
        *largest_bytes =
            std::min(free_bytes + stats.held_bytes, stats.limit_bytes) - stats.live_bytes;
    }
    std::vector<StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex /*device*/) override {
        return {};
    }

    void emptyCache(MempoolId_t id) override {
        const History::Cause cause{history_.context(RecordContext::ALL)};
        release_private_memory();
        for (DeviceIndex device = 0; id == MempoolId_t{} && device < device_count_; ++device) {
            for (const SourceRef &source : sources.on(device))
                check(cistern_pool_trim(source->pool.get(), 0));
        }
    }

    void attachOutOfMemoryObserver(OutOfMemoryObserver observer) override {
        blocks_.add_observer(std::move(observer));
    }

    // Snapshots and the history.

    SnapshotInfo snapshot(MempoolId_t id, bool has_traces) override {
        SnapshotInfo found{};
        found.device_traces.resize(static_cast<size_t>(device_count_));
        if (has_traces) history_.copy_to(found);
        Segments segments{history_};
        for (DeviceIndex device = 0; device < device_count_; ++device) {
            for (const SourceRef &source : sources.on(device)) segments.add(*source);
            if (has_traces && history_.is_recording())
                history_.add({TraceEntry::SNAPSHOT,
                              {device, id},
                              nullptr,
                              blocks_.counters.live_bytes(device)});
        }
        found.segments = std::move(segments).with(blocks_.ledger.all(), id);
        return found;
    }

    bool isHistoryEnabled() override { return history_.is_recording(); }
    void recordHistory(bool is_enabled, CreateContextFn gather, size_t most_entries,
                       RecordContext when, bool clears,
                       const std::vector<std::string> &skipped) override {
        history_.configure(is_enabled, gather, most_entries, when, clears, skipped);
    }
    void attachAllocatorTraceTracker(AllocatorTraceTracker tracker) override {
        history_.add_tracker(std::move(tracker));
    }
    void recordAnnotation(
        const std::vector<std::pair<std::string, std::string>> &metadata) override {
        history_.annotate(metadata);
    }
    void pushCompileContext(std::string &context) override {
        History::notes().compile_contexts.push_back(context);
    }
    void popCompileContext() override {
        if (auto &contexts = History::notes().compile_contexts; !contexts.empty())
            contexts.pop_back();
    }
    void setUserMetadata(const std::string &metadata) override {
        History::notes().user_metadata = metadata;
    }
    std::string getUserMetadata() override { return History::notes().user_metadata; }

    // Graphs and MemPools.

    void createOrIncrefPool(DeviceIndex device, MempoolId_t id,
                            std::shared_ptr<CUDAAllocator> own) override {
        const auto lock = pools_.lock();
        PrivatePool &pool = pools_.ensure(device, id);
        TORCH_CHECK(own == nullptr || pool.users == 0, "the pool has an allocator already");
        if (own != nullptr) pool.allocator = std::move(own);
        ++pool.users;
    }
    void setNoSplit(DeviceIndex device, MempoolId_t id) override {
        const auto lock = pools_.lock();
        pools_.at(device, id).splits = false;
    }
    void setUseOnOOM(DeviceIndex device, MempoolId_t id, bool lends) override {
        const auto lock = pools_.lock();
        pools_.ensure(device, id).lends = lends;
    }
    void beginAllocateToPool(DeviceIndex device, MempoolId_t id,
                             std::function<bool(cudaStream_t)> filter) override {
        const auto lock = pools_.lock();
        pools_.begin(device, id, std::move(filter));
    }
    void endAllocateToPool(DeviceIndex device, MempoolId_t id) override {
        const auto lock = pools_.lock();
        pools_.end(device, id);
    }
    void releasePool(DeviceIndex device, MempoolId_t id) override {
        const auto lock = pools_.lock();
        --pools_.at(device, id).users;
    }
    int getPoolUseCount(DeviceIndex device, MempoolId_t id) override {
        const auto lock = pools_.lock();
        return pools_.at(device, id).users;
    }

    bool checkPoolLiveAllocations(DeviceIndex device, MempoolId_t id,
                                  const std::unordered_set<void *> &expected) override {
        const auto lock = pools_.lock();
        return pools_.at(device, id).live() == std::set<void *>{expected.begin(), expected.end()};
    }
    std::shared_ptr<AllocatorState> getCheckpointState(DeviceIndex device,
                                                       MempoolId_t id) override {
        const auto lock = pools_.lock();
        auto state = std::make_shared<Checkpoint>();
        state->id = id;
        for (void *address : pools_.at(device, id).live())
            state->blocks.emplace(
                address, blocks_.ledger.with(address, [](const Block &block) { return block; }));
        return state;
    }
    CheckpointDelta setCheckpointPoolState(DeviceIndex device,
                                           std::shared_ptr<AllocatorState> state) override {
        const auto *checkpoint = dynamic_cast<const Checkpoint *>(state.get());
        TORCH_CHECK(checkpoint != nullptr, "the checkpoint is another allocator's");
        CheckpointDelta delta;
        delta.ptrs_freed = blocks_.rewind(device, checkpoint->id, checkpoint->blocks);
        for (const auto &[address, block] : checkpoint->blocks)
            delta.dataptrs_allocd.push_back(wrap(address, device));
        return delta;
    }

    // Other devices and processes.

    void enablePeerAccess(DeviceIndex device, DeviceIndex owner) override {
        const c10::cuda::CUDAGuard guard{device};
        const cudaError_t error = cudaDeviceEnablePeerAccess(owner, 0);
        if (error == cudaErrorPeerAccessAlreadyEnabled) {
            (void)cudaGetLastError();
        } else {
            C10_CUDA_CHECK(error);
        }
        sources.allow_peer(owner, device);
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
        const DeviceIndex device = current_device();
        void *address = nullptr;
        check(cistern_ipc_open(sources.shared(device)->pool.get(), &handle, &address));
        // PyTorch drops it before it waits for the kernels that read it.
        return {address, [device](void *mapped) {
                    int before = 0;
                    if (cudaGetDevice(&before) != cudaSuccess) return;
                    cudaSetDevice(device);
                    if (cudaDeviceSynchronize() == cudaSuccess) cistern_ipc_close(mapped);
                    cudaSetDevice(before);
                }};
    }

    // Those of later releases, which override nothing in an earlier one.
    // NOLINTBEGIN(modernize-use-override, performance-unnecessary-value-param)

    // Only PyTorch's own allocator rejects a request before it has tried.
    void attachOomRejectionObserver(OutOfMemoryObserver /*observer*/) {}

    // A capture has a route from before its start, so markCaptureBegin would tell nothing new.
    bool isCaptureContext(DeviceIndex device) {
        if (!pools_.has_routes()) return false;
        const c10::cuda::CUDAGuard guard{device};
        return c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
    }

    c10::DataPtr allocateWithAddress(size_t size, void *address) {
        const DeviceIndex device = current_device();
        return wrap(blocks_.take(size, device, CurrentStream::get(device), address), device);
    }

    Context getContextForPointer(const void *address) {
        cistern_block_info info{sizeof info};
        return cistern_query(address, &info) == CISTERN_OK ? blocks_.ledger.context_of(info.base)
                                                           : nullptr;
    }

    bool supportsUserMetadata() { return true; }

    void annotateMemory(const void *address, const std::string &metadata) {
        const Block block = blocks_.ledger.with(address, [](const Block &live) { return live; });
        history_.add({c10::CachingDeviceAllocator::parseTraceEntryAction("annotate"),
                      {block.device(), block.id},
                      address,
                      block.requested_size,
                      block.stream,
                      history_.context(RecordContext::ALLOC)},
                     History::Audience::all, &metadata);
    }

    // NOLINTEND(modernize-use-override, performance-unnecessary-value-param)

private:
    // PyTorch's own allocator takes it for a version that it does not know.
    static constexpr char handle_mark = 0x7f;

    struct Checkpoint : AllocatorState {
        MempoolId_t id;
        Blocks blocks;
    };

    [[nodiscard]] DeviceIndex current_device() const {
        return device_count_ == 1 ? DeviceIndex{0} : c10::cuda::current_device();
    }

    static void delete_block(void *address) { installed->blocks_.free(address, true); }

    static void *from_driver(size_t size) {
        void *address = nullptr;
        C10_CUDA_CHECK(cudaMalloc(&address, size));
        return address;
    }
    static void to_driver(void *address) { C10_CUDA_CHECK(cudaFree(address)); }

    static c10::DataPtr wrap(void *address, DeviceIndex device,
                             c10::DeleterFnPtr deleter = delete_block) {
        return {address, address, deleter, c10::Device{c10::DeviceType::CUDA, device}};
    }

    void release_private_memory() {
        const auto lock = pools_.lock();
        pools_.release_unused();
    }

    // Any library's allocation may be the one that is about to fail.
    void make_room() noexcept {
        try {
            for (const std::string &name : c10::FreeCudaMemoryCallbacksRegistry()->Keys())
                c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute();
            release_private_memory();
        } catch (const std::exception &) {  // NOLINT(bugprone-empty-catch)
            // The allocation reports its own failure, and the device its error at the next call.
        }
    }

    std::atomic<DeviceIndex> device_count_{0};
    std::atomic<bool> is_enabled_{true};
    std::atomic<bool> was_disabled_{false};
    History history_;

public:
    Sources sources;

private:
    PrivatePools pools_;
    LiveBlocks blocks_{history_, sources, pools_};
};

}  // namespace cistern::torch
