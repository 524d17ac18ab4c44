// The CUDA calls that tests make as an application would, beyond the provider's.
#pragma once

#include "providers/gpu/cuda/api.hpp"

namespace cistern::gpu::cuda {

using Executable = struct OpaqueExecutable *;
using Module = struct OpaqueModule *;
using Kernel = struct OpaqueKernel *;

enum class RangeAttribute : unsigned {
    read_mostly = 1,
    preferred_location = 2,
    accessed_by = 3,
    last_prefetch = 4
};

inline constexpr unsigned wait_value_at_least = 0;
inline constexpr Device device_invalid = -2;

}  // namespace cistern::gpu::cuda

// clang-format off
#define CISTERN_CUDA_APPLICATION_FUNCTIONS(X)                                                      \
    X(always, cuDevicePrimaryCtxGetState, (Device, unsigned *, int *))                             \
    X(always, cuDevicePrimaryCtxReset_v2, (Device))                                                \
    X(always, cuCtxCreate_v2, (Context *, unsigned, Device))                                       \
    X(always, cuCtxDestroy_v2, (Context))                                                          \
    X(always, cuCtxSetCurrent, (Context))                                                          \
    X(always, cuStreamWaitValue32_v2, (Stream, Address, uint32_t, unsigned))                       \
    X(always, cuStreamBeginCapture_v2, (Stream, CaptureMode))                                      \
    X(always, cuStreamEndCapture, (Stream, Graph *))                                               \
    X(always, cuGraphInstantiateWithFlags, (Executable *, Graph, unsigned long long))              \
    X(always, cuGraphLaunch, (Executable, Stream))                                                 \
    X(always, cuGraphExecDestroy, (Executable))                                                    \
    X(always, cuGraphDestroy, (Graph))

// What programs under cistern run call besides.
#define CISTERN_CUDA_PROGRAM_FUNCTIONS(X)                                                          \
    X(always, cuGetProcAddress, (const char *, void **, int, uint64_t))                            \
    X(always, cuGetProcAddress_v2, (const char *, void **, int, uint64_t, int *))                  \
    X(always, cuMemFreeAsync_ptsz, (Address, Stream))                                              \
    X(always, cuMemAllocPitch_v2, (Address *, size_t *, size_t, size_t, unsigned))                 \
    X(always, cuPointerGetAttribute, (void *, PointerAttribute, Address))                          \
    X(always, cuPointerSetAttribute, (const void *, PointerAttribute, Address))                    \
    X(always, cuCtxDetach, (Context))                                                              \
    X(always, cuMemRetainAllocationHandle, (PageHandle *, void *))

// The simulated GPU lacks these: it runs no kernels, and its Control tells the hints.
#define CISTERN_CUDA_KERNEL_FUNCTIONS(X)                                                           \
    X(nothing, cuMemRangeGetAttribute, (void *, size_t, RangeAttribute, Address, size_t))          \
    X(nothing, cuModuleLoadData, (Module *, const void *))                                         \
    X(nothing, cuModuleUnload, (Module))                                                           \
    X(nothing, cuModuleGetFunction, (Kernel *, Module, const char *))                              \
    X(nothing, cuLaunchKernel, (Kernel, unsigned, unsigned, unsigned, unsigned, unsigned,          \
                                unsigned, unsigned, Stream, void **, void **))
// clang-format on
