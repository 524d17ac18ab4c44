#include "test/support/gpu_cuda.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <utility>

#include "test/support/gpu_stall.hpp"

namespace cistern::test {
namespace {

using namespace gpu::cuda;

constexpr size_t most_stalls = 16384;

// Hides this thread's calls from the simulated GPU's counts, and makes a context current if given.
class Scope {
public:
    explicit Scope(const Api &api, Context context = nullptr) : api_(api), context_(context) {
        if (context_ != nullptr) check(api_.cuCtxPushCurrent_v2(context_));
    }
    Scope(const Scope &) = delete;

    ~Scope() {
        if (context_ != nullptr) api_.cuCtxPopCurrent_v2(&context_);
    }

    // The scope lasts to the end of the expression: on(stream)->cuStreamQuery(stream).
    const Api *operator->() const { return &api_; }

private:
    const Api &api_;
    Context context_;
    Unobserved unobserved_{api_.simulation};
};

class CudaGpu final : public Gpu {
public:
    CudaGpu(const Api &api, Backend backend) : api_(api), backend_(backend) {}

    ~CudaGpu() override {
        if (devices_.empty() && created_.empty()) return;
        const Scope scope{api_};
        Context current = nullptr;
        if (api_.cuCtxGetCurrent(&current) == Status::success && current != nullptr) {
            api_.cuCtxSetCurrent(nullptr);
        }
        for (Context context : created_) api_.cuCtxDestroy_v2(context);
        for (const auto &[device, state] : devices_) {
            api_.cuCtxPushCurrent_v2(state.context);
            api_.cuMemFreeHost(state.words);
            api_.cuStreamDestroy_v2(state.reader);
            api_.cuCtxPopCurrent_v2(&current);
            api_.cuDevicePrimaryCtxRelease_v2(device);
        }
    }

    simulated::Control *simulation() override { return api_.simulation; }
    [[nodiscard]] std::string provider_name() const override { return "cuda"; }
    [[nodiscard]] std::string spec_suffix() const override { return test::spec_suffix(backend_); }
    void select_device(int device) override { selected_ = device; }

    int device_count() override {
        int count = 0;
        check(anywhere()->cuDeviceGetCount(&count));
        return count;
    }

    size_t free_bytes() override {
        size_t free = 0;
        size_t total = 0;
        check(on(nullptr)->cuMemGetInfo_v2(&free, &total));
        return free;
    }

    void *create_stream(bool blocking) override {
        Stream stream = nullptr;
        check(on(nullptr)->cuStreamCreate(&stream, blocking ? 0 : stream_non_blocking));
        return stream;
    }

    void destroy_stream(void *stream) override {
        check(on(stream)->cuStreamDestroy_v2(as_stream(stream)));
    }

    [[nodiscard]] void *per_thread_stream() const override {
        return to_pointer(gpu::cuda::per_thread_stream);
    }

    std::unique_ptr<Stall> stall(void *stream, std::chrono::milliseconds timeout) override {
        const size_t index = stalls_++;
        if (index >= most_stalls) throw std::runtime_error("too many stalls in one test");
        uint32_t *word = device().words + index;
        *word = 0;
        check(on(stream)->cuStreamWaitValue32_v2(as_stream(stream), to_address(word), 1,
                                                 wait_value_at_least));
        return std::make_unique<WordStall>(word, timeout);
    }

    void queue_write(void *dst, uint8_t value, size_t size, void *stream) override {
        check(on(stream)->cuMemsetD8Async(to_address(dst), value, size, as_stream(stream)));
    }

    void queue_copy(void *dst, const void *src, size_t size, void *stream) override {
        check(on(stream)->cuMemcpyAsync(to_address(dst), to_address(src), size, as_stream(stream)));
    }

    bool is_idle(void *stream) override {
        const Status status = on(stream)->cuStreamQuery(as_stream(stream));
        if (status != Status::not_ready) check(status);
        return status == Status::success;
    }

