// HIP 7's functions, forwarded to a CUDA driver, so that the HIP provider's logic can run on an
// NVIDIA GPU. It says nothing of AMD's runtime. Call hipInit first.
#include <dlfcn.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "test/drivers/hip/exports.hpp"
#include "test/support/gpu_cuda.hpp"

namespace cistern::gpu::hip {
namespace {

using cuda::as_event;
using cuda::as_stream;
using cuda::to_address;

const cuda::Api &cu() {
#ifdef CISTERN_OVER_SIMULATION
    static const cuda::Api api{[] {
        Dl_info own{};
        dladdr(reinterpret_cast<void *>(hipInit), &own);
        const std::string path = own.dli_fname;
        return path.substr(0, path.rfind('/')) + "/libsimulated_cuda.so";
    }()};
#else
    static const cuda::Api api{cuda::real_driver};
#endif
    return api;
}

constinit std::mutex starting;
constinit std::array<cuda::Context, 64> contexts{};  // the primary ones, held for good
thread_local Status last_error = Status::success;

// The two number their errors alike.
Status keep(cuda::Status status) {
    const auto same = static_cast<Status>(status);
    if (same != Status::success && same != Status::not_ready) last_error = same;
    return same;
}

// A thread that has chosen no device is on the first.
template <typename Function, typename... Arguments>
Status forward(Function *function, Arguments... arguments) {
    if (function == nullptr) return keep(cuda::Status::not_supported);
    cuda::Context current = nullptr;
    cuda::Status status = cu().cuCtxGetCurrent(&current);
    if (status == cuda::Status::success && current == nullptr)
        status = cu().cuCtxSetCurrent(contexts[0]);
    return keep(status == cuda::Status::success ? function(arguments...) : status);
}

// For results that the two declare with different types of one size. Only the driver writes it.
template <typename Theirs, typename Ours>
Theirs *as(Ours *pointer) {
    static_assert(sizeof(Theirs) == sizeof(Ours));
    return reinterpret_cast<Theirs *>(pointer);
}

cuda::Context context_of(int device) {
    return contexts.at(static_cast<size_t>(device));
}

cuda::PageProperties translate(const PageProperties &properties) {
    cuda::PageProperties theirs{};
    theirs.type = properties.type;
    theirs.location = {properties.location.type, properties.location.id};
    return theirs;
}

cuda::DeviceAttribute translate(DeviceAttribute attribute) {
    switch (attribute) {
        case DeviceAttribute::pci_bus:
            return cuda::DeviceAttribute::pci_bus;
        case DeviceAttribute::pci_device:
            return cuda::DeviceAttribute::pci_device;
        case DeviceAttribute::pci_domain:
            return cuda::DeviceAttribute::pci_domain;
        case DeviceAttribute::integrated:
            return cuda::DeviceAttribute::integrated;
        case DeviceAttribute::managed_memory:
            return cuda::DeviceAttribute::managed_memory;
        case DeviceAttribute::virtual_memory:
            return cuda::DeviceAttribute::virtual_memory;
        default:  // with concurrent access come page faults, which is what XNACK gives
            return cuda::DeviceAttribute::concurrent_managed_access;
    }
}

}  // namespace

// A simulated GPU that is reset loses its contexts.
Status hipInit(unsigned flags) {
    if (cu().cuInit == nullptr) return keep(cuda::Status::no_device);
    const std::scoped_lock lock{starting};
    int count = 0;
    cuda::Status status = cu().cuInit(flags);
    if (status == cuda::Status::success) status = cu().cuDeviceGetCount(&count);
    for (int device = 0; device < count && status == cuda::Status::success; ++device) {
        cuda::Context &context = contexts.at(static_cast<size_t>(device));
        int is_alive = 0;
        status = cu().cuDevicePrimaryCtxGetState(device, &flags, &is_alive);
        if (context == nullptr || is_alive == 0)
            status = cu().cuDevicePrimaryCtxRetain(&context, device);
    }
    return keep(status);
}

Status hipRuntimeGetVersion(int *version) {
    *version = release(7, 1);
    return Status::success;
}

Status hipSetDevice(int device) {
    return keep(cu().cuCtxSetCurrent(context_of(device)));
}

Status hipGetLastError() {
    return std::exchange(last_error, Status::success);
}

Status hipPeekAtLastError() {
    return last_error;
}

Status hipStreamGetDevice(Stream stream, int *device) {
    cuda::Context context = nullptr;
    // Unlike CUDA, HIP answers for a stream whose capture is spoiled.
    if (cu().cuStreamGetCtx(as_stream(stream), &context) == cuda::Status::capture_invalidated)
        return hipGetDevice(device);
    const Status status = forward(cu().cuStreamGetCtx, as_stream(stream), &context);
    *device = static_cast<int>(std::ranges::find(contexts, context) - contexts.begin());
    return status;
}

Status hipPointerGetAttributes(PointerAttributes *found, const void *ptr) {
    *found = {};
    std::array names{cuda::PointerAttribute::memory_type, cuda::PointerAttribute::is_managed,
                     cuda::PointerAttribute::device_ordinal};
    std::array<void *, 3> values{&found->type, &found->is_managed, &found->device};
    const Status status =
        forward(cu().cuPointerGetAttributes, 3U, names.data(), values.data(), to_address(ptr));
    if (found->is_managed != 0) found->type = 3;
    return status;
}

Status hipMemGetAllocationGranularity(size_t *bytes, const PageProperties *properties,
                                      Granularity /*which*/) {
    const cuda::PageProperties theirs = translate(*properties);
    return forward(cu().cuMemGetAllocationGranularity, bytes, &theirs, cuda::Granularity::minimum);
}

Status hipMemCreate(Page *page, size_t size, const PageProperties *properties,
                    unsigned long long flags) {
    const cuda::PageProperties theirs = translate(*properties);
    return forward(cu().cuMemCreate, as<cuda::PageHandle>(page), size, &theirs, flags);
}

// CUDA has no coarse grain, which makes it a device that refuses the advice.
Status hipMemAdvise(const void *ptr, size_t size, Advice advice, int device) {
    if (advice == Advice::coarse_grain) return keep(cuda::Status::invalid_value);
    return forward(cu().cuMemAdvise, to_address(ptr), size, static_cast<cuda::Advice>(advice),
                   device);
}

#define FORWARD(name, parameters, target, ...)    \
    Status name parameters {                      \
        return forward(cu().target, __VA_ARGS__); \
    }

// clang-format off
FORWARD(hipGetDeviceCount, (int *count), cuDeviceGetCount, count)
FORWARD(hipGetDevice, (int *device), cuCtxGetDevice, device)
FORWARD(hipDeviceGetName, (char *name, int size, int device), cuDeviceGetName, name, size, device)
FORWARD(hipDeviceGetAttribute, (int *value, DeviceAttribute attribute, int device),
        cuDeviceGetAttribute, value, translate(attribute), device)
FORWARD(hipDeviceTotalMem, (size_t *bytes, int device), cuDeviceTotalMem_v2, bytes, device)
FORWARD(hipDeviceCanAccessPeer, (int *can, int accessor, int owner),
        cuDeviceCanAccessPeer, can, accessor, owner)
FORWARD(hipDeviceEnablePeerAccess, (int owner, unsigned flags),
        cuCtxEnablePeerAccess, context_of(owner), flags)

FORWARD(hipMemGetInfo, (size_t *free, size_t *total), cuMemGetInfo_v2, free, total)
FORWARD(hipMalloc, (void **ptr, size_t size), cuMemAlloc_v2, as<cuda::Address>(ptr), size)
FORWARD(hipMallocManaged, (void **ptr, size_t size, unsigned flags),
        cuMemAllocManaged, as<cuda::Address>(ptr), size, flags)
FORWARD(hipFree, (void *ptr), cuMemFree_v2, to_address(ptr))
FORWARD(hipHostMalloc, (void **ptr, size_t size, unsigned flags), cuMemHostAlloc, ptr, size, flags)
FORWARD(hipHostFree, (void *ptr), cuMemFreeHost, ptr)
FORWARD(hipHostRegister, (void *ptr, size_t size, unsigned flags),
        cuMemHostRegister_v2, ptr, size, flags)
FORWARD(hipHostUnregister, (void *ptr), cuMemHostUnregister, ptr)
FORWARD(hipMemPrefetchAsync, (const void *ptr, size_t size, int device, Stream stream),
        cuMemPrefetchAsync, to_address(ptr), size, device, as_stream(stream))

FORWARD(hipMemAddressReserve,
        (void **base, size_t size, size_t alignment, void *hint, unsigned long long flags),
        cuMemAddressReserve, as<cuda::Address>(base), size, alignment, to_address(hint), flags)
FORWARD(hipMemAddressFree, (void *base, size_t size), cuMemAddressFree, to_address(base), size)
FORWARD(hipMemRelease, (Page page), cuMemRelease, to_address(page))
FORWARD(hipMemMap, (void *ptr, size_t size, size_t offset, Page page, unsigned long long flags),
        cuMemMap, to_address(ptr), size, offset, to_address(page), flags)
FORWARD(hipMemUnmap, (void *ptr, size_t size), cuMemUnmap, to_address(ptr), size)
FORWARD(hipMemSetAccess, (void *ptr, size_t size, const Access *accesses, size_t count),
        cuMemSetAccess, to_address(ptr), size, as<const cuda::Access>(accesses), count)

FORWARD(hipDeviceGetUuid, (DeviceUuid *uuid, int device),
        cuDeviceGetUuid_v2, as<cuda::DeviceUuid>(uuid), device)
FORWARD(hipMemGetAddressRange, (void **base, size_t *size, void *ptr),
        cuMemGetAddressRange_v2, as<cuda::Address>(base), size, to_address(ptr))
FORWARD(hipIpcGetMemHandle, (IpcHandle *handle, void *base),
        cuIpcGetMemHandle, as<cuda::IpcHandle>(handle), to_address(base))
FORWARD(hipIpcOpenMemHandle, (void **base, IpcHandle handle, unsigned flags),
        cuIpcOpenMemHandle_v2, as<cuda::Address>(base), cuda::IpcHandle{handle.bytes}, flags)
FORWARD(hipIpcCloseMemHandle, (void *base), cuIpcCloseMemHandle, to_address(base))

FORWARD(hipMemcpyAsync, (void *dst, const void *src, size_t size, CopyKind, Stream stream),
        cuMemcpyAsync, to_address(dst), to_address(src), size, as_stream(stream))
FORWARD(hipMemcpyPeerAsync,
        (void *dst, int to, const void *src, int from, size_t size, Stream stream),
        cuMemcpyPeerAsync, to_address(dst), context_of(to), to_address(src), context_of(from), size,
        as_stream(stream))
FORWARD(hipMemsetD8Async, (void *dst, unsigned char value, size_t count, Stream stream),
        cuMemsetD8Async, to_address(dst), value, count, as_stream(stream))
FORWARD(hipMemsetD16Async, (void *dst, unsigned short value, size_t count, Stream stream),
        cuMemsetD16Async, to_address(dst), value, count, as_stream(stream))
FORWARD(hipMemsetD32Async, (void *dst, int value, size_t count, Stream stream),
        cuMemsetD32Async, to_address(dst), static_cast<unsigned>(value), count, as_stream(stream))

FORWARD(hipStreamCreateWithFlags, (Stream *stream, unsigned flags),
        cuStreamCreate, as<cuda::Stream>(stream), flags)
FORWARD(hipStreamDestroy, (Stream stream), cuStreamDestroy_v2, as_stream(stream))
FORWARD(hipStreamGetId, (Stream stream, unsigned long long *id),
        cuStreamGetId, as_stream(stream), id)
FORWARD(hipStreamQuery, (Stream stream), cuStreamQuery, as_stream(stream))
FORWARD(hipStreamSynchronize, (Stream stream), cuStreamSynchronize, as_stream(stream))
FORWARD(hipStreamWaitEvent, (Stream stream, Event event, unsigned flags),
        cuStreamWaitEvent, as_stream(stream), as_event(event), flags)
FORWARD(hipStreamWaitValue32, (Stream stream, void *word, uint32_t value, unsigned flags, uint32_t),
        cuStreamWaitValue32_v2, as_stream(stream), to_address(word), value, flags)
FORWARD(hipLaunchHostFunc, (Stream stream, HostFunction function, void *data),
        cuLaunchHostFunc, as_stream(stream), function, data)
FORWARD(hipEventCreateWithFlags, (Event *event, unsigned flags),
        cuEventCreate, as<cuda::Event>(event), flags)
FORWARD(hipEventDestroy, (Event event), cuEventDestroy_v2, as_event(event))
FORWARD(hipEventRecord, (Event event, Stream stream),
        cuEventRecord, as_event(event), as_stream(stream))
FORWARD(hipEventQuery, (Event event), cuEventQuery, as_event(event))
FORWARD(hipEventSynchronize, (Event event), cuEventSynchronize, as_event(event))

FORWARD(hipThreadExchangeStreamCaptureMode, (CaptureMode *mode),
        cuThreadExchangeStreamCaptureMode, as<cuda::CaptureMode>(mode))
FORWARD(hipStreamIsCapturing, (Stream stream, CaptureStatus *status),
        cuStreamIsCapturing, as_stream(stream), as<cuda::CaptureStatus>(status))
FORWARD(hipStreamBeginCapture, (Stream stream, CaptureMode mode),
        cuStreamBeginCapture_v2, as_stream(stream), static_cast<cuda::CaptureMode>(mode))
FORWARD(hipStreamEndCapture, (Stream stream, Graph *graph),
        cuStreamEndCapture, as_stream(stream), as<cuda::Graph>(graph))
FORWARD(hipStreamGetCaptureInfo_v2,
        (Stream stream, CaptureStatus *status, unsigned long long *id, Graph *graph,
         const GraphNode **, size_t *),
        cuStreamGetCaptureInfo_v2, as_stream(stream), as<cuda::CaptureStatus>(status),
        as<uint64_t>(id), as<cuda::Graph>(graph), nullptr, nullptr)
FORWARD(hipUserObjectCreate,
        (UserObject *object, void *data, HostFunction gone, unsigned count, unsigned flags),
        cuUserObjectCreate, as<cuda::UserObject>(object), data, gone, count, flags)
FORWARD(hipUserObjectRelease, (UserObject object, unsigned count),
        cuUserObjectRelease, reinterpret_cast<cuda::UserObject>(object), count)
FORWARD(hipGraphRetainUserObject, (Graph graph, UserObject object, unsigned count, unsigned flags),
        cuGraphRetainUserObject, reinterpret_cast<cuda::Graph>(graph),
        reinterpret_cast<cuda::UserObject>(object), count, flags)
FORWARD(hipGraphInstantiateWithFlags, (Executable *made, Graph graph, unsigned long long flags),
        cuGraphInstantiateWithFlags, as<cuda::Executable>(made),
        reinterpret_cast<cuda::Graph>(graph), flags)
FORWARD(hipGraphLaunch, (Executable executable, Stream stream),
        cuGraphLaunch, reinterpret_cast<cuda::Executable>(executable), as_stream(stream))
FORWARD(hipGraphExecDestroy, (Executable executable),
        cuGraphExecDestroy, reinterpret_cast<cuda::Executable>(executable))
FORWARD(hipGraphDestroy, (Graph graph), cuGraphDestroy, reinterpret_cast<cuda::Graph>(graph))
// clang-format on

Status hipDeviceSynchronize() {
    return forward(cu().cuCtxSynchronize);
}

}  // namespace cistern::gpu::hip
