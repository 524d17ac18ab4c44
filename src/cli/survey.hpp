// What this machine offers, found by creating each provider in turn.
#pragma once

#include <cistern/provider.h>

#include <optional>
#include <string>
#include <vector>

namespace cistern::cli {

struct Finding {
    std::string name;
    std::optional<std::string> missing;  // the reason
};

struct MemorySurvey : Finding {
    size_t total_bytes = 0;
    size_t granularity_bytes = 0;
    std::vector<Finding> features{};
};

struct DeviceSurvey : Finding {
    std::string description{};
    std::vector<MemorySurvey> memory_kinds{};
};

struct ProviderSurvey : Finding {
    cistern_driver_route driver_route = CISTERN_ROUTE_NONE;
    std::string driver_path{};
    std::vector<DeviceSurvey> devices{};
};

// It creates no GPU context.
std::vector<ProviderSurvey> survey_providers();

// The provider that the spec "auto" opens.
Finding survey_auto();

}  // namespace cistern::cli
