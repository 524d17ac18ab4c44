// What makes the face a driver under the real loader. It is written against the real headers.
#include <level_zero/ze_ddi.h>

#include <cstring>

// A loader's tables may be shorter than the header's, so single entries are written, and only those
// that API 1.4 has.
#define TABLE(name, type, entries)                                                            \
    ze_result_t zeGet##name##ProcAddrTable(ze_api_version_t, ze_##type##_dditable_t *table) { \
        entries return ZE_RESULT_SUCCESS;                                                     \
    }
#define ENTRY(group, name) table->pfn##name = ze##group##name;

namespace {

// A newer loader asks for them, and does not expect a refusal.
ze_result_t describe_driver(ze_driver_handle_t driver, ze_driver_properties_t *properties) {
    std::memcpy(properties->uuid.id, &driver, sizeof(void *));
    properties->driverVersion = 1;
    return ZE_RESULT_SUCCESS;
}

}  // namespace

// clang-format off
TABLE(Global, global, ENTRY(, Init))
TABLE(Driver, driver,
      ENTRY(Driver, Get) ENTRY(Driver, GetExtensionProperties)
      ENTRY(Driver, GetExtensionFunctionAddress)
      table->pfnGetProperties = describe_driver;)
TABLE(Device, device,
      ENTRY(Device, Get) ENTRY(Device, GetSubDevices) ENTRY(Device, GetProperties)
      ENTRY(Device, GetMemoryProperties) ENTRY(Device, GetMemoryAccessProperties)
      ENTRY(Device, GetCommandQueueGroupProperties) ENTRY(Device, CanAccessPeer)
      ENTRY(Device, GetExternalMemoryProperties) ENTRY(Device, PciGetPropertiesExt))
TABLE(Context, context,
      ENTRY(Context, Create) ENTRY(Context, Destroy) ENTRY(Context, MakeMemoryResident))
TABLE(CommandList, command_list,
      ENTRY(CommandList, CreateImmediate) ENTRY(CommandList, Destroy)
      ENTRY(CommandList, AppendBarrier) ENTRY(CommandList, AppendMemoryCopy)
      ENTRY(CommandList, AppendMemoryFill) ENTRY(CommandList, AppendMemoryPrefetch)
      ENTRY(CommandList, AppendMemAdvise))
TABLE(EventPool, event_pool, ENTRY(EventPool, Create) ENTRY(EventPool, Destroy))
TABLE(Event, event,
      ENTRY(Event, Create) ENTRY(Event, Destroy) ENTRY(Event, HostSignal)
      ENTRY(Event, HostSynchronize) ENTRY(Event, HostReset))
TABLE(Mem, mem,
      ENTRY(Mem, AllocDevice) ENTRY(Mem, AllocShared) ENTRY(Mem, AllocHost) ENTRY(Mem, Free)
      ENTRY(Mem, FreeExt) ENTRY(Mem, GetAllocProperties) ENTRY(Mem, GetAddressRange))
TABLE(PhysicalMem, physical_mem, ENTRY(PhysicalMem, Create) ENTRY(PhysicalMem, Destroy))
TABLE(VirtualMem, virtual_mem,
      ENTRY(VirtualMem, QueryPageSize) ENTRY(VirtualMem, Reserve) ENTRY(VirtualMem, Free)
      ENTRY(VirtualMem, Map) ENTRY(VirtualMem, Unmap))

// An old loader refuses a driver that lacks any of these, though they may stay empty.
#define EMPTY_CORE(name, type) \
    ze_result_t zeGet##name##ProcAddrTable(ze_api_version_t, ze_##type##_dditable_t *) { \
        return ZE_RESULT_SUCCESS;                                                        \
    }
EMPTY_CORE(CommandQueue, command_queue) EMPTY_CORE(Fence, fence) EMPTY_CORE(Image, image)
EMPTY_CORE(Kernel, kernel) EMPTY_CORE(Module, module) EMPTY_CORE(ModuleBuildLog, module_build_log)
EMPTY_CORE(Sampler, sampler)

#define EMPTY(api, name)                                                            \
    extern "C" [[gnu::visibility("default")]] ze_result_t api##Get##name##ProcAddrTable( \
        ze_api_version_t, void *) {                                                 \
        return ZE_RESULT_SUCCESS;                                                   \
    }
EMPTY(zes, Device) EMPTY(zes, Diagnostics) EMPTY(zes, Driver) EMPTY(zes, Engine)
EMPTY(zes, FabricPort) EMPTY(zes, Fan) EMPTY(zes, Firmware) EMPTY(zes, Frequency) EMPTY(zes, Led)
EMPTY(zes, Memory) EMPTY(zes, PerformanceFactor) EMPTY(zes, Power) EMPTY(zes, Psu) EMPTY(zes, Ras)
EMPTY(zes, Scheduler) EMPTY(zes, Standby) EMPTY(zes, Temperature)
EMPTY(zet, CommandList) EMPTY(zet, Context) EMPTY(zet, Debug) EMPTY(zet, Device) EMPTY(zet, Kernel)
EMPTY(zet, Metric) EMPTY(zet, MetricGroup) EMPTY(zet, MetricQuery) EMPTY(zet, MetricQueryPool)
EMPTY(zet, MetricStreamer) EMPTY(zet, Module) EMPTY(zet, TracerExp)
    // clang-format on
