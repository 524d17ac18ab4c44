// The HIP face: allocation, virtual memory, transfers, hints and pointer attributes.
#include "test/drivers/hip/face.hpp"

namespace cistern::gpu::hip {
namespace {

using simulated::Kind;

int device_at(Machine &machine, const Location &location) {
    machine.violations.require(
        major_version > 5, Error::invalid_value,
        "HIP 5.2 has no working virtual memory, and lays its structs out otherwise");
    machine.violations.require(location.type == location_device, Error::invalid_value,
                               "the location is not a device");
    machine.contexts.check_device(location.id);
    return location.id;
}

template <typename Value>
Status fill(void *dst, Value value, size_t count, Stream stream,
            const char *symbol = __builtin_FUNCTION()) {
    const std::span pattern{reinterpret_cast<const uint8_t *>(&value), sizeof value};
    const auto body = [&](Machine &machine) {
        machine.fill(handle(dst), pattern, count, resolve(machine, stream));
    };
    return simulate(body, symbol);
}

Body alloc_pinned(void **ptr, size_t size, unsigned flags) {
    return [=](Machine &machine) {
        if (flags != 0 && (flags & host_alloc_mapped) == 0)
            machine.violations.note("it is not coherent");
        store(ptr, machine.allocate(Kind::pinned, size));
    };
}

// Spelled out here, so that a mistake in the provider's table shows. 5.2 has no managed type.
unsigned type_of(Kind kind) {
    if (major_version == 5) return kind == Kind::device ? 1 : 0;
    return kind == Kind::pinned ? 1 : kind == Kind::device ? 2 : 3;
}

}  // namespace

Status hipMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    return simulate([&](Machine &machine) {
        *free_bytes = machine.memory.free_bytes(machine.current_device());
        *total_bytes = machine.profile.capacity_bytes;
    });
}

Status hipMalloc(void **ptr, size_t size) {
    return simulate([&](Machine &machine) { store(ptr, machine.allocate(Kind::device, size)); });
}

Status hipMallocManaged(void **ptr, size_t size, unsigned flags) {
    return simulate([&](Machine &machine) {
        machine.violations.require(flags == attach_global, Error::invalid_value, "wrong flags");
        store(ptr, machine.allocate(Kind::managed, size));
    });
}

Status hipHostMalloc(void **ptr, size_t size, unsigned flags) {
    return simulate(alloc_pinned(ptr, size, flags));
}

Status hipHostAlloc(void **ptr, size_t size, unsigned flags) {
    return simulate(alloc_pinned(ptr, size, flags));
}

Status hipFree(void *ptr) {
    return simulate([&](Machine &machine) { machine.free(handle(ptr), false); });
}

Status hipHostFree(void *ptr) {
    return simulate([&](Machine &machine) { machine.free(handle(ptr), true); });
}

Status hipFreeHost(void *ptr) {
    return simulate([&](Machine &machine) { machine.free(handle(ptr), true); });
}

Status hipMemGetAllocationGranularity(size_t *bytes, const PageProperties *properties,
                                      Granularity /*which*/) {
    return simulate([&](Machine &machine) {
        device_at(machine, properties->location);
        if (!machine.profile.virtual_memory) throw Refusal{Error::unsupported};
        *bytes = machine.profile.granularity_bytes;
    });
}

Status hipMemAddressReserve(void **base, size_t size, size_t alignment, void *hint,
                            unsigned long long /*flags*/) {
    return simulate([&](Machine &machine) {
        store(base, machine.memory.reserve(size, alignment, handle(hint)));
    });
}

Status hipMemAddressFree(void *base, size_t size) {
    return simulate([&](Machine &machine) { machine.memory.unreserve({handle(base), size}); });
}

Status hipMemCreate(Page *page, size_t size, const PageProperties *properties,
                    unsigned long long /*flags*/) {
    return simulate([&](Machine &machine) {
        machine.violations.require(properties->type == allocation_pinned, Error::invalid_value,
                                   "wrong allocation type");
        store(page,
              machine.memory.create_page(device_at(machine, properties->location), size, false));
    });
}

