// Level Zero, real or simulated, as an application sees it.
#pragma once

#include "test/drivers/level_zero/api.hpp"
#include "test/support/gpu.hpp"

namespace cistern::gpu::level_zero {

inline constexpr const char *real_loader = "libze_loader.so.1";

// A function that the library lacks is null.
struct Api {
    // The library stays loaded. Every function is null if there is no such library.
    explicit Api(const std::string &library);

    // Of the first driver that has any.
    [[nodiscard]] std::vector<Device> gpus(DriverHandle &driver) const;

#define CISTERN_MEMBER(need, name, parameters) Status(*name) parameters = nullptr;
    CISTERN_LEVEL_ZERO_SIMULATED(CISTERN_MEMBER)
#undef CISTERN_MEMBER

    simulated::Control *simulation = nullptr;
};

// Throws std::runtime_error unless the call succeeded.
void check(Status status, const char *caller = __builtin_FUNCTION(), int line = __builtin_LINE());

// The loader chooses its drivers once in a process. Where a real one may work, it is left to that.
bool has_real_driver();

}  // namespace cistern::gpu::level_zero

namespace cistern::test {

std::unique_ptr<Gpu> open_level_zero_gpu(Backend backend, const simulated::Profile &profile);

}  // namespace cistern::test
