// The machine that amdkfd would describe in sysfs: one CPU, and gfx90a GPUs that are linked by
// xGMI.
#pragma once

#include <string>

#include "test/runtimes/common/system.hpp"

namespace cistern::stand_in {

inline constexpr uint32_t first_gpu_id = 1001;
inline constexpr int first_render_minor = 128;
inline constexpr uint64_t host_bytes = uint64_t{8} << 30;
inline constexpr uint64_t gpu_tick_ns = 10;

constexpr uint32_t gpu_id_of(int device) {
    return first_gpu_id + static_cast<uint32_t>(device);
}

inline int device_of(uint32_t gpu_id) {
    if (gpu_id - first_gpu_id >= device_count) die("there is no GPU with the id %u", gpu_id);
    return static_cast<int>(gpu_id - first_gpu_id);
}

inline uint64_t gpu_ticks() {
    return now_ns() / gpu_tick_ns;
}

// The same path, or for one in amdkfd's topology the file that stands for it.
std::string redirect(const char *path);

}  // namespace cistern::stand_in