    void synchronize(void *stream) override {
        check(on(stream)->cuStreamSynchronize(as_stream(stream)));
    }

    void synchronize_device() override { check(on(nullptr)->cuCtxSynchronize()); }

    std::vector<uint8_t> read(const void *src, size_t size) override {
        std::vector<uint8_t> bytes(size);
        Stream reader = device().reader;
        queue_copy(bytes.data(), src, size, reader);
        synchronize(reader);
        return bytes;
    }

    std::optional<simulated::Hints> hints(const void *ptr) override {
        if (api_.simulation != nullptr) return Gpu::hints(ptr);
        return on(nullptr)->hints(ptr);
    }

    void *driver_alloc(cistern_memory_kind kind, size_t size) override {
        const Scope api = on(nullptr);
        void *pinned = nullptr;
        Address address = 0;
        check(
            kind == CISTERN_MEMORY_PINNED ? api->cuMemHostAlloc(&pinned, size, host_alloc_portable)
            : kind == CISTERN_MEMORY_MANAGED ? api->cuMemAllocManaged(&address, size, attach_global)
                                             : api->cuMemAlloc_v2(&address, size));
        return pinned != nullptr ? pinned : to_pointer(address);
    }

    void driver_free(cistern_memory_kind kind, void *ptr) override {
        const Scope api = on(nullptr);
        check(kind == CISTERN_MEMORY_PINNED ? api->cuMemFreeHost(ptr)
                                            : api->cuMemFree_v2(to_address(ptr)));
    }

    void *current_context() override {
        Context context = nullptr;
        check(anywhere()->cuCtxGetCurrent(&context));
        return context;
    }

    void set_current_context(void *context) override {
        check(anywhere()->cuCtxSetCurrent(as_context(context)));
    }

    void *primary_context() override { return device().context; }

    bool has_primary_context(int ordinal) override {
        unsigned flags = 0;
        int active = 0;
        check(anywhere()->cuDevicePrimaryCtxGetState(ordinal, &flags, &active));
        return active != 0;
    }

    bool enable_peer(int owner) override {
        const int accessor = selected_.exchange(owner);
        Context context = device().context;
        selected_ = accessor;
        const Status status = on(nullptr)->cuCtxEnablePeerAccess(context, 0);
        if (status != Status::peer_access_enabled) check(status);
        return true;
    }

    bool reset_device() override {
        const std::scoped_lock lock{mutex_};
        check(anywhere()->cuDevicePrimaryCtxReset_v2(selected_));
        if (devices_.erase(selected_) != 0)
            check(anywhere()->cuDevicePrimaryCtxRelease_v2(selected_));
        return true;
    }

    void *create_context() override {
        const std::scoped_lock lock{mutex_};
        Context context = nullptr;
        check(anywhere()->cuCtxCreate_v2(&context, 0, selected_));
        check(anywhere()->cuCtxPopCurrent_v2(&context));
        return created_.emplace_back(context);
    }

    test::CaptureMode capture_mode() override {
        const test::CaptureMode mode = exchange_capture_mode(test::CaptureMode::relaxed);
        exchange_capture_mode(mode);
        return mode;
    }

    void set_capture_mode(test::CaptureMode mode) override { exchange_capture_mode(mode); }

    void begin_capture(void *stream, test::CaptureMode mode) override {
        check(on(stream)->cuStreamBeginCapture_v2(as_stream(stream),
                                                  static_cast<gpu::cuda::CaptureMode>(mode)));
    }

    std::unique_ptr<CapturedGraph> end_graph(void *stream) override {
        const Scope api = on(stream);
        Graph graph = nullptr;
        const Status status = api->cuStreamEndCapture(as_stream(stream), &graph);
        if (status == Status::capture_invalidated) return nullptr;
        check(status);
        return std::make_unique<OwnedGraph>(*this, graph);
    }

