// Our declarations against the real header's. The compiler makes the checks.
#include <gtest/gtest.h>

#ifdef CISTERN_HAVE_LEVEL_ZERO_HEADER

#include <level_zero/ze_api.h>

#include "test/drivers/level_zero/api.hpp"
#include "test/providers/abi.hpp"

namespace ours = cistern::gpu::level_zero;

#define SAME_STRUCTURE(our, their, tag) \
    SAME_TYPE(our, their);              \
    SAME_FIELD(our, type, stype);       \
    SAME_FIELD(our, next, pNext);       \
    SAME_VALUE(our{}.type, ZE_STRUCTURE_TYPE_##tag)

SAME_TYPE(DriverHandle, ze_driver_handle_t);
SAME_TYPE(Device, ze_device_handle_t);
SAME_TYPE(Context, ze_context_handle_t);
SAME_TYPE(List, ze_command_list_handle_t);
SAME_TYPE(EventPool, ze_event_pool_handle_t);
SAME_TYPE(Event, ze_event_handle_t);
SAME_TYPE(Page, ze_physical_mem_handle_t);
SAME_TYPE(Status, ze_result_t);
SAME_TYPE(Access, ze_memory_access_attribute_t);
SAME_TYPE(Advice, ze_memory_advice_t);
SAME_TYPE(Extension, ze_driver_extension_properties_t);

SAME_STRUCTURE(DeviceProperties, ze_device_properties_t, DEVICE_PROPERTIES);
SAME_FIELD(DeviceProperties, device_type, type);
SAME_FIELD(DeviceProperties, flags, flags);
SAME_FIELD(DeviceProperties, largest_allocation_bytes, maxMemAllocSize);
SAME_FIELD(DeviceProperties, uuid, uuid);
SAME_FIELD(DeviceProperties, name, name);
SAME_STRUCTURE(ExternalMemoryProperties, ze_device_external_memory_properties_t,
               DEVICE_EXTERNAL_MEMORY_PROPERTIES);
SAME_FIELD(ExternalMemoryProperties, imports, memoryAllocationImportTypes);
SAME_FIELD(ExternalMemoryProperties, exports, memoryAllocationExportTypes);
SAME_STRUCTURE(PciProperties, ze_pci_ext_properties_t, PCI_EXT_PROPERTIES);
SAME_FIELD(PciProperties, address, address);
SAME_STRUCTURE(Exportable, ze_external_memory_export_desc_t, EXTERNAL_MEMORY_EXPORT_DESC);
SAME_FIELD(Exportable, flags, flags);
SAME_STRUCTURE(ImportFile, ze_external_memory_import_fd_t, EXTERNAL_MEMORY_IMPORT_FD);
SAME_FIELD(ImportFile, descriptor, fd);
SAME_STRUCTURE(ExportFile, ze_external_memory_export_fd_t, EXTERNAL_MEMORY_EXPORT_FD);
SAME_FIELD(ExportFile, descriptor, fd);
SAME_STRUCTURE(MemoryProperties, ze_device_memory_properties_t, DEVICE_MEMORY_PROPERTIES);
SAME_FIELD(MemoryProperties, total_bytes, totalSize);
SAME_STRUCTURE(AccessProperties, ze_device_memory_access_properties_t,
               DEVICE_MEMORY_ACCESS_PROPERTIES);
SAME_FIELD(AccessProperties, shared, sharedSingleDeviceAllocCapabilities);
SAME_STRUCTURE(QueueGroupProperties, ze_command_queue_group_properties_t,
               COMMAND_QUEUE_GROUP_PROPERTIES);
SAME_FIELD(QueueGroupProperties, flags, flags);
SAME_STRUCTURE(AllocationProperties, ze_memory_allocation_properties_t,
               MEMORY_ALLOCATION_PROPERTIES);
SAME_FIELD(AllocationProperties, memory_type, type);
SAME_STRUCTURE(ContextDescriptor, ze_context_desc_t, CONTEXT_DESC);
SAME_STRUCTURE(HostDescriptor, ze_host_mem_alloc_desc_t, HOST_MEM_ALLOC_DESC);
SAME_STRUCTURE(FreeDescriptor, ze_memory_free_ext_desc_t, MEMORY_FREE_EXT_DESC);
SAME_FIELD(FreeDescriptor, flags, freePolicy);
SAME_STRUCTURE(RelaxedLimits, ze_relaxed_allocation_limits_exp_desc_t,
               RELAXED_ALLOCATION_LIMITS_EXP_DESC);
SAME_FIELD(RelaxedLimits, flags, flags);
SAME_STRUCTURE(DeviceDescriptor, ze_device_mem_alloc_desc_t, DEVICE_MEM_ALLOC_DESC);
SAME_FIELD(DeviceDescriptor, ordinal, ordinal);
SAME_STRUCTURE(PageDescriptor, ze_physical_mem_desc_t, PHYSICAL_MEM_DESC);
SAME_FIELD(PageDescriptor, size, size);
SAME_STRUCTURE(QueueDescriptor, ze_command_queue_desc_t, COMMAND_QUEUE_DESC);
SAME_FIELD(QueueDescriptor, ordinal, ordinal);
SAME_FIELD(QueueDescriptor, flags, flags);
SAME_FIELD(QueueDescriptor, mode, mode);
SAME_STRUCTURE(EventPoolDescriptor, ze_event_pool_desc_t, EVENT_POOL_DESC);
SAME_FIELD(EventPoolDescriptor, flags, flags);
SAME_FIELD(EventPoolDescriptor, count, count);
SAME_STRUCTURE(EventDescriptor, ze_event_desc_t, EVENT_DESC);
SAME_FIELD(EventDescriptor, index, index);
SAME_FIELD(EventDescriptor, signal_scope, signal);
SAME_FIELD(EventDescriptor, wait_scope, wait);

SAME_VALUE(Status::success, ZE_RESULT_SUCCESS);
SAME_VALUE(Status::not_ready, ZE_RESULT_NOT_READY);
SAME_VALUE(Status::object_in_use, ZE_RESULT_ERROR_HANDLE_OBJECT_IN_USE);
SAME_VALUE(Status::device_lost, ZE_RESULT_ERROR_DEVICE_LOST);
SAME_VALUE(Status::out_of_host_memory, ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY);
SAME_VALUE(Status::out_of_device_memory, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
SAME_VALUE(Status::uninitialized, ZE_RESULT_ERROR_UNINITIALIZED);
SAME_VALUE(Status::unsupported_version, ZE_RESULT_ERROR_UNSUPPORTED_VERSION);
SAME_VALUE(Status::unsupported_feature, ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
SAME_VALUE(Status::invalid_argument, ZE_RESULT_ERROR_INVALID_ARGUMENT);
SAME_VALUE(Status::invalid_null_handle, ZE_RESULT_ERROR_INVALID_NULL_HANDLE);
SAME_VALUE(Status::invalid_null_pointer, ZE_RESULT_ERROR_INVALID_NULL_POINTER);
SAME_VALUE(Status::invalid_size, ZE_RESULT_ERROR_INVALID_SIZE);
SAME_VALUE(Status::unsupported_size, ZE_RESULT_ERROR_UNSUPPORTED_SIZE);
SAME_VALUE(Status::unsupported_alignment, ZE_RESULT_ERROR_UNSUPPORTED_ALIGNMENT);
SAME_VALUE(Status::invalid_enumeration, ZE_RESULT_ERROR_INVALID_ENUMERATION);
SAME_VALUE(Status::unsupported_enumeration, ZE_RESULT_ERROR_UNSUPPORTED_ENUMERATION);
SAME_VALUE(Status::unknown, ZE_RESULT_ERROR_UNKNOWN);
SAME_VALUE(MemoryType::unknown, ZE_MEMORY_TYPE_UNKNOWN);
SAME_VALUE(MemoryType::host, ZE_MEMORY_TYPE_HOST);
SAME_VALUE(MemoryType::device, ZE_MEMORY_TYPE_DEVICE);
SAME_VALUE(MemoryType::shared, ZE_MEMORY_TYPE_SHARED);
SAME_VALUE(Advice::set_read_mostly, ZE_MEMORY_ADVICE_SET_READ_MOSTLY);
SAME_VALUE(Advice::clear_read_mostly, ZE_MEMORY_ADVICE_CLEAR_READ_MOSTLY);
SAME_VALUE(Advice::set_preferred_location, ZE_MEMORY_ADVICE_SET_PREFERRED_LOCATION);
SAME_VALUE(Advice::clear_preferred_location, ZE_MEMORY_ADVICE_CLEAR_PREFERRED_LOCATION);
SAME_VALUE(Access::read_write, ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE);
SAME_VALUE(device_type_gpu, ZE_DEVICE_TYPE_GPU);
SAME_VALUE(device_type_npu, ZE_DEVICE_TYPE_VPU);
SAME_VALUE(device_integrated, ZE_DEVICE_PROPERTY_FLAG_INTEGRATED);
SAME_VALUE(access_read_write, ZE_MEMORY_ACCESS_CAP_FLAG_RW);
SAME_VALUE(access_concurrent, ZE_MEMORY_ACCESS_CAP_FLAG_CONCURRENT);
SAME_VALUE(queue_group_compute, ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE);
SAME_VALUE(queue_group_copy, ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY);
SAME_VALUE(queue_asynchronous, ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS);
SAME_VALUE(event_pool_host_visible, ZE_EVENT_POOL_FLAG_HOST_VISIBLE);
SAME_VALUE(event_scope_host, ZE_EVENT_SCOPE_FLAG_HOST);
SAME_VALUE(host_uncached, ZE_HOST_MEM_ALLOC_FLAG_BIAS_UNCACHED);
SAME_VALUE(relax_largest_size, ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE);
SAME_VALUE(external_dma_buf, ZE_EXTERNAL_MEMORY_TYPE_FLAG_DMA_BUF);
SAME_VALUE(free_blocking, ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_BLOCKING_FREE);
SAME_VALUE(free_deferred, ZE_DRIVER_MEMORY_FREE_POLICY_EXT_FLAG_DEFER_FREE);

// A header this new has all that Debian 12's lacks.
#ifdef ZE_DEVICE_USABLEMEM_SIZE_PROPERTIES_EXT_NAME
SAME_STRUCTURE(SystemMemory, ze_external_memmap_sysmem_ext_desc_t, EXTERNAL_MEMMAP_SYSMEM_EXT_DESC);
SAME_FIELD(SystemMemory, address, pSystemMemory);
SAME_FIELD(SystemMemory, size, size);
SAME_STRUCTURE(UsableMemory, ze_device_usablemem_size_ext_properties_t,
               DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES);
SAME_FIELD(UsableMemory, bytes, currUsableMemSize);
SAME_VALUE(queue_in_order, ZE_COMMAND_QUEUE_FLAG_IN_ORDER);
SAME_VALUE(Advice::set_prefers_host, ZE_MEMORY_ADVICE_SET_SYSTEM_MEMORY_PREFERRED_LOCATION);
SAME_VALUE(Advice::clear_prefers_host, ZE_MEMORY_ADVICE_CLEAR_SYSTEM_MEMORY_PREFERRED_LOCATION);
#endif

namespace cistern::gpu::level_zero {

#define SAME_SIGNATURE(need, name, parameters) \
    static_assert(std::is_same_v<Theirs<Status parameters>, decltype(::name)>, #name);
CISTERN_LEVEL_ZERO_FUNCTIONS(SAME_SIGNATURE)
CISTERN_LEVEL_ZERO_APPLICATION_FUNCTIONS(SAME_SIGNATURE)
#ifdef ZE_DEVICE_USABLEMEM_SIZE_PROPERTIES_EXT_NAME
CISTERN_LEVEL_ZERO_NEWER_FUNCTIONS(SAME_SIGNATURE)
CISTERN_LEVEL_ZERO_NEWER_APPLICATION_FUNCTIONS(SAME_SIGNATURE)
#endif

}  // namespace cistern::gpu::level_zero

TEST(LevelZeroAbi, MatchesTheHeader) {
    EXPECT_STREQ(ours::free_policies_extension, ZE_MEMORY_FREE_POLICIES_EXT_NAME);
#ifdef ZE_DEVICE_USABLEMEM_SIZE_PROPERTIES_EXT_NAME
    EXPECT_STREQ(ours::system_memory_extension, ZE_EXTERNAL_MEMORY_MAPPING_EXT_NAME);
    EXPECT_STREQ(ours::usable_memory_extension, ZE_DEVICE_USABLEMEM_SIZE_PROPERTIES_EXT_NAME);
#endif
}

#else

TEST(LevelZeroAbi, MatchesTheHeader) {
    GTEST_SKIP()
        << "no level_zero/ze_api.h; install libze-dev, or set CISTERN_LEVEL_ZERO_INCLUDE_DIR";
}

#endif