Status hipMemRelease(Page page) {
    return simulate([&](Machine &machine) { machine.memory.release_page(handle(page)); });
}

Status hipMemMap(void *address, size_t size, size_t offset, Page page,
                 unsigned long long /*flags*/) {
    return simulate([&](Machine &machine) {
        machine.violations.require(offset == 0, Error::invalid_value, "the offset is not 0");
        machine.memory.map({handle(address), size}, handle(page));
    });
}

Status hipMemUnmap(void *address, size_t size) {
    return simulate([&](Machine &machine) { machine.memory.unmap({handle(address), size}); });
}

Status hipMemSetAccess(void *address, size_t size, const Access *accesses, size_t count) {
    return simulate([&](Machine &machine) {
        for (const Access &access : std::span{accesses, count}) {
            if (access.flags != access_read_write) throw Refusal{Error::unsupported};
            machine.memory.grant_access({handle(address), size},
                                        device_at(machine, access.location));
        }
    });
}

Status hipMemcpyAsync(void *dst, const void *src, size_t size, CopyKind kind, Stream stream) {
    return simulate([&](Machine &machine) {
        machine.violations.require(kind == CopyKind::inferred, Error::invalid_value, "wrong kind");
        machine.copy(handle(dst), handle(src), size, resolve(machine, stream));
    });
}

Status hipMemcpyPeerAsync(void *dst, int dst_device, const void *src, int src_device, size_t size,
                          Stream stream) {
    return simulate([&](Machine &machine) {
        machine.copy_peer(handle(dst), dst_device, handle(src), src_device, size,
                          resolve(machine, stream));
    });
}

Status hipMemsetAsync(void *dst, int value, size_t count, Stream stream) {
    return fill(dst, static_cast<uint8_t>(value), count, stream);
}

Status hipMemsetD8Async(void *dst, unsigned char value, size_t count, Stream stream) {
    return fill(dst, value, count, stream);
}

Status hipMemsetD16Async(void *dst, unsigned short value, size_t count, Stream stream) {
    return fill(dst, value, count, stream);
}

Status hipMemsetD32Async(void *dst, int value, size_t count, Stream stream) {
    return fill(dst, value, count, stream);
}

Status hipPointerGetAttributes(PointerAttributes *attributes, const void *ptr) {
    return simulate([&](Machine &machine) {
        const auto placement = machine.memory.classify(handle(ptr));
        if (!placement && major_version < 7) throw Refusal{Error::invalid_value};
        *attributes = {0, device_invalid, nullptr, nullptr, 0, 0};
        if (!placement) return;
        attributes->type = type_of(placement->kind);
        attributes->device = placement->device;
        attributes->is_managed = placement->kind == Kind::managed ? 1 : 0;
    });
}

Status hipMemPrefetchAsync(const void *ptr, size_t size, int device, Stream stream) {
    static_assert(device_cpu == simulated::host);
    return simulate([&](Machine &machine) {
        machine.prefetch({handle(ptr), size}, device, resolve(machine, stream));
    });
}

Status hipMemAdvise(const void *ptr, size_t size, Advice advice, int device) {
    return simulate([&](Machine &machine) {
        machine.captures.check_unsafe_call();
        machine.advise({handle(ptr), size}, static_cast<simulated::Advice>(advice), device);
    });
}

Status hipHostRegister(void *ptr, size_t size, unsigned flags) {
    return simulate([&](Machine &machine) {
        if ((flags & host_register_portable) == 0) machine.violations.note("it is not portable");
        const bool is_known =
            machine.memory.classify(handle(ptr)) || machine.memory.classify(handle(ptr) + size - 1);
        machine.violations.require(!is_known, Error::invalid_value, "HIP would pin it twice");
        machine.pin({handle(ptr), size});
    });
}

Status hipHostUnregister(void *ptr) {
    return simulate([&](Machine &machine) { machine.unpin(handle(ptr)); });
}

}  // namespace cistern::gpu::hip
