// The CUDA face: allocation, virtual memory, transfers and pointer attributes.
#include <cstring>

#include "test/drivers/cuda/face.hpp"

namespace cistern::gpu::cuda {
namespace {

using simulated::Kind;

int device_at(Machine &machine, const Location &location) {
    machine.violations.require(location.type == location_device, Error::invalid_value,
                               "the location is not a device");
    machine.contexts.check_device(location.id);
    return location.id;
}

template <typename Value>
Status fill(Address dst, Value value, size_t count, Stream stream,
            const char *symbol = __builtin_FUNCTION()) {
    const std::span pattern{reinterpret_cast<const uint8_t *>(&value), sizeof value};
    return Face::simulate(
        [&](Machine &machine) { machine.fill(dst, pattern, count, handle(stream)); },
        simulated::Needs::initialization, symbol);
}

// Like the real driver, it calls managed memory device memory, and sets a flag beside that.
unsigned attribute_of(const std::optional<simulated::Placement> &placement,
                      PointerAttribute attribute) {
    switch (attribute) {
        case PointerAttribute::memory_type:
            if (!placement) return static_cast<unsigned>(MemoryType::none);
            return static_cast<unsigned>(placement->kind == Kind::pinned ? MemoryType::host
                                                                         : MemoryType::device);
        case PointerAttribute::is_managed:
            return placement && placement->kind == Kind::managed ? 1 : 0;
        case PointerAttribute::device_ordinal:
            return static_cast<unsigned>(placement ? placement->device : -2);
    }
    throw Refusal{Error::invalid_value};
}

}  // namespace

extern "C" {

Status cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    return Face::simulate([&](Machine &machine) {
        *free_bytes = machine.memory.free_bytes(machine.current_device());
        *total_bytes = machine.profile.capacity_bytes;
    });
}

Status cuMemAlloc_v2(Address *address, size_t size) {
    return Face::simulate(
        [&](Machine &machine) { *address = machine.allocate(Kind::device, size); });
}

Status cuMemAllocManaged(Address *address, size_t size, unsigned flags) {
    return Face::simulate([&](Machine &machine) {
        machine.violations.require(flags == attach_global, Error::invalid_value, "wrong flags");
        *address = machine.allocate(Kind::managed, size);
    });
}

Status cuMemHostAlloc(void **ptr, size_t size, unsigned flags) {
    return Face::simulate([&](Machine &machine) {
        if ((flags & host_alloc_portable) == 0) machine.violations.note("it is not portable");
        store(ptr, machine.allocate(Kind::pinned, size));
    });
}

Status cuMemFree_v2(Address address) {
    return Face::simulate([&](Machine &machine) { machine.free(address, false); });
}

Status cuMemFreeAsync(Address address, Stream /*stream*/) {
    return Face::simulate([&](Machine &machine) {
        machine.contexts.current();
        if (!machine.profile.ordered_frees) throw Refusal{Error::unsupported};
        machine.memory.free(address, false);
    });
}

Status cuMemFreeHost(void *ptr) {
    return Face::simulate([&](Machine &machine) { machine.free(handle(ptr), true); });
}

Status cuMemGetAllocationGranularity(size_t *bytes, const PageProperties *properties,
                                     Granularity /*which*/) {
    return Face::simulate([&](Machine &machine) {
        machine.prefer_context();
        device_at(machine, properties->location);
        if (!machine.profile.virtual_memory) throw Refusal{Error::unsupported};
        *bytes = machine.profile.granularity_bytes;
    });
}

Status cuMemAddressReserve(Address *base, size_t size, size_t alignment, Address hint,
                           unsigned long long /*flags*/) {
    return Face::simulate([&](Machine &machine) {
        machine.prefer_context();
        *base = machine.memory.reserve(size, alignment, hint);
    });
}

Status cuMemAddressFree(Address base, size_t size) {
    return Face::simulate([&](Machine &machine) {
        machine.prefer_context();
        machine.memory.unreserve({base, size});
    });
}

Status cuMemCreate(PageHandle *page, size_t size, const PageProperties *properties,
                   unsigned long long /*flags*/) {
    return Face::simulate([&](Machine &machine) {
        machine.contexts.current();
        machine.violations.require(properties->type == allocation_pinned, Error::invalid_value,
                                   "wrong allocation type");
        const bool is_exportable = properties->handle_types != 0;
        machine.violations.require(!is_exportable || machine.profile.page_descriptors,
                                   Error::unsupported, "the device has no descriptors for pages");
        *page = machine.memory.create_page(device_at(machine, properties->location), size,
                                           properties->rdma_capable != 0, is_exportable);
    });
}

Status cuMemRelease(PageHandle page) {
    return Face::simulate([&](Machine &machine) { machine.memory.release_page(page); });
}

Status cuMemMap(Address address, size_t size, size_t offset, PageHandle page,
                unsigned long long /*flags*/) {
    return Face::simulate([&](Machine &machine) {
        machine.violations.require(offset == 0, Error::unsupported, "the offset is not 0");
        machine.memory.map({address, size}, page);
    });
}

Status cuMemUnmap(Address address, size_t size) {
    return Face::simulate([&](Machine &machine) { machine.memory.unmap({address, size}); });
}

Status cuMemSetAccess(Address address, size_t size, const Access *accesses, size_t count) {
    return Face::simulate([&](Machine &machine) {
        for (const Access &access : std::span{accesses, count}) {
            if (access.flags != access_read_write) throw Refusal{Error::unsupported};
            machine.memory.grant_access({address, size}, device_at(machine, access.location));
        }
    });
}

Status cuMemcpyAsync(Address dst, Address src, size_t size, Stream stream) {
    return Face::simulate([&](Machine &machine) { machine.copy(dst, src, size, handle(stream)); });
}

Status cuMemsetD8Async(Address dst, unsigned char value, size_t count, Stream stream) {
    return fill(dst, value, count, stream);
}

Status cuMemsetD16Async(Address dst, unsigned short value, size_t count, Stream stream) {
    return fill(dst, value, count, stream);
}

Status cuMemsetD32Async(Address dst, unsigned value, size_t count, Stream stream) {
    return fill(dst, value, count, stream);
}

Status cuPointerGetAttributes(unsigned count, PointerAttribute *attributes, void **values,
                              Address address) {
    return Face::simulate([&](Machine &machine) {
        const auto placement = machine.memory.classify(address);
        for (unsigned index = 0; index < count; ++index) {
            const unsigned value = attribute_of(placement, attributes[index]);
            std::memcpy(values[index], &value, sizeof value);
        }
    });
}

}  // extern "C"

}  // namespace cistern::gpu::cuda
