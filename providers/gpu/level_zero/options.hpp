// The spec keys of the Level Zero provider.
#pragma once

#include "providers/gpu/level_zero/api.hpp"
#include "providers/gpu/options.hpp"

namespace cistern::gpu::level_zero {

inline constexpr const char *ordinal_key = "memory_ordinal";
inline constexpr const char *resident_key = "resident";
inline constexpr const char *free_policy_key = "free_policy";

inline constexpr auto all_options = with_common_options(
    cistern_option{sizeof(cistern_option), ordinal_key, CISTERN_OPTION_INTEGER, nullptr, "0"},
    cistern_option{sizeof(cistern_option), resident_key, CISTERN_OPTION_BOOLEAN, nullptr, nullptr},
    cistern_option{sizeof(cistern_option), free_policy_key, CISTERN_OPTION_CHOICE,
                   "immediate|blocking|deferred", "immediate"});

// In the order of the key's choices.
inline constexpr std::array free_policies{0U, free_blocking, free_deferred};

}  // namespace cistern::gpu::level_zero
