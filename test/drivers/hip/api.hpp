// The HIP calls that tests make as an application would, beyond the provider's.
#pragma once

#include "providers/gpu/hip/api.hpp"

namespace cistern::gpu::hip {

using Executable = struct OpaqueExecutable *;

enum class RangeAttribute : unsigned {
    read_mostly = 1,
    preferred_location = 2,
    accessed_by = 3,
    last_prefetch = 4,
};

inline constexpr int device_invalid = -2;

}  // namespace cistern::gpu::hip

// clang-format off
#define CISTERN_HIP_APPLICATION_FUNCTIONS(X)                                                       \
    X(always, hipStreamWaitValue32, (Stream, void *, uint32_t, unsigned, uint32_t))                \
    X(always, hipMemRangeGetAttribute, (void *, size_t, RangeAttribute, const void *, size_t))     \
    X(always, hipDeviceReset, ())                                                                  \
    X(always, hipStreamBeginCapture, (Stream, CaptureMode))                                        \
    X(always, hipStreamEndCapture, (Stream, Graph *))                                              \
    X(always, hipGraphInstantiateWithFlags, (Executable *, Graph, unsigned long long))             \
    X(always, hipGraphLaunch, (Executable, Stream))                                                \
    X(always, hipGraphExecDestroy, (Executable))                                                   \
    X(always, hipGraphDestroy, (Graph))
// clang-format on
