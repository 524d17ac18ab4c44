// Our declarations against the header of whichever HIP release is here. The compiler makes most of
// the checks.
#include <gtest/gtest.h>

#ifdef CISTERN_HAVE_HIP_HEADER

#include <cistern/managed.h>
#include <hip/hip_runtime_api.h>

#include "test/drivers/hip/api.hpp"
#include "test/providers/abi.hpp"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace ours = cistern::gpu::hip;

SAME_TYPE(Stream, hipStream_t);
SAME_TYPE(Event, hipEvent_t);
SAME_TYPE(Page, hipMemGenericAllocationHandle_t);
SAME_TYPE(Graph, hipGraph_t);
SAME_TYPE(GraphNode, hipGraphNode_t);
SAME_TYPE(Executable, hipGraphExec_t);
SAME_TYPE(UserObject, struct hipUserObject *);
SAME_TYPE(Status, hipError_t);
SAME_TYPE(DeviceAttribute, hipDeviceAttribute_t);
SAME_TYPE(CaptureMode, hipStreamCaptureMode);
SAME_TYPE(CaptureStatus, hipStreamCaptureStatus);
SAME_TYPE(Advice, hipMemoryAdvise);
SAME_TYPE(CopyKind, hipMemcpyKind);
SAME_TYPE(Granularity, hipMemAllocationGranularity_flags);
SAME_TYPE(PointerAttribute, hipPointer_attribute);
SAME_TYPE(RangeAttribute, hipMemRangeAttribute);
SAME_TYPE(PointerAttributes, hipPointerAttribute_t);
SAME_TYPE(Location, hipMemLocation);
SAME_TYPE(Access, hipMemAccessDesc);
SAME_TYPE(PageProperties, hipMemAllocationProp);
SAME_TYPE(DeviceUuid, hipUUID);
SAME_TYPE(IpcHandle, hipIpcMemHandle_t);

SAME_FIELD(PointerAttributes, device, device);
SAME_FIELD(PointerAttributes, device_pointer, devicePointer);
SAME_FIELD(PointerAttributes, host_pointer, hostPointer);
SAME_FIELD(PointerAttributes, is_managed, isManaged);
SAME_FIELD(PointerAttributes, flags, allocationFlags);
SAME_FIELD(Location, type, type);
SAME_FIELD(Location, id, id);
SAME_FIELD(Access, location, location);
SAME_FIELD(Access, flags, flags);

