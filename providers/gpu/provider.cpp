// Opening a provider, and what it can do.
#include "providers/gpu/provider.hpp"

#include "providers/gpu/options.hpp"
#include "src/support/try.hpp"

namespace cistern::gpu {
namespace {

constexpr Action::Kind needs_driver = Action::Kind::needs_driver;

// What in the caller's request no GPU provider can honour, or null.
const char *misfit(const Vendor &vendor, const cistern_provider_args &args) noexcept {
    if (args.setup->upstream != nullptr) return "wraps no other provider; leave upstream NULL";
    if (vendor.has_device_handles) return nullptr;
    if (args.sub_device >= 0) return "has no sub-devices; name the device alone";
    if (args.setup->device != nullptr) {
        return "takes its device from the spec or the context; leave the setup's device NULL";
    }
    return nullptr;
}

}  // namespace

Provider::~Provider() {
    mappings_.clear(services_);
    const Admission admission{generation_};
    if (!admission.result()) return;
    insist([&] { return driver_.close(); });
    for (size_t peer = 0; peer < Mappings::most_devices; ++peer) {
        if (!mappings_.enabled_peers[peer]) continue;
        insist(
            [&] { return relaxed([&] { return driver_.release_peer(static_cast<int>(peer)); }); });
    }
    if (context_ != nullptr && !context_borrowed_)
        insist([&] { return relaxed([&] { return driver_.release_context(); }); });
}

cistern_status Provider::open(const cistern_provider_args &args) noexcept {
    if (const char *problem = misfit(vendor_, args)) {
        return services_.fail(CISTERN_INVALID_ARGUMENT, "the %s provider %s", vendor_.title,
                              problem);
    }
    CISTERN_TRY(driver_.configure(args));
    CISTERN_TRY(library_.find(vendor_, args, driver_.table()));
    if ((args.flags & CISTERN_CREATE_OBSERVER) != 0) return CISTERN_OK;
    CISTERN_TRY(start_driver());
    CISTERN_TRY(choose_device(args));

    granularity_bytes_ = vendor_.granularity_bytes;
    const cistern_status status = run({needs_driver, "describe the device"}, [&] {
        CISTERN_GPU_TRY(driver_.select_device(device_, facts_));
        if (!facts_.virtual_memory) return Result{};
        // With either of these, the driver cannot tell.
        const Result asked = driver_.page_granularity(granularity_bytes_);
        return asked.ignoring(Outcome::no_context).ignoring(Outcome::unsupported);
    });
    return status == CISTERN_OK ? choose_kind(args) : status;
}

void Provider::watch_driver() noexcept {
    if (!is_watched_.load(std::memory_order_relaxed) && !is_watched_.exchange(true))
        watch_process(driver_identity(), services_.fence_threads != nullptr);
}

cistern_status Provider::start_driver() noexcept {
    const cistern_status status = run({needs_driver, "start the driver"}, [&] {
        const Result started = driver_.initialize();
        // A stub is let go of, so that a real driver can take its soname.
        if (started.outcome != Outcome::no_driver) library_.pin();
        if (!started) return started;
        watch_driver();
        CISTERN_GPU_TRY(driver_.count_devices(device_count_));
        return Result{device_count_ > 0 ? Outcome::ok : Outcome::no_device};
    });
    // Whatever the cause, there is no driver to use.
    return status == CISTERN_OK ? status : CISTERN_UNAVAILABLE;
}

cistern_status Provider::choose_device(const cistern_provider_args &args) noexcept {
    if (args.device >= device_count_) {
        return services_.fail(
            CISTERN_UNAVAILABLE,
            "there is no device %d: the %s driver sees %d device%s, counted from 0", args.device,
            vendor_.title, device_count_, device_count_ == 1 ? "" : "s");
    }
    device_ = args.device < 0 ? 0 : args.device;
    void *given = args.setup->context;
    context_borrowed_ = given != nullptr;
    if (vendor_.has_device_handles) {
        context_ = given;
        return run({needs_driver, "open the device"},
                   [&] { return driver_.take_handles(args, device_); });
    }
    if (!context_borrowed_) return args.device < 0 ? follow_current_device() : CISTERN_OK;

    const cistern_status status = run({needs_driver, "use the given context"}, [&] {
        const Result result = in_context(given, [&] {
            return driver_.current_device(device_).then([&] { return remember_id_of(given); });
        });
        if (result) context_ = given;
        return result.recast(Outcome::no_context, Outcome::invalid);
    });
    if (status != CISTERN_OK || args.device < 0 || args.device == device_) return status;
    return services_.fail(CISTERN_INVALID_ARGUMENT,
                          "the given context is on device %d, but the spec names device %d",
                          device_, args.device);
}

cistern_status Provider::follow_current_device() noexcept {
    return run({needs_driver, "find the current device"}, [&] {
        void *current = nullptr;
        const Result result = driver_.current_context(current).then(
            [&] { return current == nullptr ? Result{} : driver_.current_device(device_); });
        // A context stays current once it has been destroyed.
        return result.ignoring(Outcome::no_context).ignoring(Outcome::reset);
    });
}

cistern_status Provider::require(Need need, const char *what) const noexcept {
    if (first_missing(driver_.table(), need) == nullptr) return CISTERN_OK;
    return services_.fail(CISTERN_UNSUPPORTED, "no %s: %s lacks %s", what, library_.title(),
                          all_missing(driver_.table(), need).data());
}

cistern_status Provider::choose_kind(const cistern_provider_args &args) noexcept {
    kind_ = memory_kinds[services_.option_number(args.options, memory_key)];
    if ((args.flags & CISTERN_CREATE_SHAREABLE) != 0) return choose_shareable_kind();
    if (services_.option_text(args.options, memory_key) == nullptr) return choose_default_kind();
    if (kind_ == CISTERN_MEMORY_PINNED) return require(Need::pinned_memory, "pinned memory");
    if (kind_ == CISTERN_MEMORY_DEVICE || check_managed_memory() == CISTERN_OK) return CISTERN_OK;
    return services_.fail(CISTERN_UNSUPPORTED, "%s; use memory=device or memory=pinned",
                          services_.last_error());
}

// CISTERN_UNIFIED_MEMORY does not apply: it would break every runtime that shares its blocks.
cistern_status Provider::choose_shareable_kind() noexcept {
    if (kind_ != CISTERN_MEMORY_DEVICE) {
        return services_.fail(
            CISTERN_UNSUPPORTED,
            "%s cannot export %s memory; leave out shareable, or use memory=device", vendor_.title,
            kind_ == CISTERN_MEMORY_PINNED ? "pinned" : "managed");
    }
    driver_.make_shareable();
    is_shareable_ = true;
    return CISTERN_OK;
}

cistern_status Provider::check_managed_memory() const noexcept {
    if (facts_.managed_memory) return require(Need::managed_memory, "managed memory");
    return services_.fail(CISTERN_UNSUPPORTED, "%s has no managed memory", facts_.name.data());
}

cistern_status Provider::supports_hints() const noexcept {
    CISTERN_TRY(check_managed_memory());
    if (facts_.concurrent_managed_access) return require(Need::hints, "prefetch or advice");
    return services_.fail(CISTERN_UNSUPPORTED,
                          "%s lacks concurrent managed access, so its driver alone decides where "
                          "managed pages are",
                          facts_.name.data());
}

cistern_status Provider::supports(cistern_feature feature) const noexcept {
    const char *obstacle = system::obstacle_to(feature);
    if (obstacle == nullptr) obstacle = driver_.obstacle_to(feature);
    if (obstacle != nullptr) return services_.fail(CISTERN_UNSUPPORTED, "%s", obstacle);
    switch (feature) {
        case CISTERN_FEATURE_VIRTUAL_MEMORY:
            if (kind_ != CISTERN_MEMORY_DEVICE) {
                return services_.fail(CISTERN_UNSUPPORTED,
                                      "only device memory can be mapped as virtual memory");
            }
            if (facts_.virtual_memory) return require(Need::virtual_memory, "virtual memory");
            if (facts_.no_virtual_memory != nullptr)
                return services_.fail(CISTERN_UNSUPPORTED, "%s", facts_.no_virtual_memory);
            return services_.fail(CISTERN_UNSUPPORTED, "%s has no virtual memory with this driver",
                                  facts_.name.data());
        case CISTERN_FEATURE_STREAMS:
            return require(Need::streams, "streams");
        case CISTERN_FEATURE_TRANSFERS:
            CISTERN_TRY(require(Need::streams, "transfers"));
            return require(Need::transfers, "transfers");
        case CISTERN_FEATURE_CLASSIFICATION:
            return require(Need::classification, "pointer classification");
        case CISTERN_FEATURE_HINTS:
            return supports_hints();
        case CISTERN_FEATURE_REGISTRATION:
            return require(Need::registration, "registration of host memory");
        case CISTERN_FEATURE_PEERS:
            return require(Need::peers, "peer access");
        case CISTERN_FEATURE_CAPTURES:
            return require(Need::captures, "ids for captures");
        case CISTERN_FEATURE_SHARING:
            return require(Need::sharing, "sharing");
        case CISTERN_FEATURE_PAGE_SHARING:
            if (!facts_.shares_pages) {
                return services_.fail(CISTERN_UNSUPPORTED,
                                      "%s shares only plain allocations with this driver",
                                      facts_.name.data());
            }
            CISTERN_TRY(require(Need::virtual_memory, "sharing of pages"));
            return require(Need::page_sharing, "sharing of pages");
        case CISTERN_FEATURE_DMA_BUF:
            if (facts_.dma_buf && kind_ == CISTERN_MEMORY_DEVICE)
                return require(Need::dma_buf, "dma-buf");
            return services_.fail(CISTERN_UNSUPPORTED,
                                  "%s has no dma-buf for this memory with this driver",
                                  facts_.name.data());
        case CISTERN_FEATURE_FALLBACK:
            return services_.fail(CISTERN_UNSUPPORTED, "the pool was opened with no fallback key");
        default:
            return services_.fail(CISTERN_UNSUPPORTED, "the %s provider does not know feature %d",
                                  vendor_.title, static_cast<int>(feature));
    }
}

void Provider::describe(cistern_provider_info &info) const noexcept {
    const bool on_host = kind_ == CISTERN_MEMORY_PINNED;
    info.device_name = facts_.name.data();
    info.pci_address = facts_.pci_address.data();
    info.driver_path = library_.path();
    info.driver_route = library_.route();
    info.kind = kind_;
    info.device = device_;
    info.device_count = device_count_;
    info.total_bytes = facts_.total_bytes;
    size_t available_bytes = 0;
    if (draws_on_host()) services_.host_capacity(&info.total_bytes, &available_bytes);
    info.granularity_bytes = on_host ? system::page_bytes() : granularity_bytes_;
    info.alignment_bytes = vendor_.alignment_bytes;
    if (kind_ == CISTERN_MEMORY_DEVICE) info.block_alignment_bytes = vendor_.device_spacing_bytes;
    info.flags = vendor_.provider_flags | (facts_.integrated ? CISTERN_PROVIDER_INTEGRATED : 0) |
                 (facts_.managed_migrates ? CISTERN_PROVIDER_MANAGED_MIGRATES : 0) |
                 (facts_.equal_pages ? CISTERN_PROVIDER_EQUAL_PAGES : 0) |
                 (facts_.keeps_exports ? CISTERN_PROVIDER_KEEPS_EXPORTS : 0) |
                 (facts_.reset_takes_pages ? CISTERN_PROVIDER_RESET_TAKES_PAGES : 0) |
                 (facts_.has_gentle_fence() ? CISTERN_PROVIDER_GENTLE_FENCE : 0) |
                 (facts_.frees_device_memory_gently && kind_ == CISTERN_MEMORY_DEVICE
                      ? CISTERN_PROVIDER_GENTLE_FREE
                      : 0) |
                 (facts_.aliases_pages ? CISTERN_PROVIDER_ALIASES_PAGES : 0) |
                 (facts_.migrates_whole ? CISTERN_PROVIDER_MIGRATES_WHOLE : 0);
}

}  // namespace cistern::gpu
