#include "test/support/gpu_level_zero.hpp"

#include <cistern/stream.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <stdexcept>

#include "test/support/gpu_stall.hpp"

// Only the real backend calls them, and a program that has none of them does not use it.
#pragma weak cistern_pool_open
#pragma weak cistern_stream_create

namespace cistern::test {
namespace {

using namespace gpu::level_zero;

// Hides this thread's calls from the simulated GPU's counts, to the end of the expression.
class Scope {
public:
    Scope(const Api &api, simulated::Control *simulation) : api_(api), unobserved_(simulation) {}
    const Api *operator->() const { return &api_; }

private:
    const Api &api_;
    Unobserved unobserved_;
};

List as_list(void *stream) {
    if (stream == nullptr) throw std::logic_error("Level Zero has no default stream");
    return static_cast<List>(stream);
}

class LevelZeroGpu final : public Gpu {
public:
    // direct is the simulated driver beneath a loader, or else the same as api.
    LevelZeroGpu(const Api &api, const Api &direct, Backend backend)
        : api_(api), direct_(direct), backend_(backend) {
        const Unobserved unobserved{simulation()};
        devices_ = api_.gpus(driver_);
    }

    ~LevelZeroGpu() override {
        const Unobserved unobserved{simulation()};
        if (context_ == nullptr) return;
        if (simulation() != nullptr) simulation()->run_all();
        for (const auto &[device, reader] : readers_) api_.zeCommandListDestroy(as_list(reader));
        for (Event event : events_) api_.zeEventDestroy(event);
        for (EventPool pool : pools_) api_.zeEventPoolDestroy(pool);
        if (simulation() != nullptr) api_.zeContextDestroy(context_);
    }

    simulated::Control *simulation() override { return direct_.simulation; }
    [[nodiscard]] std::string provider_name() const override { return "level_zero"; }
    [[nodiscard]] std::string spec_suffix() const override { return test::spec_suffix(backend_); }
    int device_count() override { return static_cast<int>(devices_.size()); }
    void select_device(int device) override { selected_ = device; }

    [[nodiscard]] Traits traits() const override {
        return {.default_stream = false,
                .per_thread_stream = false,
                .capture = false,
                .current_context = false,
                .every_hint = false,
                .pins_part_of_a_page = false,
                .exclusive_streams = true};
    }

    size_t free_bytes() override {
        UsableMemory usable;
        DeviceProperties properties{.next = &usable};
        check(ze()->zeDeviceGetProperties(device(), &properties));
        return usable.bytes;
    }

    void *create_stream(bool /*blocking*/) override { return create_list(true); }

    void destroy_stream(void *stream) override {
        synchronize(stream);
        const std::scoped_lock lock{mutex_};
        std::erase(lists_, stream);
        check(ze()->zeCommandListDestroy(as_list(stream)));
    }

    std::unique_ptr<Stall> stall(void *stream, std::chrono::milliseconds timeout) override {
        const std::scoped_lock lock{mutex_};
        Event gate = new_event();
        check(ze()->zeCommandListAppendBarrier(as_list(stream), nullptr, 1, &gate));
        return std::make_unique<WordStall>(&words_.emplace_back(), timeout,
                                           [this, gate] { ze()->zeEventHostSignal(gate); });
    }

    void queue_write(void *dst, uint8_t value, size_t size, void *stream) override {
        check(ze()->zeCommandListAppendBarrier(as_list(stream), nullptr, 0, nullptr));
        check(ze()->zeCommandListAppendMemoryFill(as_list(stream), dst, &value, 1, size, nullptr, 0,
                                                  nullptr));
    }

    void queue_copy(void *dst, const void *src, size_t size, void *stream) override {
        check(ze()->zeCommandListAppendBarrier(as_list(stream), nullptr, 0, nullptr));
        check(ze()->zeCommandListAppendMemoryCopy(as_list(stream), dst, src, size, nullptr, 0,
                                                  nullptr));
    }

    bool is_idle(void *stream) override { return passes(stream, 10'000'000); }
    void synchronize(void *stream) override { passes(stream, forever); }

    void synchronize_device() override {
        // Only the first way covers the streams that a pool has made.
        if (direct_.zeDeviceSynchronize != nullptr &&
            Scope { direct_, simulation() } -> zeDeviceSynchronize(device()) == Status::success)
            return;
        const std::scoped_lock lock{mutex_};
        for (List list : lists_) synchronize(list);
    }

    std::vector<uint8_t> read(const void *src, size_t size) override {
        const std::scoped_lock lock{mutex_};
        void *&reader = readers_[selected_];
        // A stalled list holds back all that share its engine.
        if (reader == nullptr) reader = create_list(false);
        std::vector<uint8_t> bytes(size);
        queue_copy(bytes.data(), src, size, reader);
        synchronize(reader);
        return bytes;
    }

    void *driver_alloc(cistern_memory_kind kind, size_t size) override {
        Context own = context();
        const DeviceDescriptor on_device;
        const HostDescriptor on_host;
        void *ptr = nullptr;
        if (kind == CISTERN_MEMORY_PINNED) {
            check(ze()->zeMemAllocHost(own, &on_host, size, 256, &ptr));
        } else if (kind == CISTERN_MEMORY_MANAGED) {
            check(ze()->zeMemAllocShared(own, &on_device, &on_host, size, 256, device(), &ptr));
        } else {
            check(ze()->zeMemAllocDevice(own, &on_device, size, 256, device(), &ptr));
            check(ze()->zeContextMakeMemoryResident(own, device(), ptr, size));
        }
        return ptr;
    }

