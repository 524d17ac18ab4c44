// Allocations, pages, and what is at an address.

#include "providers/gpu/level_zero/driver.hpp"

namespace cistern::gpu::level_zero {
namespace {

cistern_memory_kind kind_of(MemoryType type) noexcept {
    switch (type) {
        case MemoryType::host:
        case MemoryType::imported:
            return CISTERN_MEMORY_PINNED;
        case MemoryType::device:
            return CISTERN_MEMORY_DEVICE;
        case MemoryType::shared:
            return CISTERN_MEMORY_MANAGED;
        default:
            return CISTERN_MEMORY_UNKNOWN;
    }
}

}  // namespace

Result ZeDriver::free_bytes(size_t &bytes) noexcept {
    if (!zeDriverGetExtensionProperties.is_present())
        return {Outcome::unsupported, 0, zeDriverGetExtensionProperties.name};
    if (!tells_usable_memory_) {
        return because(Outcome::unsupported,
                       "the driver does not list ZE_extension_device_usablemem_size_properties");
    }
    UsableMemory usable;
    DeviceProperties properties{.next = &usable};
    CISTERN_GPU_TRY(zeDeviceGetProperties(device_, &properties));
    return set(bytes, usable.bytes);
}

Result ZeDriver::alloc(cistern_memory_kind kind, size_t size, void *&ptr) noexcept {
    const RelaxedLimits relaxed{.flags = relax_largest_size};
    const void *limits = size > largest_allocation_bytes_ ? &relaxed : nullptr;
    const Exportable exportable{.next = limits, .flags = external_dma_buf};
    const DeviceDescriptor on_device{.next = is_shareable_ ? &exportable : limits,
                                     .ordinal = static_cast<uint32_t>(ordinal_)};
    const HostDescriptor on_host{.next = kind == CISTERN_MEMORY_PINNED ? limits : nullptr};
    void *taken = nullptr;
    Result result;
    if (kind == CISTERN_MEMORY_PINNED) {
        result = zeMemAllocHost(context_, &on_host, size, alignment_bytes, &taken);
    } else if (kind == CISTERN_MEMORY_MANAGED) {
        result = zeMemAllocShared(context_, &on_device, &on_host, size, alignment_bytes, device_,
                                  &taken);
    } else {
        result = zeMemAllocDevice(context_, &on_device, size, alignment_bytes, device_, &taken);
    }
    CISTERN_GPU_TRY(result.then([&] { return adopt(kind, taken, size); }));
    return set(ptr, taken);
}

Result ZeDriver::adopt(cistern_memory_kind kind, void *ptr, size_t size) noexcept {
    Result result = make_resident(kind, ptr, size, device_);
    if (result && kind == CISTERN_MEMORY_DEVICE) result = share_with_peers(ptr, size);
    if (!result) (void)free_again_if_refused(ptr);
    return result;
}

Result ZeDriver::free_again_if_refused(void *ptr) noexcept {
    const Result result = zeMemFree(context_, ptr);
    if (!result) (void)zeMemFree(context_, ptr);
    return result;
}

// A driver may promise more than the device has. Residency makes that fail now, not in a kernel.
Result ZeDriver::make_resident(cistern_memory_kind kind, void *ptr, size_t size,
                               Device device) noexcept {
    if (!resident_.value_or(kind == CISTERN_MEMORY_DEVICE)) return {};
    const Result result = zeContextMakeMemoryResident(context_, device, ptr, size);
    return resident_.has_value() ? result : if_supported(result);
}

Result ZeDriver::share_with_peers(void *ptr, size_t size) noexcept {
    auto *allocation = kit::create<Mappings::Mapping>(*services_, ptr, size, nullptr);
    if (allocation == nullptr) return no_bookkeeping;
    const std::lock_guard lock{allocations_.lock};
    Result result;
    for (int peer = 0; result && peer < gpus_.count(); ++peer) {
        if (allocations_.peers[static_cast<size_t>(peer)]) result = grant_access(ptr, size, peer);
    }
    result ? allocations_.add(allocation) : kit::destroy(*services_, allocation);
    return result;
}

// Within a context a peer needs no leave, but the memory must be resident for it too.
Result ZeDriver::enable_peer(int peer, void * /*own_context*/) noexcept {
    const std::lock_guard lock{allocations_.lock};
    return allocations_.add_peer(*this, peer);
}

// A free may block, so the lock is not held over it.
Result ZeDriver::release(void *ptr, unsigned policy) noexcept {
    std::unique_lock lock{allocations_.lock};
    Mappings::Mapping *allocation = allocations_.remove(ptr);
    lock.unlock();
    const FreeDescriptor descriptor{.flags = policy};
    const Result result =
        policy == 0 ? zeMemFree(context_, ptr) : zeMemFreeExt(context_, &descriptor, ptr);
    if (result || allocation == nullptr) {
        kit::destroy(*services_, allocation);
    } else {
        lock.lock();
        allocations_.add(allocation);
    }
    return result;
}

// A reservation is far larger than any page, and so may have a page size of its own.
Result ZeDriver::round_to_pages(size_t &size) noexcept {
    if (context_ == nullptr) return {Outcome::no_context};
    size_t page_bytes = 0;
    CISTERN_GPU_TRY(zeVirtualMemQueryPageSize(context_, device_, size, &page_bytes));
    return set(size, kit::align_up(size, page_bytes));
}

Result ZeDriver::reserve(void *hint, size_t size, void *&base) noexcept {
    CISTERN_GPU_TRY(round_to_pages(size));
    Result result = zeVirtualMemReserve(context_, hint, size, &base);
    if (result.code == static_cast<int>(Status::invalid_null_pointer)) {
        // An old validation layer wants a hint. One that is in use leaves the choice to the driver.
        const uintptr_t taken = kit::align_down(reinterpret_cast<uintptr_t>(this), page_bytes_);
        result = zeVirtualMemReserve(context_, reinterpret_cast<void *>(taken), size, &base);
    }
    if (!result || reinterpret_cast<uintptr_t>(base) % page_bytes_ == 0) return result;
    CISTERN_GPU_TRY(zeVirtualMemFree(context_, base, size));
    return because(Outcome::unsupported, "the driver aligns it only for smaller pages");
}

Result ZeDriver::unreserve(void *base, size_t size) noexcept {
    return round_to_pages(size).then([&] { return zeVirtualMemFree(context_, base, size); });
}

Result ZeDriver::create_page(size_t size, cistern_page &page) noexcept {
    PageDescriptor descriptor{.size = size};
    return fetch<Page>(
        page, [&](Page *out) { return zePhysicalMemCreate(context_, device_, &descriptor, out); });
}

Result ZeDriver::release_page(cistern_page page) noexcept {
    return zePhysicalMemDestroy(context_, reinterpret_cast<Page>(page));
}

Result ZeDriver::map(void *address, cistern_page page, size_t size) noexcept {
    return zeVirtualMemMap(context_, address, size, reinterpret_cast<Page>(page), 0,
                           Access::read_write);
}

Result ZeDriver::grant_access(void *address, size_t size, int device) noexcept {
    return make_resident(CISTERN_MEMORY_DEVICE, address, size, handle_of(device));
}

Result ZeDriver::unmap(void *address, size_t size) noexcept {
    return zeVirtualMemUnmap(context_, address, size);
}

// The providers that have no context from their caller are one scope, so each answers for all.
Result ZeDriver::classify(const void *ptr, cistern_memory_kind &kind, int &device) noexcept {
    if (ptr == nullptr) return {};  // which a validation layer would call a mistake
    if (borrows_context_) return classify_in(context_, gpus_, ptr, kind, device);
    if (gpus_.count() != 0) return classify_among(gpus_, ptr, kind, device);
    if (has_failed_to_start()) return {Outcome::no_device};
    Gpus gpus;
    return gpus.list(*this).then([&] { return classify_among(gpus, ptr, kind, device); });
}

Result ZeDriver::classify_among(const Gpus &gpus, const void *ptr, cistern_memory_kind &kind,
                                int &device) noexcept {
    DriverHandle asked = nullptr;
    for (const Gpu &gpu : gpus.all()) {
        if (std::exchange(asked, gpu.driver) == gpu.driver) continue;
        const Result result = with_context(
            asked, [&](Context context) { return classify_in(context, gpus, ptr, kind, device); });
        if (!result || kind != CISTERN_MEMORY_UNKNOWN) return result;
    }
    return {};
}

Result ZeDriver::classify_in(Context context, const Gpus &gpus, const void *ptr,
                             cistern_memory_kind &kind, int &device) noexcept {
    AllocationProperties properties;
    Device owner = nullptr;
    CISTERN_GPU_TRY(zeMemGetAllocProperties(context, ptr, &properties, &owner));
    kind = kind_of(properties.memory_type);
    Numbers numbers;
    if (owner != nullptr && (kind == CISTERN_MEMORY_DEVICE || kind == CISTERN_MEMORY_MANAGED))
        CISTERN_GPU_TRY(gpus.find(*this, owner, numbers));
    return set(device, numbers.device);
}

Result ZeDriver::can_reach(int accessor, int owner, bool &reaches) noexcept {
    if (gpus_[accessor].driver != gpus_[owner].driver) return set(reaches, false);
    return fetch<uint8_t>(reaches, [&](uint8_t *out) {
        return zeDeviceCanAccessPeer(handle_of(accessor), handle_of(owner), out);
    });
}

}  // namespace cistern::gpu::level_zero
