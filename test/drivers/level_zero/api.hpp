// The part of Level Zero that only an application or the loader uses.
#pragma once

#include "providers/gpu/level_zero/api.hpp"

namespace cistern::gpu::level_zero {

inline constexpr unsigned device_type_npu = 5;

}  // namespace cistern::gpu::level_zero

#define CISTERN_LEVEL_ZERO_APPLICATION_FUNCTIONS(X) \
    X(nothing, zeEventHostSignal, (Event)) X(nothing, zeEventHostReset, (Event))

// It came with API 1.9.
#define CISTERN_LEVEL_ZERO_NEWER_APPLICATION_FUNCTIONS(X) \
    X(nothing, zeCommandListGetContextHandle, (List, Context *))

#define CISTERN_LEVEL_ZERO_SIMULATED(X)         \
    CISTERN_LEVEL_ZERO_FUNCTIONS(X)             \
    CISTERN_LEVEL_ZERO_NEWER_FUNCTIONS(X)       \
    CISTERN_LEVEL_ZERO_APPLICATION_FUNCTIONS(X) \
    CISTERN_LEVEL_ZERO_NEWER_APPLICATION_FUNCTIONS(X)
