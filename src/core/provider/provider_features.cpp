#include "src/core/provider/provider_features.hpp"

#include <bit>
#include <cstddef>
#include <optional>

#include "src/core/base/abi.hpp"
#include "src/core/base/assembly.hpp"

namespace cistern::core {
namespace {

// The provider's own table for the feature, or null where it leaves the feature to its upstream.
cistern_status find_table(const cistern_provider &provider, cistern_feature feature,
                          const void *&table) {
    table = nullptr;
    if (provider.ops.get_group != nullptr)
        return provider.ops.get_group(provider.state, feature, &table);
    // These two give memory without the provider's alloc, which must not be bypassed unawares.
    const bool gives_memory =
        feature == CISTERN_FEATURE_VIRTUAL_MEMORY || feature == CISTERN_FEATURE_FALLBACK;
    if (!provider.upstreams.empty() && !gives_memory) return CISTERN_OK;
    return fail(CISTERN_UNSUPPORTED, "%s offers plain allocation only", provider.name.c_str());
}

template <typename Ops>
cistern_status get_group(const cistern_provider &provider, cistern_feature feature,
                         Group<Ops> &group) {
    const void *table = nullptr;
    CISTERN_TRY(find_table(provider, feature, table));
    if (feature == CISTERN_FEATURE_TRANSFERS && !is_present(provider.streams)) {
        return fail(CISTERN_UNSUPPORTED, "%s has no streams to queue transfers on",
                    provider.name.c_str());
    }
    if (table == nullptr && !provider.upstreams.empty())
        return get_group(*provider.upstreams.front(), feature, group);
    const Ops ops = read_struct(static_cast<const Ops *>(table));
    if (!is_complete(ops)) {
        return fail(CISTERN_UNSUPPORTED, "%s: its ops table for feature %d is incomplete",
                    provider.name.c_str(), static_cast<int>(feature));
    }

    group = {ops, provider.state};
    return CISTERN_OK;
}

}  // namespace

void read_info(cistern_provider &provider) {
    const Spec &spec = provider.recipe.spec;
    cistern_provider_info &info = provider.info;
    if (!provider.upstreams.empty()) info = provider.upstreams.front()->info;
    info.struct_size = sizeof info;
    check(provider.ops.describe(provider.state, &info));
    // A provider that fills in no more than its kind has no devices and the host's usual alignment.
    if (info.device_count <= 0 && spec.device < 0 && info.device == 0) info.device = -1;
    if (info.alignment_bytes == 0) info.alignment_bytes = alignof(std::max_align_t);
    if (info.granularity_bytes == 0) info.granularity_bytes = info.alignment_bytes;
    info.block_alignment_bytes =
        std::max<size_t>(info.block_alignment_bytes, info.kind == CISTERN_MEMORY_HOST ? 16 : 256);
    if (info.device_name == nullptr) info.device_name = "";
    if (info.pci_address == nullptr) info.pci_address = "";
    if (info.driver_path == nullptr) info.driver_path = "";
    if (info.kind < CISTERN_MEMORY_HOST || info.kind > CISTERN_MEMORY_MANAGED ||
        !std::has_single_bit(info.alignment_bytes) ||
        !std::has_single_bit(info.block_alignment_bytes) ||
        !std::has_single_bit(info.granularity_bytes)) {
        throw Error{CISTERN_INVALID_ARGUMENT,
                    "the provider must describe its kind of memory, and its alignment and "
                    "granularity as powers of two"};
    }
    if (!provider.upstreams.empty() && spec.device >= 0 && spec.device != info.device) {
        throw Error{CISTERN_INVALID_ARGUMENT,
                    "the spec names device " + std::to_string(spec.device) +
                        ", but the upstream is " + provider.upstreams.front()->name +
                        "; name the device there alone"};
    }
    // One that is made like it later must not follow the current device of that moment.
    const auto is_it = [&](const Vendor &vendor) { return spec.provider == vendor.provider; };
    if (std::ranges::any_of(assembly::vendors, is_it)) provider.recipe.spec.device = info.device;
    provider.name = spec.provider;
    if (info.device >= 0) provider.name.append(":").append(std::to_string(info.device));
    if (spec.sub_device >= 0) provider.name.append(".").append(std::to_string(spec.sub_device));
    info.name = provider.name.c_str();
}

void read_groups(cistern_provider &provider) {
    visit_groups([&provider]<auto Member>(cistern_feature feature) {
        const cistern_status status = get_group(provider, feature, provider.*Member);
        if (status != CISTERN_UNSUPPORTED) check(status);
    });
    if (is_present(provider.classification))
        provider.scope = provider.classification.scope(provider.classification.state);
    provider.sharing_info.struct_size = sizeof provider.sharing_info;
    if (is_present(provider.sharing))
        provider.sharing.describe(provider.sharing.state, &provider.sharing_info);
}

const cistern_provider &capacity_source(const cistern_provider &provider) {
    const bool leaves_it = provider.ops.available == nullptr && !provider.upstreams.empty();
    return leaves_it ? capacity_source(*provider.upstreams.front()) : provider;
}

// The host can give more than it calls available, by dropping caches or swapping.
size_t room_bytes(const cistern_provider &stack) {
    const cistern_provider &provider = capacity_source(stack);
    size_t bytes = 0;
    const bool is_known = provider.info.kind == CISTERN_MEMORY_DEVICE &&
                          (provider.info.flags & CISTERN_PROVIDER_INTEGRATED) == 0 &&
                          provider.ops.available != nullptr &&
                          provider.ops.available(provider.state, &bytes) == CISTERN_OK;
    return is_known ? bytes : SIZE_MAX;
}

}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_provider_describe(cistern_provider *provider, cistern_provider_info *info) {
    if (provider == nullptr) return fail_null(__func__, "provider");
    if (info == nullptr) return fail_null(__func__, "info");
    return write_struct(info, provider->info, __func__);
}

cistern_status cistern_provider_supports(cistern_provider *provider, cistern_feature feature) {
    if (provider == nullptr) return fail_null(__func__, "provider");
    CISTERN_TRY(check_usable(*provider));
    std::optional<cistern_status> status;
    visit_groups([&]<auto Member>(cistern_feature candidate) {
        if (candidate != feature) return;
        // Asking again gives the reason.
        auto group = provider->*Member;
        status = is_present(group) ? CISTERN_OK : get_group(*provider, feature, group);
    });
    if (status) return *status;
    return fail(CISTERN_UNSUPPORTED, "this version of Cistern knows no feature %d",
                static_cast<int>(feature));
}

cistern_status cistern_provider_available(cistern_provider *provider, size_t *available_bytes) {
    if (provider == nullptr) return fail_null(__func__, "provider");
    if (available_bytes == nullptr) return fail_null(__func__, "available_bytes");
    CISTERN_TRY(check_usable(*provider));
    const cistern_provider &source = capacity_source(*provider);
    if (source.ops.available == nullptr) {
        return fail(CISTERN_UNSUPPORTED, "%s cannot tell how much memory is free",
                    provider->name.c_str());
    }
    return source.ops.available(source.state, available_bytes);
}
