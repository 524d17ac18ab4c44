// Our declarations against the toolkit's. The compiler makes the checks.
#include <gtest/gtest.h>

#ifdef CISTERN_HAVE_CUDA_HEADER

#include <cistern/managed.h>
#include <cuda.h>
#include <cudaTypedefs.h>

#include "test/drivers/cuda/api.hpp"
#include "test/providers/abi.hpp"

namespace ours = cistern::gpu::cuda;

SAME_TYPE(Context, CUcontext);
SAME_TYPE(Stream, CUstream);
SAME_TYPE(Event, CUevent);
SAME_TYPE(Graph, CUgraph);
SAME_TYPE(Executable, CUgraphExec);
SAME_TYPE(GraphNode, CUgraphNode);
SAME_TYPE(UserObject, CUuserObject);
SAME_TYPE(Module, CUmodule);
SAME_TYPE(Kernel, CUfunction);
SAME_TYPE(Status, CUresult);
SAME_TYPE(DeviceAttribute, CUdevice_attribute);
SAME_TYPE(PointerAttribute, CUpointer_attribute);
SAME_TYPE(MemoryType, CUmemorytype);
SAME_TYPE(CaptureMode, CUstreamCaptureMode);
SAME_TYPE(CaptureStatus, CUstreamCaptureStatus);
SAME_TYPE(Granularity, CUmemAllocationGranularity_flags);
SAME_TYPE(Advice, CUmem_advise);
SAME_TYPE(RangeAttribute, CUmem_range_attribute);
SAME_TYPE(Location, CUmemLocation);
SAME_TYPE(PageProperties, CUmemAllocationProp);
SAME_TYPE(Access, CUmemAccessDesc);
SAME_TYPE(PageHandleType, CUmemAllocationHandleType);
SAME_TYPE(RangeHandleType, CUmemRangeHandleType);
SAME_TYPE(DeviceUuid, CUuuid);
SAME_TYPE(IpcHandle, CUipcMemHandle);
template <>
struct Translate<ours::GraphEdge> : std::type_identity<CUgraphEdgeData> {};

SAME_FIELD(Location, type, type);
SAME_FIELD(Location, id, id);
SAME_FIELD(Access, location, location);
SAME_FIELD(Access, flags, flags);
SAME_FIELD(PageProperties, type, type);
SAME_FIELD(PageProperties, handle_types, requestedHandleTypes);
SAME_FIELD(PageProperties, location, location);
SAME_FIELD(PageProperties, win32_metadata, win32HandleMetaData);
SAME_FIELD(PageProperties, compression, allocFlags.compressionType);
SAME_FIELD(PageProperties, rdma_capable, allocFlags.gpuDirectRDMACapable);
SAME_FIELD(PageProperties, usage, allocFlags.usage);

