// The part of CUDA's driver ABI that the provider uses, so that it builds with no toolkit. A test
// holds all of it against the real header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "providers/gpu/cuda_like.hpp"

namespace cistern::gpu::cuda {

using namespace cuda_like;

using Device = int;
using Address = unsigned long long;
using PageHandle = unsigned long long;
using Context = struct OpaqueContext *;
struct GraphEdge;

enum class Status : unsigned {
    success = 0,
    invalid_value = 1,
    out_of_memory = 2,
    not_initialized = 3,
    deinitialized = 4,
    stub_library = 34,
    no_device = 100,
    invalid_device = 101,
    invalid_context = 201,
    peer_access_unsupported = 217,
    invalid_handle = 400,
    not_ready = 600,
    peer_access_enabled = 704,
    context_destroyed = 709,
    host_memory_registered = 712,
    host_memory_not_registered = 713,
    not_permitted = 800,
    not_supported = 801,
    capture_unsupported = 900,
    capture_invalidated = 901,
    capture_isolation = 905,
    capture_implicit = 906,
    captured_event = 907,
    unknown = 999,
};

enum class DeviceAttribute : unsigned {
    integrated = 18,
    pci_bus = 33,
    pci_device = 34,
    pci_domain = 50,
    managed_memory = 83,
    concurrent_managed_access = 89,
    registration = 99,
    virtual_memory = 102,
    page_descriptors = 103,
    rdma_pages = 110,
    ordered_frees = 115,
    dma_buf = 124,
};

enum class PointerAttribute : unsigned { memory_type = 2, is_managed = 8, device_ordinal = 9 };
enum class MemoryType : unsigned { none = 0, host = 1, device = 2 };
// cistern_advice has the same values.
enum class Advice : unsigned {};
enum class PageHandleType : unsigned { descriptor = 1 };

inline constexpr unsigned location_host = 2;
inline constexpr unsigned ipc_lazy_peer_access = 1;

struct PageProperties {
    unsigned type;
    unsigned handle_types;
    Location location;
    void *win32_metadata;
    unsigned char compression;
    unsigned char rdma_capable;
    unsigned short usage;
    std::array<unsigned char, 4> reserved;
};

inline Context as_context(void *handle) noexcept {
    return static_cast<Context>(handle);
}

inline Stream as_stream(void *handle) noexcept {
    return static_cast<Stream>(handle);
}

inline Address to_address(const void *ptr) noexcept {
    return reinterpret_cast<uintptr_t>(ptr);
}

inline void *to_pointer(Address address) noexcept {
    return reinterpret_cast<void *>(address);
}

}  // namespace cistern::gpu::cuda

