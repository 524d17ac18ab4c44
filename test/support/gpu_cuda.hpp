// A CUDA driver, real or simulated, as an application sees it.
#pragma once

#include "test/drivers/cuda/api.hpp"
#include "test/support/gpu.hpp"

namespace cistern::gpu::cuda {

// A function that the library lacks is null.
struct Api {
    // The library stays loaded. Every function is null if there is no such library.
    explicit Api(const std::string &library);
    explicit Api(void *library);

    // Asks a real driver, in the current context.
    [[nodiscard]] simulated::Hints hints(const void *ptr) const;

#define CISTERN_MEMBER(need, name, parameters) Status(*name) parameters = nullptr;
    CISTERN_CUDA_FUNCTIONS(CISTERN_MEMBER)
    CISTERN_CUDA_OLDER_FUNCTIONS(CISTERN_MEMBER)
    CISTERN_CUDA_APPLICATION_FUNCTIONS(CISTERN_MEMBER)
    CISTERN_CUDA_KERNEL_FUNCTIONS(CISTERN_MEMBER)
#undef CISTERN_MEMBER

    simulated::Control *simulation = nullptr;
};

// Throws std::runtime_error unless the call succeeded.
void check(Status status, const char *caller = __builtin_FUNCTION(), int line = __builtin_LINE());

inline constexpr const char *real_driver = "libcuda.so.1";

}  // namespace cistern::gpu::cuda

namespace cistern::test {

std::unique_ptr<Gpu> open_cuda_gpu(Backend backend, const simulated::Profile &profile);

}  // namespace cistern::test
