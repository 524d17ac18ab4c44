#include "src/core/provider.hpp"

#include <bit>
#include <cstddef>

#include "src/core/abi.hpp"
#include "src/core/locks.hpp"
#include "src/core/registry.hpp"
#include "src/core/runtime.hpp"
#include "src/core/services.hpp"

namespace cistern::core {
namespace {

constinit cistern_provider *providers = nullptr;

template <typename Group>
cistern_status get_group(const cistern_provider &provider, cistern_feature feature, Group &group) {
    if (provider.ops.get_group == nullptr) {
        return fail(CISTERN_UNSUPPORTED, "%s offers plain allocation only", provider.name.c_str());
    }
    const void *ops = nullptr;
    const cistern_status status = provider.ops.get_group(provider.state, feature, &ops);
    if (status != CISTERN_OK) return status;
    const Group read = read_struct(static_cast<const Group *>(ops));
    if (!is_complete(read)) {
        return fail(CISTERN_UNSUPPORTED, "%s: its ops table for feature %d is incomplete",
                    provider.name.c_str(), static_cast<int>(feature));
    }
    group = read;
    return CISTERN_OK;
}

template <typename Group>
cistern_status supports(const cistern_provider &provider, cistern_feature feature, Group group) {
    return is_present(group) ? CISTERN_OK : get_group(provider, feature, group);
}

void describe(cistern_provider &provider, const Spec &spec) {
    cistern_provider_info &info = provider.info;
    info.struct_size = sizeof info;
    check(provider.ops.describe(provider.state, &info));
    // A provider that fills in no more than its kind has no devices and the host's usual alignment.
    if (info.device_count <= 0 && spec.device < 0 && info.device == 0) info.device = -1;
    if (info.alignment_bytes == 0) info.alignment_bytes = alignof(std::max_align_t);
    if (info.granularity_bytes == 0) info.granularity_bytes = info.alignment_bytes;
    if (info.device_name == nullptr) info.device_name = "";
    if (info.driver_path == nullptr) info.driver_path = "";
    if (info.kind < CISTERN_MEMORY_HOST || info.kind > CISTERN_MEMORY_MANAGED ||
        !std::has_single_bit(info.alignment_bytes) ||
        !std::has_single_bit(info.granularity_bytes)) {
        throw Error{CISTERN_INVALID_ARGUMENT,
                    "the provider must describe its kind of memory, and its alignment and "
                    "granularity as powers of two"};
    }
    provider.name = spec.provider;
    if (info.device >= 0) provider.name.append(":").append(std::to_string(info.device));
    if (spec.sub_device >= 0) provider.name.append(".").append(std::to_string(spec.sub_device));
    info.name = provider.name.c_str();
}

void read_groups(cistern_provider &provider) {
    const auto read = [&provider](cistern_feature feature, auto &group) {
        const cistern_status status = get_group(provider, feature, group);
        if (status != CISTERN_UNSUPPORTED) check(status);
    };
    read(CISTERN_FEATURE_VIRTUAL_MEMORY, provider.virtual_memory);
    read(CISTERN_FEATURE_STREAMS, provider.streams);
    if (is_present(provider.streams)) read(CISTERN_FEATURE_TRANSFERS, provider.transfers);
    read(CISTERN_FEATURE_CLASSIFICATION, provider.classification);
}

cistern_provider_setup read_setup(const cistern_provider_setup *given) {
    if (given != nullptr && given->struct_size < sizeof(size_t)) {
        throw Error{CISTERN_INVALID_ARGUMENT, "set the setup's struct_size to its size"};
    }
    cistern_provider_setup setup = read_struct(given);
    setup.struct_size = sizeof setup;
    if (setup.symbols == nullptr && setup.symbol_count != 0) {
        throw Error{CISTERN_INVALID_ARGUMENT, "the setup has a symbol_count but no symbols"};
    }
    return setup;
}

// Two providers with different setups are different, whatever their specs say.
std::string identity_of(const cistern_provider_setup &setup) {
    std::array<char, 96> text{};
    if (setup.context != nullptr || setup.device != nullptr || setup.upstream != nullptr) {
        (void)std::snprintf(text.data(), text.size(), " (setup %p %p %p)", setup.context,
                            setup.device, static_cast<void *>(setup.upstream));
    }
    return text.data();
}

}  // namespace

Keys provider_keys(const std::string &name) {
    const cistern_provider_ops ops = find_provider_ops(name);
    return read_keys(ops.options, ops.option_count);
}

ProviderReference create_provider(const Spec &spec, const cistern_provider_setup *given_setup) {
    const cistern_provider_setup setup = read_setup(given_setup);
    const cistern_options options = resolve_options(spec.settings, provider_keys(spec.provider), 0);
    auto provider = std::make_unique<cistern_provider>();
    provider->ops = find_provider_ops(spec.provider);
    if (setup.upstream != nullptr) provider->upstream = retain(*setup.upstream).release();

    const cistern_provider_args args{sizeof args, &services(), &options,
                                     &setup,      spec.device, spec.sub_device};
    check(provider->ops.create(&args, &provider->state));
    provider->created = true;
    describe(*provider, spec);
    read_groups(*provider);
    provider->canonical_spec = provider->name + identity_of(setup) + canonical_text(options);

    const std::lock_guard lock{locks::tables};
    provider->next = std::exchange(providers, provider.get());
    return ProviderReference{provider.release()};
}

ProviderReference retain(cistern_provider &provider) {
    const std::lock_guard lock{locks::tables};
    ++provider.references;
    return ProviderReference{&provider};
}

std::vector<ProviderReference> classifying_providers() {
    std::vector<ProviderReference> found;
    const std::lock_guard lock{locks::tables};
    for (cistern_provider *provider = providers; provider != nullptr; provider = provider->next) {
        if (provider->inherited || !is_present(provider->classification)) continue;
        found.emplace_back(provider);
        ++provider->references;
    }
    return found;
}

cistern_status check_usable(const cistern_provider &provider) {
    if (!provider.inherited) return CISTERN_OK;
    return fail(CISTERN_UNSUPPORTED,
                "%s: this process is a forked child, and the memory belongs to its parent; fork "
                "before opening the pool, or start the child with exec",
                provider.name.c_str());
}

void mark_inherited_providers() {
    for (cistern_provider *provider = providers; provider != nullptr; provider = provider->next) {
        provider->inherited = provider->info.kind != CISTERN_MEMORY_HOST ||
                              (provider->info.flags & CISTERN_PROVIDER_SHARED_MAPPING) != 0;
    }
}

}  // namespace cistern::core