    void driver_free(cistern_memory_kind /*kind*/, void *ptr) override {
        Context own = context();
        check(ze()->zeMemFree(own, ptr));
    }

    void *primary_context() override { return context(); }

private:
    Scope ze() { return {api_, simulation()}; }
    [[nodiscard]] Device device() const { return devices_.at(static_cast<size_t>(selected_)); }

    // A list must be in the pools' context. On real hardware a pool that stays open keeps that
    // alive, and one of its streams tells which it is.
    Context context() {
        const std::scoped_lock lock{mutex_};
        if (context_ != nullptr) return context_;
        if (simulation() != nullptr) {
            const ContextDescriptor descriptor;
            check(ze()->zeContextCreate(driver_, &descriptor, &context_));
            return context_;
        }
        cistern_pool *anchor = nullptr;
        void *stream = nullptr;
        if (cistern_pool_open(spec("pool=direct").c_str(), &anchor) != CISTERN_OK ||
            cistern_stream_create(anchor, &stream) != CISTERN_OK)
            throw std::runtime_error("cannot open a Level Zero pool to learn its context");
        check(api_.zeCommandListGetContextHandle(as_list(stream), &context_));
        return context_;
    }

    // On the first engine that computes, or else on the first that only copies, if there is one.
    void *create_list(bool computes) {
        std::array<QueueGroupProperties, 16> groups{};
        uint32_t count = groups.size();
        check(ze()->zeDeviceGetCommandQueueGroupProperties(device(), &count, groups.data()));
        // Every command of the harness follows a barrier, so the list need not keep order itself.
        QueueDescriptor descriptor{.mode = queue_asynchronous};
        while (count-- > 0) {
            if (((groups.at(count).flags & queue_group_compute) != 0) == computes)
                descriptor.ordinal = count;
        }
        const std::scoped_lock lock{mutex_};
        Context own = context();
        check(
            ze()->zeCommandListCreateImmediate(own, device(), &descriptor, &lists_.emplace_back()));
        return lists_.back();
    }

    // Each is used once.
    Event new_event() {
        constexpr uint32_t pool_size = 256;
        const std::scoped_lock lock{mutex_};
        const EventDescriptor descriptor{.index = static_cast<uint32_t>(events_.size() % pool_size),
                                         .signal_scope = event_scope_host};
        if (descriptor.index == 0) {
            const EventPoolDescriptor pool{.flags = event_pool_host_visible, .count = pool_size};
            Context own = context();
            check(ze()->zeEventPoolCreate(own, &pool, 0, nullptr, &pools_.emplace_back()));
        }
        check(ze()->zeEventCreate(pools_.back(), &descriptor, &events_.emplace_back()));
        return events_.back();
    }

    bool passes(void *stream, uint64_t timeout_ns) {
        Event end = new_event();
        check(ze()->zeCommandListAppendBarrier(as_list(stream), end, 0, nullptr));
        const Status status = ze()->zeEventHostSynchronize(end, timeout_ns);
        if (status != Status::not_ready) check(status);
        return status == Status::success;
    }

    const Api api_;
    const Api direct_;
    const Backend backend_;
    DriverHandle driver_ = nullptr;
    std::vector<Device> devices_;
    std::atomic<int> selected_ = 0;
    std::recursive_mutex mutex_;
    Context context_ = nullptr;
    std::vector<List> lists_;
    std::map<int, void *> readers_;
    std::vector<EventPool> pools_;
    std::vector<Event> events_;
    std::deque<uint32_t> words_;
};

std::unique_ptr<Gpu> open_real(Backend backend) {
    if (!has_real_driver()) return nullptr;
    const Api api{real_loader};
    if (api.zeCommandListGetContextHandle == nullptr || api.simulation != nullptr ||
        api.zeInit(0) != Status::success)
        return nullptr;
    auto gpu = std::make_unique<LevelZeroGpu>(api, api, backend);
    return gpu->device_count() == 0 ? nullptr : std::move(gpu);
}

}  // namespace

std::unique_ptr<Gpu> open_level_zero_gpu(Backend backend, const simulated::Profile &profile) {
    if (backend == Backend::real_level_zero) return open_real(backend);
    const bool has_loader = backend == Backend::simulated_level_zero_under_loader;
    const std::string path = simulated_library_path(has_loader ? "libsimulated_level_zero_driver.so"
                                                               : info_of(backend).driver);
    const Api direct{path};
    if (has_loader && (direct.simulation == nullptr || has_real_driver())) return nullptr;
    if (direct.simulation == nullptr) throw std::runtime_error("no " + path);
    if (has_loader) {
        setenv("ZE_ENABLE_ALT_DRIVERS", path.c_str(), 1);
        setenv("ZE_ENABLE_VALIDATION_LAYER", "1", 1);
        setenv("ZE_ENABLE_PARAMETER_VALIDATION", "1", 1);
    }
    const Api api = has_loader ? Api{real_loader} : direct;
    if (api.zeInit == nullptr) return nullptr;
    direct.simulation->reset(profile);
    // A loader may start its drivers only once.
    for (const Api *layer : {&direct, &api}) {
        if (profile.device_count != 0) check(Scope { *layer, direct.simulation } -> zeInit(0));
    }
    return std::make_unique<LevelZeroGpu>(api, direct, backend);
}

}  // namespace cistern::test
