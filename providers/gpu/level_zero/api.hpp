// The part of Level Zero's ABI that the provider uses, so that it builds with no SDK. A test holds
// it against the real header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace cistern::gpu::level_zero {

using DriverHandle = struct OpaqueDriver *;
using Device = struct OpaqueDevice *;
using Context = struct OpaqueContext *;
using List = struct OpaqueList *;
using EventPool = struct OpaqueEventPool *;
using Event = struct OpaqueEvent *;
using Page = struct OpaquePage *;

enum class Status : unsigned {
    success = 0,
    not_ready = 1,
    device_lost = 0x70000001,
    out_of_host_memory = 0x70000002,
    out_of_device_memory = 0x70000003,
    uninitialized = 0x78000001,
    unsupported_version = 0x78000002,
    unsupported_feature = 0x78000003,
    invalid_argument = 0x78000004,
    invalid_null_handle = 0x78000005,
    object_in_use = 0x78000006,
    invalid_null_pointer = 0x78000007,
    invalid_size = 0x78000008,
    unsupported_size = 0x78000009,
    unsupported_alignment = 0x7800000a,
    invalid_enumeration = 0x7800000c,
    unsupported_enumeration = 0x7800000d,
    unknown = 0x7ffffffe,
};

enum class Type : unsigned {
    device_properties = 0x3,
    queue_group_properties = 0x6,
    memory_properties = 0x7,
    access_properties = 0x8,
    external_memory_properties = 0xc,
    context = 0xd,
    queue = 0xe,
    event_pool = 0x10,
    event = 0x11,
    device_allocation = 0x15,
    host_allocation = 0x16,
    allocation_properties = 0x17,
    exportable = 0x18,
    import_file = 0x19,
    export_file = 0x1a,
    page = 0x20,
    pci_properties = 0x10008,
    free = 0x1000a,
    relaxed_limits = 0x20001,
    system_memory = 0x20037,
    usable_memory = 0x20041,
};

enum class MemoryType : unsigned { unknown = 0, host = 1, device = 2, shared = 3, imported = 4 };
enum class Access : unsigned { read_write = 1 };
enum class Advice : unsigned {
    set_read_mostly = 0,
    clear_read_mostly = 1,
    set_preferred_location = 2,
    clear_preferred_location = 3,
    set_prefers_host = 8,
    clear_prefers_host = 9,
};

inline constexpr unsigned device_type_gpu = 1;
inline constexpr unsigned device_integrated = 1;
inline constexpr unsigned access_read_write = 1;
inline constexpr unsigned access_concurrent = 4;
inline constexpr unsigned queue_group_compute = 1;
inline constexpr unsigned queue_group_copy = 2;
inline constexpr unsigned queue_in_order = 2;
inline constexpr unsigned queue_asynchronous = 2;
inline constexpr unsigned event_pool_host_visible = 1;
inline constexpr unsigned event_scope_host = 4;
inline constexpr unsigned host_uncached = 2;
inline constexpr unsigned relax_largest_size = 1;
inline constexpr unsigned free_blocking = 1;
inline constexpr unsigned free_deferred = 2;
inline constexpr unsigned external_dma_buf = 2;
inline constexpr uint64_t forever = UINT64_MAX;

inline constexpr const char *free_policies_extension = "ZE_extension_memory_free_policies";
inline constexpr const char *system_memory_extension = "ZE_extension_external_memmap_sysmem";
inline constexpr const char *usable_memory_extension =
    "ZE_extension_device_usablemem_size_properties";

using Name = std::array<char, 256>;

struct Extension {
    Name name{};
    uint32_t version = 0;
};

struct DeviceProperties {
    Type type = Type::device_properties;
    void *next = nullptr;
    unsigned device_type = 0;
    std::array<uint32_t, 2> pci_ids{};
    uint32_t flags = 0;
    uint32_t sub_device_id = 0;
    uint32_t clock_rate = 0;
    uint64_t largest_allocation_bytes = 0;
    std::array<uint32_t, 12> topology_and_timers{};
    std::array<unsigned char, 16> uuid{};
    Name name{};
};

struct PciProperties {
    Type type = Type::pci_properties;
    void *next = nullptr;
    std::array<uint32_t, 4> address{};  // domain, bus, device, function
    std::array<int64_t, 2> speed{};
};

