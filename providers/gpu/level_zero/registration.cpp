// Pinning the caller's host memory.
//
// The specified way makes the range an allocation. Intel's driver may keep that for reuse once it
// is freed, and then gives the caller's own bytes to the next zeMemAllocHost. Its imported
// pointers are no allocations, so they are used wherever the table leads to them.
#include "providers/gpu/level_zero/driver.hpp"
#include "providers/gpu/system.hpp"

namespace cistern::gpu::level_zero {
namespace {

constexpr Result keeps_ranges = because(
    Outcome::unsupported,
    "once it is unregistered, the driver would give the memory to other allocations; another way "
    "needs zeDriverGetExtensionFunctionAddress, so add that to an injected table");

// What a trial maps. Nothing else uses it, so a driver that keeps it is welcome to it.
constexpr size_t largest_page_bytes = size_t{64} << 10;
std::array<char, 2 * largest_page_bytes> trial_bytes;
constinit kit::Lock trial_lock;

}  // namespace

Result ZeDriver::find_imported_pointers() noexcept {
    if (!maps_system_memory_) return {};
    for (Entry *entry : imported_pointers_.entries) {
        void *address = nullptr;
        const Result asked = zeDriverGetExtensionFunctionAddress(driver_, entry->name, &address);
        if (!asked) return if_supported(asked.ignoring(Outcome::invalid));
        entry->address = reinterpret_cast<void (*)()>(address);
    }
    return {};
}

bool ZeDriver::imports_pointers() const noexcept {
    return first_missing(imported_pointers_.entries, Need::registration) == nullptr;
}

// Rounding outwards would not do: the unpin would unmap a neighbour's bytes under its work.
Result ZeDriver::pin(void *ptr, size_t size) noexcept {
    if ((reinterpret_cast<uintptr_t>(ptr) | size) % system::page_bytes() != 0) {
        return because(Outcome::invalid,
                       "Level Zero takes only whole pages; align the address and the size");
    }
    if (imports_pointers()) return import_pointer(ptr, size);
    // With no way to find out, the flag keeps the range from every allocation that lacks it.
    if (!zeMemGetAllocProperties.is_present()) return map_system_memory(ptr, size, host_uncached);
    return check_forgets_ranges().then([&] { return map_system_memory(ptr, size, 0); });
}

Result ZeDriver::unpin(void *ptr) noexcept {
    return imports_pointers() ? imported_pointers_.zexDriverReleaseImportedPointer(driver_, ptr)
                              : zeMemFree(context_, ptr);
}

// The driver takes a range inside an imported one without counting it, so the unpin would end the
// program's own import.
Result ZeDriver::import_pointer(void *ptr, size_t size) noexcept {
    for (void *end : {ptr, static_cast<void *>(static_cast<char *>(ptr) + size - 1)}) {
        void *base = nullptr;
        const Result known =
            imported_pointers_.zexDriverGetHostPointerBaseAddress(driver_, end, &base);
        if (known) return {Outcome::already_done};
        if (known.outcome != Outcome::invalid) return known;
    }
    return imported_pointers_.zexDriverImportExternalPointer(driver_, ptr, size);
}

Result ZeDriver::map_system_memory(void *ptr, size_t size, uint32_t flags) noexcept {
    const SystemMemory range{.address = ptr, .size = size};
    const HostDescriptor descriptor{.next = &range, .flags = flags};
    void *same = nullptr;
    return zeMemAllocHost(context_, &descriptor, size, system::page_bytes(), &same);
}

Result ZeDriver::check_forgets_ranges() noexcept {
    const size_t size = system::page_bytes();
    void *page = reinterpret_cast<void *>(
        kit::align_up(reinterpret_cast<uintptr_t>(trial_bytes.data()), size));
    const auto check_forgotten = [&] {
        AllocationProperties properties;
        CISTERN_GPU_TRY(zeMemGetAllocProperties(context_, page, &properties, nullptr));
        return properties.memory_type == MemoryType::unknown ? Result{} : keeps_ranges;
    };
    const std::lock_guard lock{trial_lock};
    return check_forgotten()
        .then([&] { return map_system_memory(page, size, 0); })
        .then([&] { return free_again_if_refused(page); })
        .then(check_forgotten);
}

}  // namespace cistern::gpu::level_zero
