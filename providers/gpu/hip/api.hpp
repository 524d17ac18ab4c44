// The part of HIP's ABI that the provider uses, so that it builds without ROCm. A test holds all of
// it against the real header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "providers/gpu/cuda_like.hpp"

namespace cistern::gpu::hip {

using namespace cuda_like;

using Page = struct OpaquePage *;

// As hipRuntimeGetVersion gives it, without the patch number.
constexpr int release(int major, int minor = 0) noexcept {
    return major * 10'000'000 + minor * 100'000;
}

enum class Status : unsigned {
    success = 0,
    invalid_value = 1,
    out_of_memory = 2,
    not_initialized = 3,
    deinitialized = 4,
    no_device = 100,
    invalid_device = 101,
    peer_access_unsupported = 217,
    invalid_handle = 400,
    not_ready = 600,
    peer_access_enabled = 704,
    context_destroyed = 709,  // what a destroyed stream gives
    host_memory_registered = 712,
    not_supported = 801,
    capture_unsupported = 900,
    capture_invalidated = 901,
    capture_isolation = 905,
    capture_implicit = 906,
    captured_event = 907,
    unknown = 999,
};

enum class DeviceAttribute : unsigned {
    concurrent_managed_access = 9,
    integrated = 16,
    managed_memory = 24,
    pageable_memory_access = 65,
    pci_bus = 67,
    pci_device = 68,
    pci_domain = 69,
    virtual_memory = 89,  // 5.2 lacks it
};

// Besides this one, it has the values of cistern_advice.
enum class Advice : unsigned { coarse_grain = 100 };
enum class CopyKind : unsigned { inferred = 4 };
enum class PointerAttribute : unsigned { buffer_id = 7 };

inline constexpr unsigned wait_value_at_least = 0;
inline constexpr unsigned host_alloc_mapped = 2;

// The one flag that hipIpcOpenMemHandle takes, which HIP 6 renumbered.
constexpr unsigned ipc_lazy_peer_access(int version) noexcept {
    return version < release(6) ? 0 : 1;
}

// The values of PointerAttributes::type, which HIP 6 renumbered.
struct MemoryTypes {
    unsigned host;
    unsigned device;
    unsigned managed;
};

constexpr MemoryTypes memory_types(int version) noexcept {
    return version < release(6) ? MemoryTypes{0, 1, 4} : MemoryTypes{1, 2, 3};
}

struct PointerAttributes {
    unsigned type;
    int device;
    void *device_pointer;
    void *host_pointer;
    int is_managed;
    unsigned flags;
};

// As it is from 5.3. In 5.2 the size is the same, but the fields are in another order.
struct PageProperties {
    unsigned type;
    unsigned handle_type;
    Location location;
    void *win32_metadata;
    std::array<unsigned char, 4> flags;
};

}  // namespace cistern::gpu::hip