using namespace cistern::core;

cistern_provider::~cistern_provider() {
    if (created && !inherited) {
        if (transfer_stream != nullptr) streams.destroy_stream(state, transfer_stream);
        ops.destroy(state);
    }
    cistern_provider_release(upstream);
}

cistern_status cistern_provider_create(const char *spec, const cistern_provider_setup *setup,
                                       cistern_provider **provider) {
    if (provider == nullptr) return fail_null(__func__, "provider");
    *provider = nullptr;
    if (spec == nullptr) return fail_null(__func__, "spec");
    start_runtime();
    return guarded_with_spec(spec, [&] {
        const Spec parsed = parse_spec(spec);
        if (parsed.provider == "auto") {
            throw Error{CISTERN_INVALID_ARGUMENT,
                        "auto names a pool; name a provider, or use cistern_pool_open"};
        }
        refuse_unknown_keys(parsed.settings, provider_keys(parsed.provider));
        *provider = create_provider(parsed, setup).release();
    });
}

void cistern_provider_release(cistern_provider *provider) {
    if (provider == nullptr) return;
    {
        const std::lock_guard lock{locks::tables};
        if (--provider->references != 0) return;
        cistern_provider **link = &providers;
        while (*link != provider) link = &(*link)->next;
        *link = provider->next;
    }
    delete provider;
}

cistern_status cistern_provider_describe(cistern_provider *provider, cistern_provider_info *info) {
    if (provider == nullptr) return fail_null(__func__, "provider");
    if (info == nullptr) return fail_null(__func__, "info");
    return write_struct(info, provider->info, __func__);
}

cistern_status cistern_provider_supports(cistern_provider *provider, cistern_feature feature) {
    if (provider == nullptr) return fail_null(__func__, "provider");
    if (const cistern_status status = check_usable(*provider); status != CISTERN_OK) return status;
    switch (feature) {
        case CISTERN_FEATURE_VIRTUAL_MEMORY:
            return supports(*provider, feature, provider->virtual_memory);
        case CISTERN_FEATURE_STREAMS:
            return supports(*provider, feature, provider->streams);
        case CISTERN_FEATURE_TRANSFERS: {
            const cistern_status status = supports(*provider, feature, provider->transfers);
            if (status != CISTERN_OK) return status;
            return supports(*provider, CISTERN_FEATURE_STREAMS, provider->streams);
        }
        case CISTERN_FEATURE_CLASSIFICATION:
            return supports(*provider, feature, provider->classification);
        default:
            return fail(CISTERN_UNSUPPORTED, "this version of Cistern knows no feature %d",
                        static_cast<int>(feature));
    }
}

cistern_status cistern_provider_available(cistern_provider *provider, size_t *available_bytes) {
    if (provider == nullptr) return fail_null(__func__, "provider");
    if (available_bytes == nullptr) return fail_null(__func__, "available_bytes");
    if (const cistern_status status = check_usable(*provider); status != CISTERN_OK) return status;
    if (provider->ops.available == nullptr) {
        return fail(CISTERN_UNSUPPORTED, "%s cannot tell how much memory is free",
                    provider->name.c_str());
    }
    return provider->ops.available(provider->state, available_bytes);
}