struct UsableMemory {
    Type type = Type::usable_memory;
    void *next = nullptr;
    uint64_t bytes = 0;
};

struct MemoryProperties {
    Type type = Type::memory_properties;
    void *next = nullptr;
    uint32_t flags = 0;
    uint32_t clock_rate = 0;
    uint32_t bus_width = 0;
    uint64_t total_bytes = 0;
    Name name{};
};

struct AccessProperties {
    Type type = Type::access_properties;
    void *next = nullptr;
    uint32_t host = 0;
    uint32_t device = 0;
    uint32_t shared = 0;
    uint32_t shared_across_devices = 0;
    uint32_t system = 0;
};

struct ExternalMemoryProperties {
    Type type = Type::external_memory_properties;
    void *next = nullptr;
    uint32_t imports = 0;
    uint32_t exports = 0;
    std::array<uint32_t, 2> for_images{};
};

struct QueueGroupProperties {
    Type type = Type::queue_group_properties;
    void *next = nullptr;
    uint32_t flags = 0;
    size_t largest_pattern_bytes = 0;
    uint32_t queue_count = 0;
};

struct AllocationProperties {
    Type type = Type::allocation_properties;
    void *next = nullptr;
    MemoryType memory_type = MemoryType::unknown;
    uint64_t id = 0;
    uint64_t page_bytes = 0;
};

// Several descriptors hold nothing but flags.
template <Type Own>
struct Flags {
    Type type = Own;
    const void *next = nullptr;
    uint32_t flags = 0;
};

using ContextDescriptor = Flags<Type::context>;
using HostDescriptor = Flags<Type::host_allocation>;
using FreeDescriptor = Flags<Type::free>;
using RelaxedLimits = Flags<Type::relaxed_limits>;
using Exportable = Flags<Type::exportable>;

template <Type Own>
struct File {
    Type type = Own;
    const void *next = nullptr;
    uint32_t flags = external_dma_buf;
    int descriptor = -1;
};

using ImportFile = File<Type::import_file>;
using ExportFile = File<Type::export_file>;

struct DeviceDescriptor {
    Type type = Type::device_allocation;
    const void *next = nullptr;
    uint32_t flags = 0;
    uint32_t ordinal = 0;
};

struct SystemMemory {
    Type type = Type::system_memory;
    const void *next = nullptr;
    void *address = nullptr;
    uint64_t size = 0;
};

struct PageDescriptor {
    Type type = Type::page;
    const void *next = nullptr;
    uint32_t flags = 0;
    size_t size = 0;
};

struct QueueDescriptor {
    Type type = Type::queue;
    const void *next = nullptr;
    uint32_t ordinal = 0;
    uint32_t index = 0;
    uint32_t flags = 0;
    unsigned mode = 0;
    unsigned priority = 0;
};

struct EventPoolDescriptor {
    Type type = Type::event_pool;
    const void *next = nullptr;
    uint32_t flags = 0;
    uint32_t count = 0;
};

struct EventDescriptor {
    Type type = Type::event;
    const void *next = nullptr;
    uint32_t index = 0;
    uint32_t signal_scope = 0;
    uint32_t wait_scope = 0;
};

}  // namespace cistern::gpu::level_zero

