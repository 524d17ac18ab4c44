// cistern info: what works on this machine, and why the rest does not.
#include <algorithm>
#include <array>
#include <cstdio>
#include <set>
#include <utility>

#include "src/cli/command.hpp"
#include "src/cli/handles.hpp"
#include "src/cli/json.hpp"
#include "src/cli/memory_kinds.hpp"
#include "src/cli/settings.hpp"
#include "src/cli/wording.hpp"

namespace cistern::cli {
namespace {

struct Route {
    const char *name;
    const char *meaning;
};

Route describe_route(cistern_driver_route route) {
    switch (route) {
        case CISTERN_ROUTE_NONE:
            return {"none", "needs no driver"};
        case CISTERN_ROUTE_INJECTED:
            return {"injected", "driver given as a table"};
        case CISTERN_ROUTE_GLOBAL:
            return {"global", "driver found among the global symbols"};
        case CISTERN_ROUTE_LOADED:
            return {"loaded", "driver already loaded"};
        case CISTERN_ROUTE_OPENED:
            return {"opened", "driver opened by Cistern"};
        default:
            return {"unknown", "driver found by an unknown route"};
    }
}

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

struct Finding {
    std::string name;
    std::optional<std::string> missing{};  // the reason
};

Json json_of(const Finding &finding) {
    Json json{{"name", finding.name}, {"available", !finding.missing}};
    if (finding.missing) json["reason"] = *finding.missing;
    return json;
}

// What this machine offers, found by creating each provider in turn. Each step adds its lines to
// the list, and returns the same facts as JSON.
class Survey {
public:
    // Each GPU has a context for a moment, one after another: its free memory cannot be read
    // without.
    Json of_providers() {
        using Names = std::set<std::string>;
        Names names{std::begin(shipped_plugins), std::end(shipped_plugins)};
        const auto note = [](const char *name, void *found) {
            static_cast<Names *>(found)->insert(name);
        };
        check(cistern_provider_list(note, &names));
        Json json = Json::array();
        for (const std::string &name : names) json.push_back(of_provider(name));
        return json;
    }

    // The provider that the spec "auto" opens.
    Json of_auto() {
        cistern_pool *opened = nullptr;
        if (const auto missing = reason(cistern_pool_open("auto", &opened)))
            return add(0, {"auto", missing});
        const Pool pool{opened};
        const std::string name = describe(cistern_pool_provider(opened)).name;
        add(0, {"auto"}, name);
        return json_of({name});
    }

    [[nodiscard]] const std::string &list() const { return list_; }

private:
    // The line has the name, then the reason if it is missing, else the summary.
    Json add(size_t depth, const Finding &finding, const std::string &summary = {}) {
        const std::string text = finding.missing ? "unavailable: " + *finding.missing : summary;
        list_.append(2 * depth, ' ').append(finding.name + ": " + text + "\n");
        return json_of(finding);
    }

    Json of_provider(const std::string &name) {
        const Attempt first{name};
        if (first.missing) return add(0, {name, first.missing});
        const cistern_provider_info info = describe(first.provider.get());
        const Route route = describe_route(info.driver_route);
        const std::string path = info.driver_path;
        Json json = add(0, {name}, route.meaning + (path.empty() ? "" : ": " + path));
        json["driver_route"] = route.name;
        json["driver_path"] = path;
        if (info.device_count <= 0) json["devices"].push_back(of_device(name));
        for (int32_t device = 0; device < info.device_count; ++device) {
            json["devices"].push_back(of_device(name + ":" + std::to_string(device)));
        }
        return json;
    }

    Json of_device(const std::string &spec) {
        const Attempt plain{spec};
        if (plain.missing) return add(1, {spec, plain.missing});
        const cistern_provider_info info = describe(plain.provider.get());
        Json json = add(1, {spec}, info.device_name);
        json["description"] = info.device_name;
        add_flags(json, info);
        add_room(json, plain.provider.get(), info.total_bytes);
        add_backing(json, plain.provider.get());
        Json &kinds = json["memory_kinds"] = Json::array();
        for (const cistern_memory_kind kind : memory_kinds) {
            if (kind == info.kind) {
                kinds.push_back(of_memory(kind_name(kind), plain));
                continue;
            }
            // A kind that the provider's specs cannot even name is not missing.
            const Attempt other{spec + ",memory=" + kind_name(kind)};
            if (other.status != CISTERN_INVALID_ARGUMENT)
                kinds.push_back(of_memory(kind_name(kind), other));
        }
        return json;
    }

    void add_flags(Json &device, const cistern_provider_info &info) {
        const bool is_integrated = (info.flags & CISTERN_PROVIDER_INTEGRATED) != 0;
        const bool migrates = (info.flags & CISTERN_PROVIDER_MANAGED_MIGRATES) != 0;
        device["integrated"] = is_integrated;
        device["managed_pages_migrate"] = migrates;
        if (info.kind == CISTERN_MEMORY_HOST) return;
        add(2, {"integrated"}, is_integrated ? "yes" : "no");
        add(2, {"managed pages migrate"}, migrates ? "yes" : "no");
    }

