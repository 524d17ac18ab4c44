// HIP's side of the shared hooks.
#include "providers/gpu/hip/api.hpp"
#include "src/run/hooks/cuda_like.hpp"

namespace cistern::run::hip {
namespace {

using namespace gpu::hip;

void *context_of(int device) {
    return reinterpret_cast<void *>(static_cast<intptr_t>(device) + 1);
}

int device_of(void *context) {
    return static_cast<int>(reinterpret_cast<intptr_t>(context) - 1);
}

struct Driver : Originals<Vendor::hip> {
    using Status = gpu::hip::Status;

    static constexpr Vendor vendor = Vendor::hip;
    static constexpr size_t alignment_bytes = 0;

    CISTERN_HIP_FUNCTIONS(CISTERN_RUN_MEMBER)
    CISTERN_HIP_NEWER_FUNCTIONS(CISTERN_RUN_MEMBER)

    Driver() {
#define CISTERN_RUN_PLAIN(Result, name, Parameter) find<Result(Parameter)>(#name);
        CISTERN_HIP_PLAIN_FUNCTIONS(CISTERN_RUN_PLAIN)
#undef CISTERN_RUN_PLAIN
    }

    [[nodiscard]] void *current() const {
        int device = 0;
        return hipGetDevice(&device) == Status::success ? context_of(device) : nullptr;
    }

    template <typename Call>
    Status in_context(void *context, Call call) const {
        const int before = device_of(current());
        if (const Status status = hipSetDevice(device_of(context)); status != Status::success)
            return status;
        const Status status = call();
        (void)hipSetDevice(before);
        return status;
    }

    [[nodiscard]] Status synchronize() const {
        return hipDeviceSynchronize();
    }
    Status synchronize_stream(Stream stream) const {
        return hipStreamSynchronize(stream);
    }
    bool is_capturing(Stream stream) const {
        CaptureStatus status = CaptureStatus::none;
        return stream != nullptr && hipStreamIsCapturing(stream, &status) == Status::success &&
               status != CaptureStatus::none;
    }
    Status allocate(void *&ptr, size_t size) const {
        return hipMalloc(&ptr, size);
    }
    Status free(void *ptr) const {
        return hipFree(ptr);
    }
    Status allocate_pinned(void *&ptr, size_t size) const {
        return hipHostMalloc(&ptr, size, host_alloc_portable);
    }
    Status free_pinned(void *ptr) const {
        return hipHostFree(ptr);
    }
    Status memory(size_t &free_bytes, size_t &total_bytes) const {
        return hipMemGetInfo(&free_bytes, &total_bytes);
    }

    [[nodiscard]] Recipe recipe(const Site &site) const {
        return {.provider = "hip:" + std::to_string(device_of(site.context)),
                .table = table,
                .why_plain = "HIP's virtual memory is not safe for any program"};
    }
};

using Shared = CudaLike<Driver>;

Status get_range(void **base, size_t *size, void *ptr) {
    return Shared::status_of(find_range(ptr, base, size));
}

Status get_handle(IpcHandle * /*handle*/, void *ptr) {
    return is_unfit_for_drivers_ipc(ptr) ? Status::not_supported : driver_says<Status>();
}

Status enable_peer(int owner) {
    void *peer = the<Driver>().current();
    const auto status = driver_says<Status>();
    if (status == Status::success) the<Blocks>().add_peer(Vendor::hip, context_of(owner), peer);
    return status;
}

// With several devices, HIP's reset spares pinned memory.
Status reset() {
    const Driver &driver = the<Driver>();
    int count = 0;
    (void)driver.hipGetDeviceCount(&count);
    (void)driver.synchronize();
    void *context = driver.current();
    Shared::end_captures(context);
    the<Blocks>().end([&](const Site &site) {
        return site.vendor == Vendor::hip && site.context == context &&
               (count == 1 || !site.is_pinned);
    });
    return driver_says<Status>();
}

}  // namespace
}  // namespace cistern::run::hip

void cistern::run::forget_hip_error() {
    (void)the<hip::Driver>().hipGetLastError();
}

void cistern::run::add_hip_hooks(Hooks &hooks) {
    using enum Symbol;
    using hip::Shared;
    hooks.set({hipMalloc}, Shared::allocate_on_device);
    hooks.set({hipMallocHost, hipMemAllocHost}, Shared::allocate_on_host);
    hooks.set({hipHostMalloc, hipHostAlloc}, Shared::allocate_with_flags);
    hooks.set_free({hipFree, hipHostFree, hipFreeHost}, &Shared::free<true, true>);
    hooks.set_free({hipFreeAsync}, Shared::free_on_stream);
    hooks.set({hipMemGetInfo}, Shared::tell_memory);
    hooks.set({hipDeviceTotalMem}, Shared::tell_total);
    hooks.set({hipStreamBeginCapture, hipStreamBeginCapture_spt, hipStreamBeginCaptureToGraph},
              Shared::begin_capture);
    hooks.set({hipStreamEndCapture, hipStreamEndCapture_spt}, Shared::end_capture);
    hooks.set({hipStreamDestroy}, Shared::destroy_stream);
    hooks.set({hipMemGetAddressRange}, hip::get_range);
    hooks.set({hipIpcGetMemHandle}, hip::get_handle);
    hooks.set({hipDeviceEnablePeerAccess}, hip::enable_peer);
    hooks.set({hipDeviceReset}, hip::reset);
}