// X(what needs it, exported name, parameters). Each returns a Status.
// clang-format off
#define CISTERN_LEVEL_ZERO_FUNCTIONS(X)                                                            \
    X(always, zeInit, (uint32_t))                                                                  \
    X(always, zeDriverGet, (uint32_t *, DriverHandle *))                                           \
    X(always, zeDeviceGet, (DriverHandle, uint32_t *, Device *))                                   \
    X(always, zeDeviceGetProperties, (Device, DeviceProperties *))                                 \
    X(always, zeMemAllocDevice,                                                                    \
      (Context, const DeviceDescriptor *, size_t, size_t, Device, void **))                        \
    X(always, zeMemFree, (Context, void *))                                                        \
    X(pinned_memory, zeMemAllocHost, (Context, const HostDescriptor *, size_t, size_t, void **))   \
    X(managed_memory, zeMemAllocShared,                                                            \
      (Context, const DeviceDescriptor *, const HostDescriptor *, size_t, size_t, Device, void **))\
    X(virtual_memory, zeVirtualMemQueryPageSize, (Context, Device, size_t, size_t *))              \
    X(virtual_memory, zeVirtualMemReserve, (Context, const void *, size_t, void **))               \
    X(virtual_memory, zeVirtualMemFree, (Context, const void *, size_t))                           \
    X(virtual_memory, zePhysicalMemCreate, (Context, Device, PageDescriptor *, Page *))            \
    X(virtual_memory, zePhysicalMemDestroy, (Context, Page))                                       \
    X(virtual_memory, zeVirtualMemMap, (Context, const void *, size_t, Page, size_t, Access))      \
    X(virtual_memory, zeVirtualMemUnmap, (Context, const void *, size_t))                          \
    X(streams, zeDeviceGetCommandQueueGroupProperties,                                             \
      (Device, uint32_t *, QueueGroupProperties *))                                                \
    X(streams, zeCommandListCreateImmediate, (Context, Device, const QueueDescriptor *, List *))   \
    X(streams, zeCommandListDestroy, (List))                                                       \
    X(streams, zeCommandListAppendBarrier, (List, Event, uint32_t, Event *))                       \
    X(streams, zeEventPoolCreate,                                                                  \
      (Context, const EventPoolDescriptor *, uint32_t, Device *, EventPool *))                     \
    X(streams, zeEventPoolDestroy, (EventPool))                                                    \
    X(streams, zeEventCreate, (EventPool, const EventDescriptor *, Event *))                       \
    X(streams, zeEventDestroy, (Event))                                                            \
    X(streams, zeEventHostSynchronize, (Event, uint64_t))                                          \
    X(transfers, zeCommandListAppendMemoryCopy,                                                    \
      (List, void *, const void *, size_t, Event, uint32_t, Event *))                              \
    X(transfers, zeCommandListAppendMemoryFill,                                                    \
      (List, void *, const void *, size_t, size_t, Event, uint32_t, Event *))                      \
    X(classification, zeMemGetAllocProperties,                                                     \
      (Context, const void *, AllocationProperties *, Device *))                                   \
    X(hints, zeCommandListAppendMemoryPrefetch, (List, const void *, size_t))                      \
    X(hints, zeCommandListAppendMemAdvise, (List, Device, const void *, size_t, Advice))           \
    X(peers, zeDeviceCanAccessPeer, (Device, Device, uint8_t *))                                   \
    X(sharing, zeMemGetAddressRange, (Context, const void *, void **, size_t *))                   \
    X(sharing, zeDeviceGetExternalMemoryProperties, (Device, ExternalMemoryProperties *))          \
    X(nothing, zeContextCreate, (DriverHandle, const ContextDescriptor *, Context *))              \
    X(nothing, zeContextDestroy, (Context))                                                        \
    X(nothing, zeContextMakeMemoryResident, (Context, Device, void *, size_t))                     \
    X(nothing, zeDriverGetExtensionProperties, (DriverHandle, uint32_t *, Extension *))            \
    X(nothing, zeDriverGetExtensionFunctionAddress, (DriverHandle, const char *, void **))         \
    X(nothing, zeDeviceGetSubDevices, (Device, uint32_t *, Device *))                              \
    X(nothing, zeDeviceGetMemoryProperties, (Device, uint32_t *, MemoryProperties *))              \
    X(nothing, zeDeviceGetMemoryAccessProperties, (Device, AccessProperties *))                    \
    X(nothing, zeDevicePciGetPropertiesExt, (Device, PciProperties *))                             \
    X(nothing, zeMemFreeExt, (Context, const FreeDescriptor *, void *))

// What came with API 1.6 and 1.14.
#define CISTERN_LEVEL_ZERO_NEWER_FUNCTIONS(X)                                                      \
    X(nothing, zeCommandListHostSynchronize, (List, uint64_t))                                     \
    X(nothing, zeDeviceSynchronize, (Device))

// Intel's extension, which zeDriverGetExtensionFunctionAddress gives.
#define CISTERN_LEVEL_ZERO_IMPORTED_POINTERS(X)                                                    \
    X(registration, zexDriverImportExternalPointer, (DriverHandle, void *, size_t))                \
    X(registration, zexDriverReleaseImportedPointer, (DriverHandle, void *))                       \
    X(registration, zexDriverGetHostPointerBaseAddress, (DriverHandle, void *, void **))
// clang-format on