SAME_VALUE(Status::success, CUDA_SUCCESS);
SAME_VALUE(Status::invalid_value, CUDA_ERROR_INVALID_VALUE);
SAME_VALUE(Status::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
SAME_VALUE(Status::not_initialized, CUDA_ERROR_NOT_INITIALIZED);
SAME_VALUE(Status::deinitialized, CUDA_ERROR_DEINITIALIZED);
SAME_VALUE(Status::stub_library, CUDA_ERROR_STUB_LIBRARY);
SAME_VALUE(Status::no_device, CUDA_ERROR_NO_DEVICE);
SAME_VALUE(Status::invalid_device, CUDA_ERROR_INVALID_DEVICE);
SAME_VALUE(Status::invalid_context, CUDA_ERROR_INVALID_CONTEXT);
SAME_VALUE(Status::context_destroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED);
SAME_VALUE(Status::invalid_handle, CUDA_ERROR_INVALID_HANDLE);
SAME_VALUE(Status::not_ready, CUDA_ERROR_NOT_READY);
SAME_VALUE(Status::peer_access_unsupported, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
SAME_VALUE(Status::peer_access_enabled, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
SAME_VALUE(Status::host_memory_registered, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
SAME_VALUE(Status::host_memory_not_registered, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
SAME_VALUE(Status::not_permitted, CUDA_ERROR_NOT_PERMITTED);
SAME_VALUE(Status::not_supported, CUDA_ERROR_NOT_SUPPORTED);
SAME_VALUE(Status::capture_unsupported, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
SAME_VALUE(Status::capture_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
SAME_VALUE(Status::capture_isolation, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
SAME_VALUE(Status::capture_implicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
SAME_VALUE(Status::captured_event, CUDA_ERROR_CAPTURED_EVENT);
SAME_VALUE(Status::unknown, CUDA_ERROR_UNKNOWN);
SAME_VALUE(DeviceAttribute::integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED);
SAME_VALUE(DeviceAttribute::managed_memory, CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
SAME_VALUE(DeviceAttribute::concurrent_managed_access,
           CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS);
SAME_VALUE(DeviceAttribute::virtual_memory,
           CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
SAME_VALUE(DeviceAttribute::rdma_pages,
           CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
SAME_VALUE(DeviceAttribute::page_descriptors,
           CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
SAME_VALUE(DeviceAttribute::registration, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
SAME_VALUE(DeviceAttribute::pci_bus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID);
SAME_VALUE(DeviceAttribute::pci_device, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID);
SAME_VALUE(DeviceAttribute::pci_domain, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID);
SAME_VALUE(DeviceAttribute::dma_buf, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED);
SAME_VALUE(PageHandleType::descriptor, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
SAME_VALUE(RangeHandleType::dma_buf, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD);
SAME_VALUE(ipc_lazy_peer_access, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
SAME_VALUE(PointerAttribute::memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
SAME_VALUE(PointerAttribute::is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED);
SAME_VALUE(PointerAttribute::device_ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
SAME_VALUE(MemoryType::host, CU_MEMORYTYPE_HOST);
SAME_VALUE(MemoryType::device, CU_MEMORYTYPE_DEVICE);
SAME_VALUE(CaptureMode::global, CU_STREAM_CAPTURE_MODE_GLOBAL);
SAME_VALUE(CaptureMode::thread_local_only, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
SAME_VALUE(CaptureMode::relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME_VALUE(CaptureStatus::none, CU_STREAM_CAPTURE_STATUS_NONE);
SAME_VALUE(CaptureStatus::active, CU_STREAM_CAPTURE_STATUS_ACTIVE);
SAME_VALUE(CaptureStatus::invalidated, CU_STREAM_CAPTURE_STATUS_INVALIDATED);
SAME_VALUE(Granularity::minimum, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
SAME_VALUE(stream_non_blocking, CU_STREAM_NON_BLOCKING);
SAME_VALUE(event_disable_timing, CU_EVENT_DISABLE_TIMING);
SAME_VALUE(host_alloc_portable, CU_MEMHOSTALLOC_PORTABLE);
SAME_VALUE(user_object_no_destructor_sync, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
SAME_VALUE(attach_global, CU_MEM_ATTACH_GLOBAL);
SAME_VALUE(location_device, CU_MEM_LOCATION_TYPE_DEVICE);
SAME_VALUE(location_host, CU_MEM_LOCATION_TYPE_HOST);
SAME_VALUE(device_cpu, CU_DEVICE_CPU);
SAME_VALUE(device_invalid, CU_DEVICE_INVALID);
SAME_VALUE(host_register_portable, CU_MEMHOSTREGISTER_PORTABLE);
SAME_VALUE(RangeAttribute::read_mostly, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY);
SAME_VALUE(RangeAttribute::preferred_location, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION);
SAME_VALUE(RangeAttribute::accessed_by, CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY);
SAME_VALUE(RangeAttribute::last_prefetch, CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION);
SAME_VALUE(allocation_pinned, CU_MEM_ALLOCATION_TYPE_PINNED);
SAME_VALUE(access_read_write, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
SAME_VALUE(wait_value_at_least, CU_STREAM_WAIT_VALUE_GEQ);

#define SAME_ADVICE(our, their) \
    static_assert(int{CISTERN_ADVICE_##our} == int{CU_MEM_ADVISE_##their})

SAME_ADVICE(READ_MOSTLY, SET_READ_MOSTLY);
SAME_ADVICE(UNSET_READ_MOSTLY, UNSET_READ_MOSTLY);
SAME_ADVICE(PREFERRED_LOCATION, SET_PREFERRED_LOCATION);
SAME_ADVICE(UNSET_PREFERRED_LOCATION, UNSET_PREFERRED_LOCATION);
SAME_ADVICE(ACCESSED_BY, SET_ACCESSED_BY);
SAME_ADVICE(UNSET_ACCESSED_BY, UNSET_ACCESSED_BY);

// Some headers do not declare this. Where one does, a mismatch with it does not compile.
extern "C" CUresult cuCtxCreate_v2(CUcontext *, unsigned, CUdevice);

namespace cistern::gpu::cuda {

#define SAME_SIGNATURE(need, name, parameters) \
    static_assert(std::is_same_v<Theirs<Status parameters>, decltype(::name)>, #name);
CISTERN_CUDA_FUNCTIONS(SAME_SIGNATURE)
CISTERN_CUDA_APPLICATION_FUNCTIONS(SAME_SIGNATURE)
CISTERN_CUDA_KERNEL_FUNCTIONS(SAME_SIGNATURE)

// A newer header keeps an older generation only as a type, named for the version that it came with.
using PFN_cuMemPrefetchAsync_older = PFN_cuMemPrefetchAsync_v8000;
using PFN_cuMemAdvise_older = PFN_cuMemAdvise_v8000;
using PFN_cuStreamGetCaptureInfo_v2_older = PFN_cuStreamGetCaptureInfo_v11030;
#define SAME_OLDER_SIGNATURE(need, name, parameters) \
    static_assert(std::is_same_v<Theirs<Status parameters> *, PFN_##name##_older>, #name);
CISTERN_CUDA_OLDER_FUNCTIONS(SAME_OLDER_SIGNATURE)

}  // namespace cistern::gpu::cuda

TEST(CudaAbi, MatchesTheToolkitsHeader) {
    EXPECT_EQ(ours::legacy_stream, reinterpret_cast<uintptr_t>(CU_STREAM_LEGACY));
    EXPECT_EQ(ours::per_thread_stream, reinterpret_cast<uintptr_t>(CU_STREAM_PER_THREAD));
    // The header renames a function that has a newer generation, so none of ours may be renamed.
#define SPELLING(name) #name
#define NOT_RENAMED(need, name, parameters) EXPECT_STREQ(SPELLING(name), #name);
    CISTERN_CUDA_FUNCTIONS(NOT_RENAMED)
}

#else

TEST(CudaAbi, MatchesTheToolkitsHeader) {
    GTEST_SKIP()
        << "no cuda.h of version 12.2 or later; set CISTERN_CUDA_INCLUDE_DIR to its folder";
}

#endif
