// cistern info: what works on this machine, and why the rest does not.
#include <algorithm>
#include <array>
#include <cstdio>

#include "src/cli/command.hpp"
#include "src/cli/json.hpp"
#include "src/cli/settings.hpp"
#include "src/cli/survey.hpp"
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

void add_details(Json & /*json*/, const Finding & /*finding*/) {}
void add_details(Json &json, const MemorySurvey &memory);
void add_details(Json &json, const DeviceSurvey &device);
void add_details(Json &json, const ProviderSurvey &provider);

template <typename Survey>
Json json_of(const Survey &survey) {
    Json json{{"name", survey.name}, {"available", !survey.missing}};
    if (survey.missing) {
        json["reason"] = *survey.missing;
    } else {
        add_details(json, survey);
    }
    return json;
}

template <typename Survey>
Json json_of(const std::vector<Survey> &surveys) {
    Json json = Json::array();
    for (const Survey &survey : surveys) json.push_back(json_of(survey));
    return json;
}

void add_details(Json &json, const MemorySurvey &memory) {
    json["total_bytes"] = memory.total_bytes;
    json["granularity_bytes"] = memory.granularity_bytes;
    json["features"] = json_of(memory.features);
}

void add_details(Json &json, const DeviceSurvey &device) {
    json["description"] = device.description;
    json["integrated"] = device.is_integrated;
    json["managed_pages_migrate"] = device.managed_pages_migrate;
    json["total_bytes"] = device.total_bytes;
    if (device.free_unknown) {
        json["free_bytes_unknown"] = *device.free_unknown;
    } else {
        json["free_bytes"] = device.free_bytes;
    }
    json["backing"] = device.backing;
    json["backing_reason"] = device.backing_reason;
    json["memory_kinds"] = json_of(device.memory_kinds);
}

void add_details(Json &json, const ProviderSurvey &provider) {
    json["driver_route"] = describe_route(provider.driver_route).name;
    json["driver_path"] = provider.driver_path;
    json["devices"] = json_of(provider.devices);
}

// Prints the name, then the reason if it is missing, else the summary. True if it is there.
bool print_line(int depth, const Finding &finding, const std::string &summary) {
    const std::string text = finding.missing ? "unavailable: " + *finding.missing : summary;
    std::printf("%*s%s: %s\n", 2 * depth, "", finding.name.c_str(), text.c_str());
    return !finding.missing;
}

// Features with the same answer share a line.
void print_features(const std::vector<Finding> &features) {
    std::vector<Finding> lines;
    for (const Finding &feature : features) {
        const auto same = std::find_if(lines.begin(), lines.end(), [&](const Finding &line) {
            return line.missing == feature.missing;
        });
        if (same == lines.end()) {
            lines.push_back(feature);
        } else {
            same->name += ", " + feature.name;
        }
    }
    for (const Finding &line : lines) print_line(3, line, "yes");
}

void print_device(const DeviceSurvey &device) {
    if (!print_line(1, device, device.description)) return;
    if (!device.is_host) {
        print_line(2, {"integrated", {}}, device.is_integrated ? "yes" : "no");
        print_line(2, {"managed pages migrate", {}}, device.managed_pages_migrate ? "yes" : "no");
    }
    std::string free = bytes_text(device.free_bytes);
    if (device.total_bytes != 0) free.append(" of ").append(bytes_text(device.total_bytes));
    print_line(2, {"free", device.free_unknown}, free);
    if (!device.backing.empty())
        print_line(2, {"backing", {}}, device.backing + " (" + device.backing_reason + ")");
    for (const MemorySurvey &memory : device.memory_kinds) {
        const std::string total =
            memory.total_bytes == 0 ? "memory" : bytes_text(memory.total_bytes);
        print_line(2, memory, total + " in units of " + bytes_text(memory.granularity_bytes));
        print_features(memory.features);
    }
}

void run(const Arguments &arguments) {
    if (!arguments.operand.empty()) {
        return print_settings(arguments.operand, arguments.options.contains("json"));
    }
    const std::vector<ProviderSurvey> providers = survey_providers();
    const Finding chosen = survey_auto();
    if (arguments.options.contains("json")) {
        return print_json({{"auto", json_of(chosen)}, {"providers", json_of(providers)}});
    }
    for (const ProviderSurvey &provider : providers) {
        std::string summary = describe_route(provider.driver_route).meaning;
        if (!provider.driver_path.empty()) summary += ": " + provider.driver_path;
        print_line(0, provider, summary);
        for (const DeviceSurvey &device : provider.devices) print_device(device);
    }
    print_line(0, {"auto", chosen.missing}, chosen.name);
}

constexpr std::array options{Option{"json", nullptr, "print JSON instead of a list"}};

}  // namespace

constinit const Command info_command{
    "info",
    "SPEC",
    "List the providers and what their devices can do, or one pool's settings",
    "Whatever is missing is listed with the reason. With SPEC, it opens that pool and lists the\n"
    "settings in effect.",
    options,
    run,
    false};

}  // namespace cistern::cli
