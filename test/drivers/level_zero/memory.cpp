// The Level Zero face: allocation, residency and virtual memory.
#include <unistd.h>

#include "test/drivers/level_zero/face.hpp"

namespace cistern::gpu::level_zero {
namespace {

void allocate(Machine &machine, Kind kind, Holding holding, const void *next, size_t alignment,
              void **ptr) {
    find(machine, State::of(machine).contexts, reinterpret_cast<void *>(holding.context));
    require(machine, alignment == 256 || alignment == 512, "that alignment is not simulated");
    if (const auto *file = chained<const ImportFile>(next))
        return import_file(machine, holding, *file, ptr);
    const auto *exportable = chained<const Exportable>(next);
    const auto *relaxed =
        chained<const RelaxedLimits>(exportable == nullptr ? next : exportable->next);
    require(machine,
            holding.size <= largest_allocation_bytes ||
                (relaxed != nullptr && relaxed->flags == relax_largest_size),
            "a size above the limit, which is not relaxed");
    const int device = holding.device == nullptr ? 0 : number_of(machine, holding.device);
    store(ptr, machine.memory.allocate(
                   {kind, device}, holding.size, holding.context,
                   exportable != nullptr && exportable->flags == external_dma_buf, alignment));
    State::of(machine).holdings[handle(*ptr)] = holding;
}

const void *checked(Machine &machine, const DeviceDescriptor *descriptor) {
    require(machine, typed(machine, descriptor).ordinal < memory_count, "no such memory");
    return descriptor->next;
}

// It does not wait for work on the memory.
void free_now(Machine &machine, Context context, void *ptr) {
    auto &holdings = State::of(machine).holdings;
    const Holding holding = find(machine, holdings, ptr);
    require(machine, holding.context == handle(context), "the memory is another context's");
    if (holding.is_imported) {
        machine.memory.unpin(handle(ptr));
    } else if (holding.is_from_file) {
        machine.memory.close_import(handle(ptr));
    } else {
        machine.memory.free(handle(ptr), holding.device == nullptr);
    }
    if (holding.descriptor >= 0 && close(holding.descriptor) != 0)
        machine.violations.note("the caller has closed the driver's descriptor");
    holdings.erase(handle(ptr));
    State::of(machine).quirks.keep(machine, ptr, holding);
}

size_t page_bytes_for(const Machine &machine, size_t size) {
    const size_t usual_bytes = machine.profile.granularity_bytes;
    if (size < usual_bytes) return usual_bytes / 32;
    return size < size_t{1} << 30 ? usual_bytes : 16 * usual_bytes;
}

void require_pages(Machine &machine, Context context, size_t size) {
    find(machine, State::of(machine).contexts, context);
    require(machine, size % page_bytes_for(machine, size) == 0,
            "not a multiple of the page size for that size");
}

bool is_mapped(Machine &machine, Page page) {
    const auto &holdings = State::of(machine).holdings;
    return std::any_of(holdings.begin(), holdings.end(),
                       [&](const auto &entry) { return entry.second.page == page; });
}

}  // namespace

Holding *State::holding_at(const void *ptr) {
    auto entry = holdings.upper_bound(handle(ptr));
    if (entry == holdings.begin()) return nullptr;
    --entry;
    return handle(ptr) - entry->first < entry->second.size ? &entry->second : nullptr;
}

extern "C" {

Status zeMemAllocDevice(Context context, const DeviceDescriptor *descriptor, size_t size,
                        size_t alignment, Device device, void **ptr) {
    return Face::simulate([&](Machine &machine) {
        number_of(machine, device);
        allocate(machine, Kind::device, {size, handle(context), device},
                 checked(machine, descriptor), alignment, ptr);
    });
}

Status zeMemAllocShared(Context context, const DeviceDescriptor *on_device,
                        const HostDescriptor *on_host, size_t size, size_t alignment, Device device,
                        void **ptr) {
    return Face::simulate([&](Machine &machine) {
        number_of(machine, device);
        typed(machine, on_host);
        allocate(machine, Kind::managed, {size, handle(context), device},
                 checked(machine, on_device), alignment, ptr);
    });
}

Status zeMemAllocHost(Context context, const HostDescriptor *descriptor, size_t size,
                      size_t alignment, void **ptr) {
    return Face::simulate([&](Machine &machine) {
        Holding holding{size, handle(context), nullptr};
        holding.is_uncached = typed(machine, descriptor).flags == host_uncached;
        std::optional<simulated::Span> range;
        if (const auto *given = chained<const SystemMemory>(descriptor->next)) {
            range = {handle(given->address), given->size};
            require(machine, machine.profile.level_zero_minor >= 14, "an unlisted extension");
            require(machine, (range->begin | range->size) % unsigned(getpagesize()) == 0,
                    "not whole pages");
        } else if (range = State::of(machine).quirks.take_range(size); !range) {
            return allocate(machine, Kind::pinned, holding, descriptor->next, alignment, ptr);
        }
        machine.memory.pin(*range, 0, holding.context);
        (State::of(machine).holdings[range->begin] = holding).is_imported = true;
        store(ptr, range->begin);
    });
}

Status zeMemFree(Context context, void *ptr) {
    return Face::simulate([&](Machine &machine) { free_now(machine, context, ptr); });
}

Status zeMemFreeExt(Context context, const FreeDescriptor *descriptor, void *ptr) {
    return Face::simulate([&](Machine &machine) {
        require_api(machine, 3);
        const uint32_t policy = typed(machine, descriptor).flags;
        const Holding &holding = find(machine, State::of(machine).holdings, ptr);
        const bool is_in_use = machine.scheduler.will_touch({handle(ptr), holding.size});
        if (is_in_use && policy == free_deferred) {
            const auto later = [&machine, context, ptr] { free_now(machine, context, ptr); };
            return machine.scheduler.submit(
                std::make_shared<simulated::Queue>(simulated::Queue{handle(context)}),
                {.after = machine.scheduler.tails(), .action = later});
        }
        if (is_in_use && policy == free_blocking) machine.scheduler.wait(machine.scheduler.tails());
        free_now(machine, context, ptr);
    });
}

Status zeMemGetAllocProperties(Context context, const void *ptr, AllocationProperties *properties,
                               Device *device) {
    return Face::simulate([&](Machine &machine) {
        find(machine, State::of(machine).contexts, context);
        typed(machine, properties).memory_type =
            State::of(machine).quirks.keeps_range_at(ptr) ? MemoryType::host : MemoryType::unknown;
        const Holding *holding = State::of(machine).holding_at(ptr);
        if (holding == nullptr) return;
        constexpr std::array types{MemoryType::device, MemoryType::host, MemoryType::shared};
        const auto kind = static_cast<size_t>(machine.memory.classify(handle(ptr)).value().kind);
        properties->memory_type = holding->is_imported ? MemoryType::imported : types.at(kind);
        if (device != nullptr) *device = holding->device;
        if (auto *file = chained<ExportFile>(properties->next)) export_file(machine, ptr, *file);
    });
}

// As on Intel's driver, it succeeds for a peer and a page, and gives the peer nothing.
Status zeContextMakeMemoryResident(Context context, Device device, void *ptr, size_t size) {
    return Face::simulate([&](Machine &machine) {
        State &state = State::of(machine);
        Holding &holding = find(machine, state.holdings, ptr);
        require(machine, holding.context == handle(context) && holding.size == size,
                "not one whole allocation or mapping of the context");
        const auto [kind, owner] = machine.memory.classify(handle(ptr)).value();
        const int number = number_of(machine, device);
        if (kind != Kind::device || number == owner) {
            holding.is_resident = true;
        } else if (holding.page == nullptr && !machine.memory.reaches(number, handle(ptr))) {
            machine.enable_peer(number, owner);
        }
    });
}

Status zeVirtualMemQueryPageSize(Context context, Device device, size_t size, size_t *page_bytes) {
    return Face::simulate([&](Machine &machine) {
        find(machine, State::of(machine).contexts, context);
        number_of(machine, device);
        if (!machine.profile.virtual_memory) throw Refusal{Error::unsupported};
        *page_bytes = page_bytes_for(machine, size);
    });
}

Status zeVirtualMemReserve(Context context, const void *hint, size_t size, void **base) {
    return Face::simulate([&](Machine &machine) {
        require_pages(machine, context, size);
        store(base, machine.memory.reserve(size, page_bytes_for(machine, size), handle(hint)));
        State::of(machine).quirks.reservations[handle(*base)] = {handle(*base), size};
    });
}

Status zeVirtualMemFree(Context context, const void *base, size_t size) {
    return Face::simulate([&](Machine &machine) {
        require_pages(machine, context, size);
        machine.memory.unreserve({handle(base), size});
        State::of(machine).quirks.reservations.erase(handle(base));
    });
}

Status zePhysicalMemCreate(Context context, Device device, PageDescriptor *descriptor, Page *page) {
    return Face::simulate([&](Machine &machine) {
        require_pages(machine, context, typed(machine, descriptor).size);
        store(page,
              machine.memory.create_page(number_of(machine, device), descriptor->size, false));
        State::of(machine).pages[handle(*page)] = device;
    });
}

Status zePhysicalMemDestroy(Context context, Page page) {
    return Face::simulate([&](Machine &machine) {
        find(machine, State::of(machine).contexts, context);
        require(machine, !is_mapped(machine, page), "the page is still mapped");
        machine.memory.release_page(handle(page));
        State::of(machine).pages.erase(handle(page));
    });
}

Status zeVirtualMemMap(Context context, const void *address, size_t size, Page page, size_t offset,
                       Access access) {
    return Face::simulate([&](Machine &machine) {
        require_pages(machine, context, size);
        require(machine, offset == 0 && access == Access::read_write, "not all of it, writable");
        require(machine, !is_mapped(machine, page), "the page is mapped already");
        State &state = State::of(machine);
        Device device = find(machine, state.pages, page);
        machine.memory.map({handle(address), size}, handle(page));
        machine.memory.grant_access({handle(address), size}, number_of(machine, device));
        state.holdings[handle(address)] = {size, handle(context), device, page};
    });
}

Status zeVirtualMemUnmap(Context context, const void *address, size_t size) {
    return Face::simulate([&](Machine &machine) {
        require_pages(machine, context, size);
        machine.memory.unmap({handle(address), size});
        auto &holdings = State::of(machine).holdings;
        holdings.erase(holdings.find(handle(address)),
                       holdings.lower_bound(handle(address) + size));
    });
}

}  // extern "C"

}  // namespace cistern::gpu::level_zero