    void add_room(Json &device, cistern_provider *provider, size_t total_bytes) {
        size_t free_bytes = 0;
        const auto unknown = reason(cistern_provider_available(provider, &free_bytes));
        device["total_bytes"] = total_bytes;
        if (unknown) {
            device["free_bytes_unknown"] = *unknown;
        } else {
            device["free_bytes"] = free_bytes;
        }
        const std::string of_total = total_bytes == 0 ? "" : " of " + bytes_text(total_bytes);
        add(2, {"free", unknown}, bytes_text(free_bytes) + of_total);
    }

    // Of a default pool; empty if none can be made.
    void add_backing(Json &device, cistern_provider *provider) {
        std::string backing;
        std::string why;
        if (cistern_pool *created = nullptr;
            cistern_pool_create(provider, nullptr, &created) == CISTERN_OK) {
            const Pool pool{created};
            backing = setting_of(created, "backing");
            why = setting_of(created, "backing_reason");
        }
        device["backing"] = backing;
        device["backing_reason"] = why;
        if (!backing.empty()) add(2, {"backing"}, backing + " (" + why + ")");
    }

    Json of_memory(const char *name, const Attempt &attempt) {
        if (attempt.missing) return add(2, {name, attempt.missing});
        const cistern_provider_info info = describe(attempt.provider.get());
        const std::string total = info.total_bytes == 0 ? "memory" : bytes_text(info.total_bytes);
        Json json = add(2, {name}, total + " in units of " + bytes_text(info.granularity_bytes));
        json["total_bytes"] = info.total_bytes;
        json["granularity_bytes"] = info.granularity_bytes;
        json["features"] = of_features(attempt.provider.get());
        return json;
    }

    // Features with the same answer share a line.
    Json of_features(cistern_provider *provider) {
        Json json = Json::array();
        std::vector<Finding> lines;
        for (const auto &[value, name] : features) {
            const Finding feature{name, reason(cistern_provider_supports(provider, value))};
            json.push_back(json_of(feature));
            const auto same = std::ranges::find(lines, feature.missing, &Finding::missing);
            if (same == lines.end()) {
                lines.push_back(feature);
            } else {
                same->name += ", " + feature.name;
            }
        }
        for (const Finding &line : lines) add(3, line, "yes");
        return json;
    }

    std::string list_;
};

std::string line_of(const Json &device) {
    std::string line = device.value("name", "") + ": " + device.value("description", "");
    if (line.ends_with(": ")) line += "no description";
    if (device.contains("free_bytes")) line += "; " + bytes_text(device.at("free_bytes")) + " free";
    if (device.at("total_bytes") != 0)
        line +=
            (device.contains("free_bytes") ? " of " : "; ") + bytes_text(device.at("total_bytes"));
    const char *lead = "; ";
    for (const Json &kind : device.at("memory_kinds")) {
        if (kind.at("available") == true)
            line.append(std::exchange(lead, ", ")).append(kind.value("name", ""));
    }
    return line + " memory";
}

void print_briefly(const Json &providers, const Json &chosen) {
    std::string absent;
    const auto is_here = [&](const Json &thing) {
        const std::string name = thing.value("name", "");
        // These two are anywhere that a spec gives them their memory.
        if (thing.at("available") == false && name != "file" && name != "fixed")
            absent.append(absent.empty() ? "" : ", ").append(name);
        return thing.at("available") == true;
    };
    for (const Json &provider : providers) {
        if (!is_here(provider)) continue;
        for (const Json &device : provider.at("devices")) {
            if (is_here(device)) std::puts(line_of(device).c_str());
        }
    }
    if (is_here(chosen)) std::printf("auto: %s\n", chosen.value("name", "").c_str());
    if (!absent.empty()) std::printf("not here: %s; --verbose says why\n", absent.c_str());
}

void run(const Arguments &arguments) {
    const bool as_json = arguments.options.contains("json");
    if (!arguments.operand.empty()) return print_settings(arguments.operand, as_json);
    Survey survey;
    const Json providers = survey.of_providers();
    const Json chosen = survey.of_auto();
    if (as_json) return print_json({{"auto", chosen}, {"providers", providers}});
    if (arguments.options.contains("verbose"))
        return static_cast<void>(std::fputs(survey.list().c_str(), stdout));
    print_briefly(providers, chosen);
}

constexpr std::array options{
    Option{"verbose", nullptr, "list each feature, and the reason for all that is absent"},
    Option{"json", nullptr, "print JSON instead of a list"}};

}  // namespace

constinit const Command info_command{
    "info",
    "SPEC",
    "List the devices that are here, or one pool's settings",
    "With SPEC, it opens that pool and lists the settings in effect.",
    options,
    run,
    false};

}  // namespace cistern::cli