// X(what needs it, exported name, parameters). Each returns a Status. The unsuffixed names take
// null for the legacy stream, unlike those that end in _spt.
// clang-format off
#define CISTERN_HIP_FUNCTIONS(X)                                                                   \
    X(always, hipRuntimeGetVersion, (int *))                                                       \
    X(always, hipGetLastError, ())                                                                 \
    X(always, hipGetDeviceCount, (int *))                                                          \
    X(always, hipGetDevice, (int *))                                                               \
    X(always, hipSetDevice, (int))                                                                 \
    X(always, hipDeviceGetAttribute, (int *, DeviceAttribute, int))                                \
    X(always, hipDeviceTotalMem, (size_t *, int))                                                  \
    X(always, hipThreadExchangeStreamCaptureMode, (CaptureMode *))                                 \
    X(always, hipMalloc, (void **, size_t))                                                        \
    X(always, hipFree, (void *))                                                                   \
    X(pinned_memory, hipHostMalloc, (void **, size_t, unsigned))                                   \
    X(pinned_memory, hipHostFree, (void *))                                                        \
    X(managed_memory, hipMallocManaged, (void **, size_t, unsigned))                               \
    X(virtual_memory, hipMemGetAllocationGranularity,                                              \
      (size_t *, const PageProperties *, Granularity))                                             \
    X(virtual_memory, hipMemAddressReserve, (void **, size_t, size_t, void *, unsigned long long)) \
    X(virtual_memory, hipMemAddressFree, (void *, size_t))                                         \
    X(virtual_memory, hipMemCreate, (Page *, size_t, const PageProperties *, unsigned long long))  \
    X(virtual_memory, hipMemRelease, (Page))                                                       \
    X(virtual_memory, hipMemMap, (void *, size_t, size_t, Page, unsigned long long))               \
    X(virtual_memory, hipMemUnmap, (void *, size_t))                                               \
    X(virtual_memory, hipMemSetAccess, (void *, size_t, const Access *, size_t))                   \
    X(streams, hipStreamCreateWithFlags, (Stream *, unsigned))                                     \
    X(streams, hipStreamDestroy, (Stream))                                                         \
    X(streams, hipStreamIsCapturing, (Stream, CaptureStatus *))                                    \
    X(streams, hipStreamQuery, (Stream))                                                           \
    X(streams, hipStreamSynchronize, (Stream))                                                     \
    X(streams, hipStreamWaitEvent, (Stream, Event, unsigned))                                      \
    X(streams, hipEventCreateWithFlags, (Event *, unsigned))                                       \
    X(streams, hipEventDestroy, (Event))                                                           \
    X(streams, hipEventRecord, (Event, Stream))                                                    \
    X(streams, hipEventQuery, (Event))                                                             \
    X(streams, hipEventSynchronize, (Event))                                                       \
    X(streams, hipDeviceSynchronize, ())                                                           \
    X(transfers, hipMemcpyAsync, (void *, const void *, size_t, CopyKind, Stream))                 \
    X(transfers, hipMemsetD8Async, (void *, unsigned char, size_t, Stream))                        \
    X(transfers, hipMemsetD16Async, (void *, unsigned short, size_t, Stream))                      \
    X(transfers, hipMemsetD32Async, (void *, int, size_t, Stream))                                 \
    X(classification, hipPointerGetAttributes, (PointerAttributes *, const void *))                \
    X(hints, hipMemPrefetchAsync, (const void *, size_t, int, Stream))                             \
    X(hints, hipMemAdvise, (const void *, size_t, Advice, int))                                    \
    X(registration, hipHostRegister, (void *, size_t, unsigned))                                   \
    X(registration, hipHostUnregister, (void *))                                                   \
    X(peers, hipDeviceCanAccessPeer, (int *, int, int))                                            \
    X(peers, hipDeviceEnablePeerAccess, (int, unsigned))                                           \
    X(captures, hipStreamGetCaptureInfo_v2,                                                        \
      (Stream, CaptureStatus *, unsigned long long *, Graph *, const GraphNode **, size_t *))      \
    X(sharing, hipDeviceGetUuid, (DeviceUuid *, int))                                              \
    X(sharing, hipMemGetAddressRange, (void **, size_t *, void *))                                 \
    X(sharing, hipIpcGetMemHandle, (IpcHandle *, void *))                                          \
    X(sharing, hipIpcOpenMemHandle, (void **, IpcHandle, unsigned))                                \
    X(sharing, hipIpcCloseMemHandle, (void *))                                                     \
    X(nothing, hipInit, (unsigned))                                                                \
    X(nothing, hipPeekAtLastError, ())                                                             \
    X(nothing, hipPointerGetAttribute, (void *, PointerAttribute, void *))                         \
    X(nothing, hipStreamWriteValue64, (Stream, void *, uint64_t, unsigned))                        \
    X(nothing, hipStreamWaitValue64, (Stream, void *, uint64_t, unsigned, uint64_t))               \
    X(nothing, hipDeviceGetName, (char *, int, int))                                               \
    X(nothing, hipMemGetInfo, (size_t *, size_t *))                                                \
    X(nothing, hipMemcpyPeerAsync, (void *, int, const void *, int, size_t, Stream))               \
    X(nothing, hipHostAlloc, (void **, size_t, unsigned))                                          \
    X(nothing, hipFreeHost, (void *))                                                              \
    X(nothing, hipMemsetAsync, (void *, int, size_t, Stream))

// Those that 5.2 lacks. The last two came with HIP 7, or during it.
#define CISTERN_HIP_NEWER_FUNCTIONS(X)                                                             \
    X(streams, hipStreamGetDevice, (Stream, int *))                                                \
    X(nothing, hipLaunchHostFunc, (Stream, HostFunction, void *))                                  \
    X(nothing, hipUserObjectCreate, (UserObject *, void *, HostFunction, unsigned, unsigned))      \
    X(nothing, hipUserObjectRelease, (UserObject, unsigned))                                       \
    X(nothing, hipGraphRetainUserObject, (Graph, UserObject, unsigned, unsigned))                  \
    X(dma_buf, hipMemGetHandleForAddressRange,                                                     \
      (void *, void *, size_t, RangeHandleType, unsigned long long))                               \
    X(nothing, hipStreamGetId, (Stream, unsigned long long *))

// X(result, exported name, parameter): those that return no Status.
#define CISTERN_HIP_PLAIN_FUNCTIONS(X)                                                             \
    X(const char *, hipGetErrorString, Status)                                                     \
    X(int, hipGetStreamDeviceId, Stream)
// clang-format on