SAME_VALUE(Status::success, hipSuccess);
SAME_VALUE(Status::invalid_value, hipErrorInvalidValue);
SAME_VALUE(Status::out_of_memory, hipErrorOutOfMemory);
SAME_VALUE(Status::not_initialized, hipErrorNotInitialized);
SAME_VALUE(Status::deinitialized, hipErrorDeinitialized);
SAME_VALUE(Status::no_device, hipErrorNoDevice);
SAME_VALUE(Status::invalid_device, hipErrorInvalidDevice);
SAME_VALUE(Status::peer_access_unsupported, hipErrorPeerAccessUnsupported);
SAME_VALUE(Status::invalid_handle, hipErrorInvalidHandle);
SAME_VALUE(Status::not_ready, hipErrorNotReady);
SAME_VALUE(Status::peer_access_enabled, hipErrorPeerAccessAlreadyEnabled);
SAME_VALUE(Status::context_destroyed, hipErrorContextIsDestroyed);
SAME_VALUE(Status::host_memory_registered, hipErrorHostMemoryAlreadyRegistered);
SAME_VALUE(Status::not_supported, hipErrorNotSupported);
SAME_VALUE(Status::capture_unsupported, hipErrorStreamCaptureUnsupported);
SAME_VALUE(Status::capture_invalidated, hipErrorStreamCaptureInvalidated);
SAME_VALUE(Status::capture_isolation, hipErrorStreamCaptureIsolation);
SAME_VALUE(Status::capture_implicit, hipErrorStreamCaptureImplicit);
SAME_VALUE(Status::captured_event, hipErrorCapturedEvent);
SAME_VALUE(Status::unknown, hipErrorUnknown);
SAME_VALUE(DeviceAttribute::concurrent_managed_access, hipDeviceAttributeConcurrentManagedAccess);
SAME_VALUE(DeviceAttribute::pci_bus, hipDeviceAttributePciBusId);
SAME_VALUE(DeviceAttribute::pci_device, hipDeviceAttributePciDeviceId);
SAME_VALUE(DeviceAttribute::pci_domain, hipDeviceAttributePciDomainID);
SAME_VALUE(DeviceAttribute::integrated, hipDeviceAttributeIntegrated);
SAME_VALUE(DeviceAttribute::managed_memory, hipDeviceAttributeManagedMemory);
SAME_VALUE(DeviceAttribute::pageable_memory_access, hipDeviceAttributePageableMemoryAccess);
SAME_VALUE(CaptureMode::global, hipStreamCaptureModeGlobal);
SAME_VALUE(CaptureMode::thread_local_only, hipStreamCaptureModeThreadLocal);
SAME_VALUE(CaptureMode::relaxed, hipStreamCaptureModeRelaxed);
SAME_VALUE(CaptureStatus::none, hipStreamCaptureStatusNone);
SAME_VALUE(CaptureStatus::active, hipStreamCaptureStatusActive);
SAME_VALUE(CaptureStatus::invalidated, hipStreamCaptureStatusInvalidated);
SAME_VALUE(Advice::coarse_grain, hipMemAdviseSetCoarseGrain);
SAME_VALUE(Advice{CISTERN_ADVICE_READ_MOSTLY}, hipMemAdviseSetReadMostly);
SAME_VALUE(Advice{CISTERN_ADVICE_UNSET_READ_MOSTLY}, hipMemAdviseUnsetReadMostly);
SAME_VALUE(Advice{CISTERN_ADVICE_PREFERRED_LOCATION}, hipMemAdviseSetPreferredLocation);
SAME_VALUE(Advice{CISTERN_ADVICE_UNSET_PREFERRED_LOCATION}, hipMemAdviseUnsetPreferredLocation);
SAME_VALUE(Advice{CISTERN_ADVICE_ACCESSED_BY}, hipMemAdviseSetAccessedBy);
SAME_VALUE(Advice{CISTERN_ADVICE_UNSET_ACCESSED_BY}, hipMemAdviseUnsetAccessedBy);
SAME_VALUE(PointerAttribute::buffer_id, HIP_POINTER_ATTRIBUTE_BUFFER_ID);
SAME_VALUE(RangeAttribute::read_mostly, hipMemRangeAttributeReadMostly);
SAME_VALUE(RangeAttribute::preferred_location, hipMemRangeAttributePreferredLocation);
SAME_VALUE(RangeAttribute::accessed_by, hipMemRangeAttributeAccessedBy);
SAME_VALUE(RangeAttribute::last_prefetch, hipMemRangeAttributeLastPrefetchLocation);
SAME_VALUE(CopyKind::inferred, hipMemcpyDefault);
SAME_VALUE(Granularity::minimum, hipMemAllocationGranularityMinimum);
SAME_VALUE(stream_non_blocking, hipStreamNonBlocking);
SAME_VALUE(event_disable_timing, hipEventDisableTiming);
SAME_VALUE(host_alloc_portable, hipHostMallocPortable);
SAME_VALUE(host_alloc_mapped, hipHostMallocMapped);
SAME_VALUE(attach_global, hipMemAttachGlobal);
SAME_VALUE(host_register_portable, hipHostRegisterPortable);
SAME_VALUE(location_device, hipMemLocationTypeDevice);
SAME_VALUE(device_cpu, hipCpuDeviceId);
SAME_VALUE(device_invalid, hipInvalidDeviceId);
SAME_VALUE(allocation_pinned, hipMemAllocationTypePinned);
SAME_VALUE(access_read_write, hipMemAccessFlagsProtReadWrite);
SAME_VALUE(wait_value_at_least, hipStreamWaitValueGte);
SAME_VALUE(release(HIP_VERSION_MAJOR, HIP_VERSION_MINOR) + HIP_VERSION_PATCH, HIP_VERSION);
SAME_VALUE(ipc_lazy_peer_access(HIP_VERSION), hipIpcMemLazyEnablePeerAccess);
SAME_VALUE(memory_types(HIP_VERSION).host, hipMemoryTypeHost);
SAME_VALUE(memory_types(HIP_VERSION).device, hipMemoryTypeDevice);

