// The spec keys of every GPU provider.
#pragma once

#include <cistern/plugin/plugin.h>

#include <array>
#include <tuple>

namespace cistern::gpu {

inline constexpr const char *memory_key = "memory";
inline constexpr const char *driver_key = "driver";
inline constexpr const char *load_driver_key = "load_driver";

inline constexpr std::array<cistern_option, 3> options{{
    {sizeof(cistern_option), memory_key, CISTERN_OPTION_CHOICE, "device|pinned|managed", nullptr},
    {sizeof(cistern_option), driver_key, CISTERN_OPTION_TEXT, nullptr, nullptr},
    {sizeof(cistern_option), load_driver_key, CISTERN_OPTION_BOOLEAN, nullptr, "on"},
}};

// All the keys of a vendor that has some of its own.
template <typename... Own>
constexpr auto with_common_options(const Own &...own) noexcept {
    return std::apply(
        [&](const auto &...common) {
            return std::array{common..., own...};
        },
        options);
}

// In the order of the memory key's choices.
inline constexpr std::array memory_kinds{CISTERN_MEMORY_DEVICE, CISTERN_MEMORY_PINNED,
                                         CISTERN_MEMORY_MANAGED};

}  // namespace cistern::gpu
