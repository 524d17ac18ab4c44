// The HIP face: allocation, virtual memory, transfers, hints and pointer attributes.
#include "providers/gpu/hip/device.hpp"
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
        const auto page = runtime().mappings.upper_bound(handle(dst));
        if (major_version == 6 && page != runtime().mappings.end() &&
            page->first - handle(dst) < count * sizeof value)
            throw Refusal{Error::invalid_value};  // it goes on into another page
        machine.fill(handle(dst), pattern, count, resolve(machine, stream));
    };
    return simulate(body, symbol);
}

void give_id(void *ptr) {
    static uint32_t last_id = 0;  // it outlasts each reset of the machine
    runtime().buffer_ids[handle(ptr)] = ++last_id;
}

// Host memory belongs to all devices at once, so it outlives the reset of one among several.
Handle owner_of(Machine &machine, Kind kind) {
    return kind != Kind::device && machine.profile.device_count > 1 ? 0
                                                                    : machine.contexts.current();
}

// What the provider keeps until the process ends is no leak, and takes none of the capacity.
void allocate(Machine &machine, void **ptr, Kind kind, size_t size) {
    const bool lasts = (kind == Kind::device && size == Device::witness_bytes) ||
                       (kind == Kind::pinned && size == sizeof(Marks::Page));
    machine.captures.check_unsafe_call();
    store(ptr, machine.memory.allocate({lasts ? Kind::pinned : kind, machine.current_device()},
                                       size, owner_of(machine, kind)));
    if (lasts) machine.memory.stop_counting(handle(*ptr));
    give_id(*ptr);
}

// HIP 7 takes no notice of this thread's capture mode here. The capture stays intact.
void refuse_during_capture() {
    for (const auto &[stream, capture] : runtime().captures) {
        const bool is_own = capture.thread == simulated::caller().thread;
        if (major_version >= 7 && capture.mode != CaptureMode::relaxed &&
            (is_own || capture.mode == CaptureMode::global))
            throw Refusal{Error::capture_forbids};
    }
}

// HIP 7 adds up the sizes of the reservation's mappings from the first, wherever the range starts.
void check_sum_of_mappings(uintptr_t address, size_t size) {
    const auto after = runtime().reservations.upper_bound(address);
    if (major_version < 7 || after == runtime().reservations.begin()) return;
    size_t sum = 0;
    for (auto next = runtime().mappings.lower_bound(std::prev(after)->first);
         next != runtime().mappings.end() && sum < size; ++next)
        sum += next->second;
    if (sum != size) throw Refusal{Error::invalid_value};
}

Body alloc_pinned(void **ptr, size_t size, unsigned flags) {
    return [=](Machine &machine) {
        if (flags != 0 && (flags & host_alloc_mapped) == 0)
            machine.violations.note("it is not coherent");
        allocate(machine, ptr, Kind::pinned, size);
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
    return simulate([&](Machine &machine) { allocate(machine, ptr, Kind::device, size); });
}

Status hipMallocManaged(void **ptr, size_t size, unsigned flags) {
    return simulate([&](Machine &machine) {
        machine.violations.require(flags == attach_global, Error::invalid_value, "wrong flags");
        refuse_during_capture();
        allocate(machine, ptr, Kind::managed, size);
    });
}

Status hipHostMalloc(void **ptr, size_t size, unsigned flags) {
    return simulate(alloc_pinned(ptr, size, flags));
}

Status hipHostAlloc(void **ptr, size_t size, unsigned flags) {
    return simulate(alloc_pinned(ptr, size, flags));
}

Status hipFree(void *ptr) {
    return simulate([&](Machine &machine) {
        if (!runtime().exported.contains(handle(ptr))) return machine.free(handle(ptr), false);
        machine.violations.note("HIP 7 never gives back an allocation that was exported");
    });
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
        runtime().reservations[handle(*base)] = size;
    });
}

Status hipMemAddressFree(void *base, size_t size) {
    return simulate([&](Machine &machine) {
        machine.memory.unreserve({handle(base), size});
        runtime().reservations.erase(handle(base));
    });
}

Status hipMemCreate(Page *page, size_t size, const PageProperties *properties,
                    unsigned long long /*flags*/) {
    return simulate([&](Machine &machine) {
        machine.violations.require(properties->type == allocation_pinned, Error::invalid_value,
                                   "wrong allocation type");
        store(page,
              machine.memory.create_page(device_at(machine, properties->location), size, false));
        runtime().pages[*page] = properties->location.id;
    });
}

Status hipMemRelease(Page page) {
    return simulate([&](Machine &machine) {
        machine.memory.release_page(handle(page));
        runtime().pages.erase(page);
    });
}

Status hipMemMap(void *address, size_t size, size_t offset, Page page,
                 unsigned long long /*flags*/) {
    return simulate([&](Machine &machine) {
        machine.violations.require(offset == 0, Error::invalid_value, "the offset is not 0");
        machine.memory.map({handle(address), size}, handle(page));
        runtime().mappings[handle(address)] = size;
    });
}

Status hipMemUnmap(void *address, size_t size) {
    return simulate([&](Machine &machine) {
        machine.memory.unmap({handle(address), size});
        auto &mappings = runtime().mappings;
        mappings.erase(mappings.find(handle(address)),
                       mappings.lower_bound(handle(address) + size));
    });
}

Status hipMemSetAccess(void *address, size_t size, const Access *accesses, size_t count) {
    return simulate([&](Machine &machine) {
        check_sum_of_mappings(handle(address), size);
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

// Real work would run by itself, so a thread that asks about an unwritten word is taken to wait.
Status hipPointerGetAttribute(void *value, PointerAttribute attribute, void *ptr) {
    return simulate([&](Machine &machine) {
        if (attribute != PointerAttribute::buffer_id) throw Refusal{Error::unsupported};
        if (const auto word = runtime().unwritten_words.find(handle(ptr));
            word != runtime().unwritten_words.end())
            machine.scheduler.wait(simulated::Points{word->second});
        if (!machine.memory.classify(handle(ptr))) throw Refusal{Error::invalid_value};
        const uintptr_t base = machine.memory.allocation_around(handle(ptr)).begin;
        *static_cast<uint32_t *>(value) = runtime().buffer_ids[base];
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
        refuse_during_capture();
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
        machine.captures.check_unsafe_call();
        machine.memory.pin({handle(ptr), size}, machine.current_device(),
                           owner_of(machine, Kind::pinned));
        give_id(ptr);
    });
}

Status hipHostUnregister(void *ptr) {
    return simulate([&](Machine &machine) { machine.unpin(handle(ptr)); });
}

}  // namespace cistern::gpu::hip