// X(what needs it, exported name, parameters). Each returns a Status. The names are spelled out
// because the driver exports older functions, with other signatures, under the plain ones.
// clang-format off
#define CISTERN_CUDA_FUNCTIONS(X)                                                                  \
    X(always, cuInit, (unsigned))                                                                  \
    X(always, cuDeviceGetCount, (int *))                                                           \
    X(always, cuDeviceGet, (Device *, int))                                                        \
    X(always, cuDeviceGetName, (char *, int, Device))                                              \
    X(always, cuDeviceGetAttribute, (int *, DeviceAttribute, Device))                              \
    X(always, cuDeviceTotalMem_v2, (size_t *, Device))                                             \
    X(always, cuDevicePrimaryCtxRetain, (Context *, Device))                                       \
    X(always, cuDevicePrimaryCtxRelease_v2, (Device))                                              \
    X(always, cuCtxGetCurrent, (Context *))                                                        \
    X(always, cuCtxGetDevice, (Device *))                                                          \
    X(always, cuCtxPushCurrent_v2, (Context))                                                      \
    X(always, cuCtxPopCurrent_v2, (Context *))                                                     \
    X(always, cuThreadExchangeStreamCaptureMode, (CaptureMode *))                                  \
    X(always, cuMemGetInfo_v2, (size_t *, size_t *))                                               \
    X(always, cuMemAlloc_v2, (Address *, size_t))                                                  \
    X(always, cuMemFree_v2, (Address))                                                             \
    X(pinned_memory, cuMemHostAlloc, (void **, size_t, unsigned))                                  \
    X(pinned_memory, cuMemFreeHost, (void *))                                                      \
    X(managed_memory, cuMemAllocManaged, (Address *, size_t, unsigned))                            \
    X(virtual_memory, cuMemGetAllocationGranularity,                                               \
      (size_t *, const PageProperties *, Granularity))                                             \
    X(virtual_memory, cuMemAddressReserve,                                                         \
      (Address *, size_t, size_t, Address, unsigned long long))                                    \
    X(virtual_memory, cuMemAddressFree, (Address, size_t))                                         \
    X(virtual_memory, cuMemCreate,                                                                 \
      (PageHandle *, size_t, const PageProperties *, unsigned long long))                          \
    X(virtual_memory, cuMemRelease, (PageHandle))                                                  \
    X(virtual_memory, cuMemMap, (Address, size_t, size_t, PageHandle, unsigned long long))         \
    X(virtual_memory, cuMemUnmap, (Address, size_t))                                               \
    X(virtual_memory, cuMemSetAccess, (Address, size_t, const Access *, size_t))                   \
    X(streams, cuStreamCreate, (Stream *, unsigned))                                               \
    X(streams, cuStreamDestroy_v2, (Stream))                                                       \
    X(streams, cuStreamGetCtx, (Stream, Context *))                                                \
    X(streams, cuStreamIsCapturing, (Stream, CaptureStatus *))                                     \
    X(streams, cuStreamQuery, (Stream))                                                            \
    X(streams, cuStreamSynchronize, (Stream))                                                      \
    X(streams, cuStreamWaitEvent, (Stream, Event, unsigned))                                       \
    X(streams, cuEventCreate, (Event *, unsigned))                                                 \
    X(streams, cuEventDestroy_v2, (Event))                                                         \
    X(streams, cuEventRecord, (Event, Stream))                                                     \
    X(streams, cuEventQuery, (Event))                                                              \
    X(streams, cuEventSynchronize, (Event))                                                        \
    X(streams, cuCtxSynchronize, ())                                                               \
    X(transfers, cuMemcpyAsync, (Address, Address, size_t, Stream))                                \
    X(transfers, cuMemsetD8Async, (Address, unsigned char, size_t, Stream))                        \
    X(transfers, cuMemsetD16Async, (Address, unsigned short, size_t, Stream))                      \
    X(transfers, cuMemsetD32Async, (Address, unsigned, size_t, Stream))                            \
    X(classification, cuPointerGetAttributes, (unsigned, PointerAttribute *, void **, Address))    \
    X(hints, cuMemPrefetchAsync_v2, (Address, size_t, Location, unsigned, Stream))                 \
    X(hints, cuMemAdvise_v2, (Address, size_t, Advice, Location))                                  \
    X(registration, cuMemHostRegister_v2, (void *, size_t, unsigned))                              \
    X(registration, cuMemHostUnregister, (void *))                                                 \
    X(peers, cuDeviceCanAccessPeer, (int *, Device, Device))                                       \
    X(peers, cuCtxEnablePeerAccess, (Context, unsigned))                                           \
    X(sharing, cuDeviceGetUuid_v2, (DeviceUuid *, Device))                                         \
    X(sharing, cuMemGetAddressRange_v2, (Address *, size_t *, Address))                            \
    X(sharing, cuIpcGetMemHandle, (IpcHandle *, Address))                                          \
    X(sharing, cuIpcOpenMemHandle_v2, (Address *, IpcHandle, unsigned))                            \
    X(sharing, cuIpcCloseMemHandle, (Address))                                                     \
    X(page_sharing, cuMemExportToShareableHandle,                                                  \
      (void *, PageHandle, PageHandleType, unsigned long long))                                    \
    X(page_sharing, cuMemImportFromShareableHandle, (PageHandle *, void *, PageHandleType))        \
    X(dma_buf, cuMemGetHandleForAddressRange,                                                      \
      (void *, Address, size_t, RangeHandleType, unsigned long long))                              \
    X(nothing, cuMemcpyPeerAsync, (Address, Context, Address, Context, size_t, Stream))            \
    X(captures, cuStreamGetCaptureInfo_v3,                                                         \
      (Stream, CaptureStatus *, uint64_t *, Graph *, const GraphNode **, const GraphEdge **,       \
       size_t *))                                                                                  \
    X(nothing, cuMemFreeAsync, (Address, Stream))                                                  \
    X(nothing, cuLaunchHostFunc, (Stream, HostFunction, void *))                                   \
    X(nothing, cuUserObjectCreate, (UserObject *, void *, HostFunction, unsigned, unsigned))       \
    X(nothing, cuUserObjectRelease, (UserObject, unsigned))                                        \
    X(nothing, cuGraphRetainUserObject, (Graph, UserObject, unsigned, unsigned))                   \
    X(nothing, cuCtxGetId, (Context, unsigned long long *))                                        \
    X(nothing, cuStreamGetId, (Stream, unsigned long long *))                                      \
    X(nothing, cuGetErrorString, (Status, const char **))

// What drivers before 12.3 have instead, and what a header before 13 puts in an injected table.
#define CISTERN_CUDA_OLDER_FUNCTIONS(X)                                                            \
    X(nothing, cuStreamGetCaptureInfo_v2,                                                          \
      (Stream, CaptureStatus *, uint64_t *, Graph *, const GraphNode **, size_t *))                \
    X(nothing, cuMemPrefetchAsync, (Address, size_t, Device, Stream))                              \
    X(nothing, cuMemAdvise, (Address, size_t, Advice, Device))
// clang-format on
