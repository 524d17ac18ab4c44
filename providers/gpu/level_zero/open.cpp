// Starting the loader, and choosing a device and a context.
#include <cinttypes>
#include <cstdarg>
#include <cstring>

#include "providers/gpu/level_zero/driver.hpp"
#include "providers/gpu/level_zero/options.hpp"

namespace cistern::gpu::level_zero {
namespace {

// After a failed start an old loader unloads the driver, and would still call into it.
constinit std::atomic<void (*)()> failed_loader{nullptr};

}  // namespace

Result ZeDriver::refuse(Outcome outcome, const char *format, ...) noexcept {
    va_list values;
    va_start(values, format);
    (void)std::vsnprintf(refusal_.data(), refusal_.size(), format, values);
    va_end(values);
    return because(outcome, refusal_.data());
}

cistern_status ZeDriver::configure(const cistern_provider_args &args) noexcept {
    services_ = args.services;
    is_injected_ = args.setup->symbols != nullptr;
    if (is_injected_ && args.setup->context == nullptr)
        zeContextCreate.need = zeContextDestroy.need = Need::always;
    signals_.open(*services_);
    ordinal_ = services_->option_number(args.options, ordinal_key);
    if (services_->option_text(args.options, resident_key) != nullptr)
        resident_ = services_->option_number(args.options, resident_key) != 0;
    free_policy_ = free_policies[services_->option_number(args.options, free_policy_key)];
    return CISTERN_OK;
}

Result ZeDriver::initialize() noexcept {
    // The first call's flags hold for the whole process, so asking for GPUs alone would hide other
    // devices from the program.
    const Result result = zeInit(0);
    if (result) {
        auto *own = zeInit.address;
        failed_loader.compare_exchange_strong(own, nullptr);
    }
    if (result.outcome != Outcome::not_initialized) return result;
    failed_loader = zeInit.address;
    return because(Outcome::no_device,
                   "the Level Zero loader found no driver that has a device; install Intel's GPU "
                   "driver, and check that ZE_AFFINITY_MASK does not hide the GPU");
}

bool ZeDriver::has_failed_to_start() const noexcept {
    return failed_loader == zeInit.address;
}

Result ZeDriver::count_devices(int &count) noexcept {
    return gpus_.list(*this).then([&] { return set(count, gpus_.count()); });
}

Result ZeDriver::take_handles(const cistern_provider_args &args, int &device) noexcept {
    context_ = static_cast<Context>(args.setup->context);
    borrows_context_ = context_ != nullptr;
    return choose_device(args, device)
        .then([&] { return read_extensions(); })
        .then([&] { return find_imported_pointers(); })
        .then([&] { return check_keys(); });
}

Result ZeDriver::choose_device(const cistern_provider_args &args, int &device) noexcept {
    device_ = static_cast<Device>(args.setup->device);
    if (device_ != nullptr) {
        Numbers found;
        CISTERN_GPU_TRY(gpus_.find(*this, device_, found));
        if (found.device < 0 && !zeDeviceGetSubDevices.is_present()) {
            return because(Outcome::invalid,
                           lack_of("search for the given device", {}, {&zeDeviceGetSubDevices}));
        }
        if (found.device < 0)
            return because(Outcome::invalid, "the given device is no GPU that the loader lists");
        if (args.device >= 0 && (args.device != found.device ||
                                 (args.sub_device >= 0 && args.sub_device != found.sub_device))) {
            return refuse(Outcome::invalid,
                          "the given device is %sdevice %d, but the spec names another",
                          found.sub_device < 0 ? "" : "a sub-device of ", found.device);
        }
        device = found.device;
    } else if (args.sub_device >= 0) {
        SubDevices parts;
        CISTERN_GPU_TRY(parts.fill(zeDeviceGetSubDevices, gpus_[device].device));
        if (static_cast<size_t>(args.sub_device) >= parts.size()) {
            return refuse(Outcome::no_device,
                          "there is no sub-device %d: device %d has %zu, counted from 0",
                          args.sub_device, device, parts.size());
        }
        device_ = parts[static_cast<size_t>(args.sub_device)];
    } else {
        device_ = gpus_[device].device;
    }
    number_ = device;
    driver_ = gpus_[device].driver;
    return {};
}

Result ZeDriver::read_extensions() noexcept {
    // Too large for the stack of a runtime's thread.
    auto *extensions = kit::create<Listing<Extension, 512>>(*services_);
    if (extensions == nullptr) return no_bookkeeping;
    const Result result = extensions->fill(zeDriverGetExtensionProperties, driver_);
    const auto has = [&](const char *name) {
        return std::any_of(extensions->begin(), extensions->end(), [&](const Extension &listed) {
            return std::strcmp(listed.name.data(), name) == 0;
        });
    };
    has_free_policies_ = has(free_policies_extension);
    maps_system_memory_ = has(system_memory_extension);
    tells_usable_memory_ = has(usable_memory_extension);
    kit::destroy(*services_, extensions);
    return if_supported(result);
}

Result ZeDriver::check_keys() noexcept {
    const bool has_policy = free_policy_ != 0;
    if (const char *lack = lack_of("way to follow the spec's keys", {},
                                   {resident_ == true ? &zeContextMakeMemoryResident : nullptr,
                                    has_policy ? &zeDriverGetExtensionProperties : nullptr,
                                    has_policy ? &zeMemFreeExt : nullptr,
                                    ordinal_ != 0 ? &zeDeviceGetMemoryProperties : nullptr}))
        return because(Outcome::unsupported, lack);
    if (!has_policy || has_free_policies_) return {};
    return refuse(Outcome::unsupported, "%s needs a driver that lists %s", free_policy_key,
                  free_policies_extension);
}

Result ZeDriver::select_device(int /*device*/, DeviceFacts &facts) noexcept {
    DeviceProperties properties;
    AccessProperties access;
    ExternalMemoryProperties external;
    CISTERN_GPU_TRY(zeDeviceGetProperties(device_, &properties));
    CISTERN_GPU_TRY(if_supported(zeDeviceGetMemoryAccessProperties(device_, &access)));
    CISTERN_GPU_TRY(if_supported(zeDeviceGetExternalMemoryProperties(device_, &external)));
    CISTERN_GPU_TRY(read_memory(facts));
    // The address only labels the device. Where Intel's driver has none, it says "uninitialized".
    if (PciProperties pci; zeDevicePciGetPropertiesExt(device_, &pci)) {
        const auto [domain, bus, slot, function] = pci.address;
        facts.set_pci_address(domain, bus, slot, function);
    }
    facts.dma_buf = has_dma_buf_ = (external.imports & external.exports & external_dma_buf) != 0;
    facts.name = properties.name;
    facts.name.back() = '\0';
    facts.integrated = (properties.flags & device_integrated) != 0;
    // With no way to ask, the first allocation tells.
    facts.managed_memory =
        (access.shared & access_read_write) != 0 || !zeDeviceGetMemoryAccessProperties.is_present();
    facts.concurrent_managed_access = (access.shared & access_concurrent) != 0;
    facts.managed_migrates = facts.concurrent_managed_access && !facts.integrated;
    facts.migrates_whole = !facts.concurrent_managed_access;
    largest_allocation_bytes_ = properties.largest_allocation_bytes;
    return {};
}

Result ZeDriver::read_memory(DeviceFacts &facts) noexcept {
    Listing<MemoryProperties, 16> memories;
    CISTERN_GPU_TRY(if_supported(memories.fill(zeDeviceGetMemoryProperties, device_)));
    if (ordinal_ < memories.size()) facts.total_bytes = memories[ordinal_].total_bytes;
    if (ordinal_ != 0) {
        facts.no_virtual_memory = "no virtual memory: a page cannot be placed by memory_ordinal";
        if (ordinal_ < memories.size()) return {};
        return refuse(Outcome::invalid,
                      "there is no %s %" PRIu64 ": the device lists %zu, counted from 0",
                      ordinal_key, ordinal_, memories.size());
    }
    if (!zeVirtualMemQueryPageSize.is_present()) return {};
    // The page size grows with the allocation. That of a large one suits all that are smaller.
    constexpr size_t large_bytes = size_t{64} << 20;
    const Result asked = with_context(driver_, [&](Context context) {
        return zeVirtualMemQueryPageSize(context, device_, large_bytes, &page_bytes_);
    });
    facts.virtual_memory = static_cast<bool>(asked);
    return if_supported(asked);
}

const char *ZeDriver::obstacle_to(cistern_feature feature) const noexcept {
    const char *lack = nullptr;
    switch (feature) {
        case CISTERN_FEATURE_CAPTURES:
            return "the Level Zero provider knows no graph capture";
        case CISTERN_FEATURE_VIRTUAL_MEMORY:
            return lack_of("virtual memory", {Need::virtual_memory});
        case CISTERN_FEATURE_TRANSFERS:
            return lack_of("transfers", {Need::streams, Need::transfers});
        case CISTERN_FEATURE_HINTS:
            return lack_of("prefetch or advice", {Need::managed_memory, Need::streams, Need::hints},
                           {&zeDeviceGetMemoryAccessProperties});
        case CISTERN_FEATURE_REGISTRATION:
            lack = lack_of("registration of host memory", {Need::pinned_memory},
                           {&zeDriverGetExtensionProperties});
            if (lack != nullptr || maps_system_memory_) return lack;
            return "no registration of host memory: the driver does not list "
                   "ZE_extension_external_memmap_sysmem";
        case CISTERN_FEATURE_SHARING:
            lack = lack_of("sharing", {Need::sharing, Need::classification});
            if (lack != nullptr || has_dma_buf_) return lack;
            return "no sharing: the device cannot export and import a dma-buf";
        case CISTERN_FEATURE_DMA_BUF:
            if (is_shareable_) return obstacle_to(CISTERN_FEATURE_SHARING);
            return "no dma-buf: Level Zero exports only the memory of a shareable pool";
        default:
            return nullptr;
    }
}

const char *ZeDriver::lack_of(const char *what, std::initializer_list<Need> needs,
                              std::initializer_list<const Entry *> functions) const noexcept {
    const auto names = names_of(entries, [&](const Entry &entry) {
        const bool is_wanted = std::ranges::count(needs, entry.need) != 0 ||
                               std::ranges::count(functions, &entry) != 0;
        return is_wanted && !entry.is_present();
    });
    if (names.front() == '\0') return nullptr;
    (void)services_->fail(CISTERN_UNSUPPORTED, "no %s: %s lacks %s", what,
                          is_injected_ ? "the injected table" : "the loader", names.data());
    return services_->last_error();
}

Result ZeDriver::retain_context(void *&context) noexcept {
    Context shared = nullptr;
    CISTERN_GPU_TRY(retain_shared_context(*this, driver_, shared));
    context_ = shared;
    return set(context, shared);
}

}  // namespace cistern::gpu::level_zero
