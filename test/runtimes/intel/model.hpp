// The devices that the stand-in can be, of which STAND_IN_DEVICE names one.
#pragma once

#include <array>
#include <string_view>

#include "test/runtimes/common/system.hpp"

namespace cistern::stand_in {

struct Model {
    std::string_view name;
    uint16_t pci_id;
    uint8_t revision;
    unsigned address_bits;
    uint16_t graphics_major;  // 0 where the hardware does not report its version
    uint16_t graphics_minor;
    bool has_render_engine;
    size_t timestamp_bytes;  // of each one that a kernel writes
};

inline const Model &model() {
    static constexpr std::array models{Model{"b580", 0xe20b, 0, 48, 20, 1, true, 8},
                                       Model{"max1100", 0x0bda, 0x2f, 57, 0, 0, false, 4}};
    static const Model &chosen = []() -> const Model & {
        const char *name = std::getenv("STAND_IN_DEVICE");
        for (const Model &candidate : models) {
            if (name != nullptr && candidate.name == name) return candidate;
        }
        die("set STAND_IN_DEVICE to b580 or max1100");
    }();
    return chosen;
}

inline constexpr uint64_t host_bytes = uint64_t{8} << 30;
inline constexpr uint64_t device_page_bytes = uint64_t{64} << 10;
inline constexpr uint32_t clock_hertz = 19'200'000;

// Bits in a mask of memory regions.
inline constexpr uint16_t host_region = 0;
inline constexpr uint16_t device_region = 1;

inline uint64_t clock_ticks() {
    return now_ns() / (1'000'000'000 / clock_hertz);
}

}  // namespace cistern::stand_in
