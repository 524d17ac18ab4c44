// PyTorch's pinned memory, from a pool.
#pragma once

#include <ATen/core/CachingHostAllocator.h>

#include <bit>

#include "counters.hpp"

namespace c10::CachingDeviceAllocator {
struct HostSegmentInfo;
}

namespace cistern::torch {

// What a capture, a host MemPool or the history must see is left to PyTorch's own allocator.
//
// It is a template so that a member which overrides nothing in this PyTorch is not compiled.
template <typename Base = at::HostAllocator>
class Pinned final : public Base {
public:
    explicit Pinned(Base &native) : native_{native} { instance_ = this; }

    c10::DataPtr allocate(size_t size) override {
        if (size == 0 || routes_ != 0 || is_recording_) return native_.allocate(size);
        std::call_once(opening_, [this] { open(); });
        void *address = nullptr;
        // As from PyTorch's own, it is aligned to its size, up to a page.
        check(cistern_alloc(pool_, size, std::min<size_t>(std::bit_floor(size), 4096), &address));
        const size_t usable = usable_bytes(address);
        counters_.add(0, usable, usable);
        return {address, address, free, c10::DeviceType::CPU};
    }

    void copy_data(void *dst, const void *src, size_t size) const override {
        this->default_copy_data(dst, src, size);
    }

    bool record_event(void *address, void *context, c10::Stream stream) override {
        if (pool_ == nullptr || cistern_pool_of(address) != pool_)
            return native_.record_event(address, context, stream);
        // An empty view may point just past its block.
        cistern_block_info info{sizeof info};
        if (cistern_query(address, &info) != CISTERN_OK) return false;
        record_stream(address, device_, c10::cuda::CUDAStream{stream});
        return true;
    }

    void empty_cache() override {
        native_.empty_cache();
        if (pool_ != nullptr) check(cistern_pool_trim(pool_, 0));
    }

    at::HostStats get_stats() override {
        at::HostStats stats = native_.get_stats();
        if (pool_ == nullptr) return stats;
        const auto add = [](auto &stat, const c10::CachingAllocator::Stat &more) {
            stat = {stat.current + more.current, stat.peak + more.peak,
                    stat.allocated + more.allocated, stat.freed + more.freed};
        };
        add(stats.active_requests, counters_.read(0, Counters::blocks)[0]);
        add(stats.active_bytes, counters_.read(0, Counters::bytes)[0]);
        const cistern_stats own = Pool{pool_}.stats();
        add(stats.allocated_bytes,
            {static_cast<int64_t>(own.held_bytes), static_cast<int64_t>(own.peak_held_bytes)});
        return stats;
    }

    void reset_accumulated_stats() override {
        native_.reset_accumulated_stats();
        counters_.reset_totals(0);
    }

    void reset_peak_stats() override {
        native_.reset_peak_stats();
        counters_.reset_peaks(0);
        if (pool_ != nullptr) check(cistern_pool_reset_peaks(pool_));
    }

    void begin_allocate_to_pool(MempoolId_t id, std::function<bool(c10::Stream)> filter) override {
        native_.begin_allocate_to_pool(id, std::move(filter));
        ++routes_;
    }
    void end_allocate_to_pool(MempoolId_t id) override {
        native_.end_allocate_to_pool(id);
        --routes_;
    }
    void release_pool(MempoolId_t id) override { native_.release_pool(id); }

    // Those of later releases.
    // NOLINTBEGIN(modernize-use-override)

    void begin_allocate_current_thread_to_pool(MempoolId_t id) {
        native_.begin_allocate_current_thread_to_pool(id);
        ++routes_;
    }
    void end_allocate_current_thread_to_pool(MempoolId_t id) {
        native_.end_allocate_current_thread_to_pool(id);
        --routes_;
    }
    void create_pool(MempoolId_t id) { native_.create_pool(id); }
    int get_pool_use_count(MempoolId_t id) { return native_.get_pool_use_count(id); }
    bool retain_pool(MempoolId_t id) { return native_.retain_pool(id); }
    bool is_host_mem_pool(MempoolId_t id) { return native_.is_host_mem_pool(id); }
    void record_history(bool is_enabled, CreateContextFn gather, size_t most_entries,
                        RecordContext when, bool clears) {
        native_.record_history(is_enabled, gather, most_entries, when, clears);
        is_recording_ = is_enabled;
    }
    [[nodiscard]] bool is_history_enabled() const { return native_.is_history_enabled(); }
    std::vector<c10::CachingDeviceAllocator::HostSegmentInfo> get_segments() {
        return native_.get_segments();
    }
    std::vector<TraceEntry> get_traces() { return native_.get_traces(); }
    void record_external_register(void *address, size_t size) {
        native_.record_external_register(address, size);
    }
    void record_external_unregister(void *address) { native_.record_external_unregister(address); }

    // NOLINTEND(modernize-use-override)

private:
    // Pinned memory serves every device, so no context is made for it if there is one.
    void open() {
        device_ =
            c10::cuda::getDeviceIndexWithPrimaryContext().value_or(c10::cuda::current_device());
        cistern_pool *opened = nullptr;
        // To give a segment back, the driver would wait for the whole device.
        const std::string spec = "cuda:" + std::to_string(device_) + ",memory=pinned,replace=off";
        check(cistern_pool_open(spec.c_str(), &opened));
        pool_ = opened;
    }

    static size_t usable_bytes(void *address) {
        cistern_block_info info{sizeof info};
        cistern_query(address, &info);
        return info.size;
    }

    static void free(void *address) {
        const size_t usable = usable_bytes(address);
        instance_->counters_.remove(0, usable, usable);
        if (cistern_free(address) != CISTERN_OK)
            TORCH_WARN_ONCE("Cistern cannot free a block: ", cistern_last_error());
    }

    static inline Pinned *instance_ = nullptr;
    Base &native_;
    std::atomic<int> routes_{0};
    std::atomic<bool> is_recording_{false};
    std::once_flag opening_;
    DeviceIndex device_ = 0;
    std::atomic<cistern_pool *> pool_{nullptr};
    Counters counters_;  // all of it as the first device's
};

}  // namespace cistern::torch
