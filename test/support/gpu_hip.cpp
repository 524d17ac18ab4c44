#include "test/support/gpu_hip.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <utility>

#include "test/support/gpu_cuda.hpp"
#include "test/support/gpu_stall.hpp"

namespace cistern::gpu::hip {

Api::Api(const std::string &path) : library(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (library == nullptr) return;
#define CISTERN_BIND(need, name, parameters) \
    name = reinterpret_cast<decltype(name)>(dlsym(library, #name));
    CISTERN_HIP_FUNCTIONS(CISTERN_BIND)
    CISTERN_HIP_NEWER_FUNCTIONS(CISTERN_BIND)
    CISTERN_HIP_APPLICATION_FUNCTIONS(CISTERN_BIND)
    CISTERN_BIND(, hipGetStreamDeviceId, )
#undef CISTERN_BIND
    if (void *control = dlsym(library, simulated::control_symbol))
        simulation = reinterpret_cast<simulated::ControlFunction *>(control)();
}

Api real_runtime() {
    for (const char *soname : {"libamdhip64.so.7", "libamdhip64.so.6"}) {
        if (const Api api{soname}; api.library != nullptr) return api;
    }
    return Api{"libamdhip64.so.5"};
}

}  // namespace cistern::gpu::hip

namespace cistern::test {
namespace {

using namespace gpu::hip;

constexpr size_t most_stalls = 16384;

void check(Status status, const char *caller = __builtin_FUNCTION()) {
    if (status == Status::success) return;
    throw std::runtime_error("HIP error " + std::to_string(static_cast<unsigned>(status)) + " in " +
                             caller);
}

Stream as_stream(void *handle) {
    return static_cast<Stream>(handle);
}

// Hides this thread's calls from the simulated GPU's counts, and makes the stream's device
// current, or for a default stream the given one.
class Scope {
public:
    Scope(const Api &api, int device, void *stream = nullptr) : api_(api) {
        if (reinterpret_cast<uintptr_t>(stream) > per_thread_stream) {
            if (api_.hipStreamGetDevice == nullptr) {
                device = api_.hipGetStreamDeviceId(as_stream(stream));
            } else {
                check(api_.hipStreamGetDevice(as_stream(stream), &device));
            }
        }
        check(api_.hipGetDevice(&previous_));
        check(api_.hipSetDevice(device));
    }
    Scope(const Scope &) = delete;
    ~Scope() { api_.hipSetDevice(previous_); }

    const Api *operator->() const { return &api_; }

private:
    const Api &api_;
    Unobserved unobserved_{api_.simulation};
    int previous_ = 0;
};

class HipGpu final : public Gpu {
public:
    HipGpu(const Api &api, Backend backend) : api_(api), backend_(backend) {}

    ~HipGpu() override {
        const Unobserved unobserved{api_.simulation};
        for (const auto &[device, state] : devices_) {
            api_.hipHostFree(state.words);
            api_.hipStreamDestroy(state.reader);
        }
    }

    simulated::Control *simulation() override { return api_.simulation; }
    [[nodiscard]] Traits traits() const override {
        return {.current_context = false,
                .host_memory_outlives_reset = true,
                .reset_check = "hipPointerGetAttribute"};
    }
    [[nodiscard]] std::string provider_name() const override { return "hip"; }
    [[nodiscard]] std::string spec_suffix() const override { return test::spec_suffix(backend_); }
    void select_device(int device) override { selected_ = device; }

    int device_count() override {
        int count = 0;
        check(on(nullptr)->hipGetDeviceCount(&count));
        return count;
    }

    size_t free_bytes() override {
        size_t free = 0;
        size_t total = 0;
        (void)device();
        check(on(nullptr)->hipMemGetInfo(&free, &total));
        return free;
    }

    void *create_stream(bool blocking) override {
        Stream stream = nullptr;
        (void)device();  // while no capture or stall is in the way
        check(on(nullptr)->hipStreamCreateWithFlags(&stream, blocking ? 0 : stream_non_blocking));
        return stream;
    }

    void destroy_stream(void *stream) override {
        check(on(stream)->hipStreamDestroy(as_stream(stream)));
    }

    [[nodiscard]] void *per_thread_stream() const override {
        return reinterpret_cast<void *>(gpu::hip::per_thread_stream);
    }

    std::unique_ptr<Stall> stall(void *stream, std::chrono::milliseconds timeout) override {
        const size_t index = stalls_++;
        if (index >= most_stalls) throw std::runtime_error("too many stalls in one test");
        uint32_t *word = device().words + index;
        *word = 0;
        check(on(stream)->hipStreamWaitValue32(as_stream(stream), word, 1, wait_value_at_least,
                                               UINT32_MAX));
        return std::make_unique<WordStall>(word, timeout);
    }

    // HIP 6 refuses a fill that goes on into another mapped page.
    void queue_write(void *dst, uint8_t value, size_t size, void *stream) override {
        const Status status = on(stream)->hipMemsetD8Async(dst, value, size, as_stream(stream));
        if (status != Status::invalid_value || size < 2) return check(status);
        queue_write(dst, value, size / 2, stream);
        queue_write(static_cast<char *>(dst) + size / 2, value, size - size / 2, stream);
    }

    void queue_copy(void *dst, const void *src, size_t size, void *stream) override {
        check(on(stream)->hipMemcpyAsync(dst, src, size, CopyKind::inferred, as_stream(stream)));
    }

    bool is_idle(void *stream) override {
        const Status status = on(stream)->hipStreamQuery(as_stream(stream));
        if (status != Status::not_ready) check(status);
        return status == Status::success;
    }

    void synchronize(void *stream) override {
        check(on(stream)->hipStreamSynchronize(as_stream(stream)));
    }
    void synchronize_device() override { check(on(nullptr)->hipDeviceSynchronize()); }

    std::vector<uint8_t> read(const void *src, size_t size) override {
        std::vector<uint8_t> bytes(size);
        Stream reader = device().reader;
        queue_copy(bytes.data(), src, size, reader);
        synchronize(reader);
        return bytes;
    }

    std::optional<simulated::Hints> hints(const void *ptr) override {
        if (api_.simulation != nullptr) return Gpu::hints(ptr);
        const auto ask = [&](RangeAttribute attribute, size_t count = 1) {
            std::vector<int> values(count, device_invalid);
            check(on(nullptr)->hipMemRangeGetAttribute(values.data(), count * sizeof(int),
                                                       attribute, ptr, 1));
            std::erase(values, device_invalid);
            return values;
        };
        const auto location = [&](RangeAttribute attribute) {
            const std::vector<int> found = ask(attribute);
            return found.empty() ? std::nullopt : std::optional{found.front()};
        };
        const auto accessors =
            ask(RangeAttribute::accessed_by, static_cast<size_t>(device_count()) + 1);
        return simulated::Hints{ask(RangeAttribute::read_mostly).at(0) != 0,
                                location(RangeAttribute::preferred_location),
                                {accessors.begin(), accessors.end()},
                                location(RangeAttribute::last_prefetch)};
    }

    void *driver_alloc(cistern_memory_kind kind, size_t size) override {
        const Scope api = on(nullptr);
        void *ptr = nullptr;
        check(kind == CISTERN_MEMORY_PINNED
                  ? api->hipHostMalloc(&ptr, size, host_alloc_portable | host_alloc_mapped)
              : kind == CISTERN_MEMORY_MANAGED ? api->hipMallocManaged(&ptr, size, attach_global)
                                               : api->hipMalloc(&ptr, size));
        return ptr;
    }

    void driver_free(cistern_memory_kind kind, void *ptr) override {
        const Scope api = on(nullptr);
        check(kind == CISTERN_MEMORY_PINNED ? api->hipHostFree(ptr) : api->hipFree(ptr));
    }

    bool enable_peer(int owner) override {
        const Scope api = on(nullptr);
        const Status status = api->hipDeviceEnablePeerAccess(owner, 0);
        check(status == Status::peer_access_enabled ? Status::success : status);
        api->hipGetLastError();
        return true;
    }

    bool reset_device() override {
        if (api_.hipDeviceReset == nullptr) return false;
        const std::scoped_lock lock{mutex_};
        const Scope api = on(nullptr);
        if (const auto state = devices_.extract(selected_)) {
            check(api->hipStreamDestroy(state.mapped().reader));
            check(api->hipHostFree(state.mapped().words));
        }
        check(api->hipDeviceReset());
        return true;
    }

    test::CaptureMode capture_mode() override {
        const test::CaptureMode mode = exchange_capture_mode(test::CaptureMode::relaxed);
        exchange_capture_mode(mode);
        return mode;
    }

    void set_capture_mode(test::CaptureMode mode) override { exchange_capture_mode(mode); }

    void begin_capture(void *stream, test::CaptureMode mode) override {
        check(on(stream)->hipStreamBeginCapture(as_stream(stream),
                                                static_cast<gpu::hip::CaptureMode>(mode)));
    }

    std::unique_ptr<CapturedGraph> end_graph(void *stream) override {
        const Scope api = on(stream);
        Graph graph = nullptr;
        const Status status = api->hipStreamEndCapture(as_stream(stream), &graph);
        if (status == Status::capture_invalidated) {
            api->hipGetLastError();
            return nullptr;
        }
        check(status);
        return std::make_unique<OwnedGraph>(*this, graph);
    }

    void follow(void *waiter, void *stream) override {
        const Scope api = on(stream);
        Event event = nullptr;
        check(api->hipEventCreateWithFlags(&event, event_disable_timing));
        check(api->hipEventRecord(event, as_stream(stream)));
        check(api->hipStreamWaitEvent(as_stream(waiter), event, 0));
        check(api->hipEventDestroy(event));
    }

private:
    class OwnedGraph final : public CapturedGraph {
    public:
        OwnedGraph(HipGpu &gpu, Graph graph) : gpu_(gpu), graph_(graph) {}
        OwnedGraph(const OwnedGraph &) = delete;

        ~OwnedGraph() override {
            const Scope api = gpu_.on(nullptr);
            if (graph_ != nullptr) api->hipGraphDestroy(graph_);
            if (executable_ != nullptr) api->hipGraphExecDestroy(executable_);
        }

        void launch(void *stream) override {
            const Scope api = gpu_.on(stream);
            if (executable_ == nullptr) {
                check(api->hipGraphInstantiateWithFlags(&executable_, graph_, 0));
                check(api->hipGraphDestroy(std::exchange(graph_, nullptr)));
            }
            check(api->hipGraphLaunch(executable_, as_stream(stream)));
        }

    private:
        HipGpu &gpu_;
        Graph graph_;
        Executable executable_ = nullptr;
    };

    struct DeviceState {
        Stream reader = nullptr;
        uint32_t *words = nullptr;  // one for each stall
    };

    const DeviceState &device() {
        const std::scoped_lock lock{mutex_};
        DeviceState &state = devices_[selected_];
        if (state.reader != nullptr) return state;
        state.words = static_cast<uint32_t *>(
            driver_alloc(CISTERN_MEMORY_PINNED, most_stalls * sizeof(uint32_t)));
        check(on(nullptr)->hipStreamCreateWithFlags(&state.reader, stream_non_blocking));
        return state;
    }

    Scope on(void *stream) { return {api_, selected_, stream}; }

    test::CaptureMode exchange_capture_mode(test::CaptureMode mode) {
        auto exchanged = static_cast<gpu::hip::CaptureMode>(mode);
        check(on(nullptr)->hipThreadExchangeStreamCaptureMode(&exchanged));
        return static_cast<test::CaptureMode>(exchanged);
    }

    const Api api_;
    const Backend backend_;
    std::atomic<int> selected_ = 0;
    std::atomic<size_t> stalls_ = 0;
    std::mutex mutex_;
    std::map<int, DeviceState> devices_;
};

Api runtime_of(const BackendInfo &info) {
    return info.driver == nullptr ? real_runtime() : Api{simulated_library_path(info.driver)};
}

}  // namespace

int hip_version(Backend backend) {
    const BackendInfo &info = info_of(backend);
    if (info.open != open_hip_gpu) return 0;
    const Api api = runtime_of(info);
    const Unobserved unobserved{api.simulation};
    int version = 0;
    check(api.hipRuntimeGetVersion(&version));
    return version;
}

std::unique_ptr<Gpu> open_hip_gpu(Backend backend, const simulated::Profile &profile) {
    const BackendInfo &info = info_of(backend);
    // Streams that share a hardware queue stall together.
    if (backend == Backend::real_hip) setenv("GPU_MAX_HW_QUEUES", "16", 0);
    if (backend == Backend::hip_over_cuda && open_gpu(Backend::real_cuda) == nullptr)
        return nullptr;
    Api api = runtime_of(info);
    if (backend == Backend::hip_over_simulated_cuda)
        api.simulation = gpu::cuda::Api{simulated_library_path()}.simulation;
    if (info.is_simulated) {
        if (api.simulation == nullptr) throw std::runtime_error(std::string{"no "} + info.driver);
        api.simulation->reset(profile);
        const Unobserved unobserved{api.simulation};
        if (profile.device_count != 0) check(api.hipInit(0));
        api.hipGetLastError();
    } else if (api.hipInit == nullptr || api.simulation != nullptr ||
               api.hipInit(0) != Status::success) {
        return nullptr;
    }
    return std::make_unique<HipGpu>(api, backend);
}

}  // namespace cistern::test