    void follow(void *waiter, void *stream) override {
        const Scope api = on(stream);
        Event event = nullptr;
        check(api->cuEventCreate(&event, event_disable_timing));
        check(api->cuEventRecord(event, as_stream(stream)));
        check(api->cuStreamWaitEvent(as_stream(waiter), event, 0));
        check(api->cuEventDestroy_v2(event));
    }

private:
    class OwnedGraph final : public CapturedGraph {
    public:
        OwnedGraph(CudaGpu &gpu, Graph graph) : gpu_(gpu), graph_(graph) {}
        OwnedGraph(const OwnedGraph &) = delete;

        ~OwnedGraph() override {
            const Scope api = gpu_.on(nullptr);
            if (graph_ != nullptr) api->cuGraphDestroy(graph_);
            if (executable_ != nullptr) api->cuGraphExecDestroy(executable_);
        }

        void launch(void *stream) override {
            const Scope api = gpu_.on(stream);
            if (executable_ == nullptr) {
                check(api->cuGraphInstantiateWithFlags(&executable_, graph_, 0));
                check(api->cuGraphDestroy(std::exchange(graph_, nullptr)));
            }
            check(api->cuGraphLaunch(executable_, as_stream(stream)));
        }

    private:
        CudaGpu &gpu_;
        Graph graph_;
        Executable executable_ = nullptr;
    };

    struct DeviceState {
        Context context = nullptr;
        Stream reader = nullptr;
        uint32_t *words = nullptr;  // one for each stall
    };

    const DeviceState &device() {
        const std::scoped_lock lock{mutex_};
        const int ordinal = selected_;
        if (devices_.contains(ordinal)) return devices_.at(ordinal);
        DeviceState state;
        check(anywhere()->cuDevicePrimaryCtxRetain(&state.context, ordinal));
        const Scope api{api_, state.context};
        void *words = nullptr;
        check(api->cuMemHostAlloc(&words, most_stalls * sizeof(uint32_t), host_alloc_portable));
        state.words = static_cast<uint32_t *>(words);
        check(api->cuStreamCreate(&state.reader, stream_non_blocking));
        return devices_[ordinal] = state;
    }

    Scope anywhere() { return Scope{api_}; }

    Scope on(void *stream) {
        Context context = device().context;
        if (to_address(stream) > gpu::cuda::per_thread_stream) {
            const Status status = Scope {
                api_, context
                } -> cuStreamGetCtx(as_stream(stream), &context);
            if (status != Status::capture_invalidated) check(status);
        }
        return Scope{api_, context};
    }

    test::CaptureMode exchange_capture_mode(test::CaptureMode mode) {
        auto exchanged = static_cast<gpu::cuda::CaptureMode>(mode);
        check(anywhere()->cuThreadExchangeStreamCaptureMode(&exchanged));
        return static_cast<test::CaptureMode>(exchanged);
    }

    const Api api_;
    const Backend backend_;
    std::atomic<int> selected_ = 0;
    std::atomic<size_t> stalls_ = 0;
    std::mutex mutex_;
    std::map<int, DeviceState> devices_;
    std::vector<Context> created_;
};

}  // namespace

std::unique_ptr<Gpu> open_cuda_gpu(Backend backend, const simulated::Profile &profile) {
    const bool real = backend == Backend::real_cuda;
    if (real) {
        // Streams that share a hardware queue stall together, and loading a kernel at its first
        // use waits for stalled streams.
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
        setenv("CUDA_MODULE_LOADING", "EAGER", 0);
    }
    const Api api{real ? real_driver : simulated_library_path()};
    if (real) {
        if (api.cuInit == nullptr || api.simulation != nullptr) return nullptr;
        if (api.cuInit(0) != Status::success) return nullptr;
    } else {
        if (api.simulation == nullptr) throw std::runtime_error("no " + simulated_library_path());
        api.simulation->reset(profile);
        if (profile.device_count != 0) check(Scope { api } -> cuInit(0));
    }
    return std::make_unique<CudaGpu>(api, backend);
}

}  // namespace cistern::test
