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
    bool is_host = false;
    bool is_integrated = false;
    bool managed_pages_migrate = false;
    size_t total_bytes = 0;
    size_t free_bytes = 0;
    std::optional<std::string> free_unknown{};  // the reason
    std::string backing{};                      // of a default pool; empty if none can be made
    std::string backing_reason{};
    std::vector<MemorySurvey> memory_kinds{};
};

struct ProviderSurvey : Finding {
    cistern_driver_route driver_route = CISTERN_ROUTE_NONE;
    std::string driver_path{};
    std::vector<DeviceSurvey> devices{};
};

// Each GPU has a context for a moment, one after another: its free memory cannot be read without.
std::vector<ProviderSurvey> survey_providers();

// The provider that the spec "auto" opens.
Finding survey_auto();

}  // namespace cistern::cli
