#include "src/cli/survey.hpp"

#include <set>

#include "src/cli/handles.hpp"
#include "src/cli/memory_kinds.hpp"
#include "src/cli/settings.hpp"

namespace cistern::cli {
namespace {

struct NamedFeature {
    cistern_feature value;
    const char *name;
};

constexpr cistern_memory_kind memory_kinds[] = {CISTERN_MEMORY_HOST, CISTERN_MEMORY_DEVICE,
                                                CISTERN_MEMORY_PINNED, CISTERN_MEMORY_MANAGED};

constexpr NamedFeature features[] = {{CISTERN_FEATURE_VIRTUAL_MEMORY, "virtual_memory"},
                                     {CISTERN_FEATURE_STREAMS, "streams"},
                                     {CISTERN_FEATURE_TRANSFERS, "transfers"},
                                     {CISTERN_FEATURE_CLASSIFICATION, "classification"},
                                     {CISTERN_FEATURE_HINTS, "hints"},
                                     {CISTERN_FEATURE_REGISTRATION, "registration"},
                                     {CISTERN_FEATURE_PEERS, "peers"},
                                     {CISTERN_FEATURE_CAPTURES, "captures"},
                                     {CISTERN_FEATURE_SHARING, "sharing"},
                                     {CISTERN_FEATURE_PAGE_SHARING, "page_sharing"},
                                     {CISTERN_FEATURE_DMA_BUF, "dma_buf"}};

// Cistern's own plugins are listed even when their files are absent, so that the user learns why.
constexpr const char *shipped_plugins[] = {"cuda", "hip", "level_zero", "numa"};

std::optional<std::string> reason(cistern_status status) {
    if (status == CISTERN_OK) return std::nullopt;
    return cistern_last_error();
}

struct Attempt {
    explicit Attempt(const std::string &spec) {
        cistern_provider *created = nullptr;
        status = cistern_provider_create(spec.c_str(), nullptr, &created);
        missing = reason(status);
        provider.reset(created);
    }

    cistern_status status;
    std::optional<std::string> missing;
    Provider provider;
};

MemorySurvey survey_memory(const char *name, const Attempt &attempt) {
    MemorySurvey memory{{name, attempt.missing}};
    if (attempt.missing) return memory;
    const cistern_provider_info info = describe(attempt.provider.get());
    memory.total_bytes = info.total_bytes;
    memory.granularity_bytes = info.granularity_bytes;
    for (const auto &feature : features) {
        memory.features.push_back({feature.name, reason(cistern_provider_supports(
                                                     attempt.provider.get(), feature.value))});
    }
    return memory;
}

DeviceSurvey survey_device(const std::string &spec) {
    const Attempt plain{spec};
    DeviceSurvey device{{spec, plain.missing}};
    if (plain.missing) return device;
    const cistern_provider_info info = describe(plain.provider.get());
    device.description = info.device_name;
    device.is_host = info.kind == CISTERN_MEMORY_HOST;
    device.is_integrated = (info.flags & CISTERN_PROVIDER_INTEGRATED) != 0;
    device.managed_pages_migrate = (info.flags & CISTERN_PROVIDER_MANAGED_MIGRATES) != 0;
    device.total_bytes = info.total_bytes;
    device.free_unknown =
        reason(cistern_provider_available(plain.provider.get(), &device.free_bytes));
    if (cistern_pool *created = nullptr;
        cistern_pool_create(plain.provider.get(), nullptr, &created) == CISTERN_OK) {
        const Pool pool{created};
        device.backing = setting_of(created, "backing");
        device.backing_reason = setting_of(created, "backing_reason");
    }
    for (const cistern_memory_kind kind : memory_kinds) {
        if (kind == info.kind) {
            device.memory_kinds.push_back(survey_memory(kind_name(kind), plain));
            continue;
        }
        // A kind that the provider's specs cannot even name is not missing.
        const Attempt other{spec + ",memory=" + kind_name(kind)};
        if (other.status != CISTERN_INVALID_ARGUMENT) {
            device.memory_kinds.push_back(survey_memory(kind_name(kind), other));
        }
    }
    return device;
}

ProviderSurvey survey_provider(const std::string &name) {
    const Attempt first{name};
    ProviderSurvey provider{{name, first.missing}};
    if (first.missing) return provider;
    const cistern_provider_info info = describe(first.provider.get());
    provider.driver_route = info.driver_route;
    provider.driver_path = info.driver_path;
    if (info.device_count <= 0) {
        provider.devices.push_back(survey_device(name));
        return provider;
    }
    for (int32_t device = 0; device < info.device_count; ++device) {
        provider.devices.push_back(survey_device(name + ":" + std::to_string(device)));
    }
    return provider;
}

}  // namespace

std::vector<ProviderSurvey> survey_providers() {
    using Names = std::set<std::string>;
    Names names{std::begin(shipped_plugins), std::end(shipped_plugins)};
    check(cistern_provider_list(
        [](const char *name, void *found) { static_cast<Names *>(found)->insert(name); }, &names));
    std::vector<ProviderSurvey> providers;
    providers.reserve(names.size());
    for (const std::string &name : names) providers.push_back(survey_provider(name));
    return providers;
}

Finding survey_auto() {
    cistern_pool *opened = nullptr;
    if (auto missing = reason(cistern_pool_open("auto", &opened))) return {"auto", missing};
    const Pool pool{opened};
    return {describe(cistern_pool_provider(opened)).name, std::nullopt};
}

}  // namespace cistern::cli