#if HIP_VERSION < 50300000
static_assert(offsetof(hipPointerAttribute_t, memoryType) == 0);
// That is why the provider passes none to this release.
static_assert(offsetof(hipMemAllocationProp, type) != offsetof(ours::PageProperties, type));
#else
SAME_FIELD(PageProperties, type, type);
SAME_FIELD(PageProperties, handle_type, requestedHandleType);
SAME_FIELD(PageProperties, location, location);
SAME_FIELD(PageProperties, win32_metadata, win32HandleMetaData);
SAME_FIELD(PageProperties, flags, allocFlags);
#endif

#if HIP_VERSION >= 50700000
SAME_FIELD(PointerAttributes, type, type);
SAME_VALUE(user_object_no_destructor_sync, hipUserObjectNoDestructorSync);
SAME_VALUE(memory_types(HIP_VERSION).managed, hipMemoryTypeManaged);
SAME_VALUE(DeviceAttribute::virtual_memory, hipDeviceAttributeVirtualMemoryManagementSupported);
#endif

#if HIP_VERSION >= 70000000
SAME_TYPE(RangeHandleType, hipMemRangeHandleType);
SAME_VALUE(RangeHandleType::dma_buf, hipMemRangeHandleTypeDmaBufFd);
#endif

// Older headers do not declare these. Where one does, a mismatch with it does not compile.
extern "C" hipError_t hipStreamGetDevice(hipStream_t, hipDevice_t *);
extern "C" hipError_t hipStreamGetId(hipStream_t, unsigned long long *);
extern "C" hipError_t hipLaunchHostFunc(hipStream_t, hipHostFn_t, void *);
extern "C" hipError_t hipUserObjectCreate(hipUserObject **, void *, hipHostFn_t, unsigned,
                                          unsigned);
extern "C" hipError_t hipMemGetHandleForAddressRange(void *, hipDeviceptr_t, size_t,
                                                     Theirs<ours::RangeHandleType>,
                                                     unsigned long long);
extern "C" hipError_t hipUserObjectRelease(hipUserObject *, unsigned);
extern "C" hipError_t hipGraphRetainUserObject(hipGraph_t, hipUserObject *, unsigned, unsigned);

namespace cistern::gpu::hip {

// Some are overloaded, so the cast picks one, or does not compile.
#define HAS_SIGNATURE(name, signature) \
    static_assert(sizeof(static_cast<Theirs<signature> *>(&::name)) != 0);
#define SAME_SIGNATURE(need, name, parameters) HAS_SIGNATURE(name, Status parameters)
#define SAME_PLAIN_SIGNATURE(Value, name, Parameter) HAS_SIGNATURE(name, Value(Parameter))
CISTERN_HIP_FUNCTIONS(SAME_SIGNATURE)
CISTERN_HIP_NEWER_FUNCTIONS(SAME_SIGNATURE)
CISTERN_HIP_APPLICATION_FUNCTIONS(SAME_SIGNATURE)
CISTERN_HIP_PLAIN_FUNCTIONS(SAME_PLAIN_SIGNATURE)

}  // namespace cistern::gpu::hip

TEST(HipAbi, MatchesTheHeader) {
    EXPECT_EQ(ours::per_thread_stream, reinterpret_cast<uintptr_t>(hipStreamPerThread));
#ifdef hipStreamLegacy
    EXPECT_EQ(ours::legacy_stream, reinterpret_cast<uintptr_t>(hipStreamLegacy));
#endif
    // The header renames a function that has a newer generation, so none of ours may be renamed.
#define SPELLING(name) #name
#define NOT_RENAMED(need, name, parameters) EXPECT_STREQ(SPELLING(name), #name);
    CISTERN_HIP_FUNCTIONS(NOT_RENAMED)
    CISTERN_HIP_NEWER_FUNCTIONS(NOT_RENAMED)
    CISTERN_HIP_PLAIN_FUNCTIONS(NOT_RENAMED)
}

#else

TEST(HipAbi, MatchesTheHeader) {
    GTEST_SKIP() << "no hip/hip_runtime_api.h; set CISTERN_HIP_INCLUDE_DIR to the folder above it";
}

#endif
