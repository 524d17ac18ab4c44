// A HIP runtime, real, simulated or forwarded to CUDA, as an application sees it.
#pragma once

#include "test/drivers/hip/api.hpp"
#include "test/support/gpu.hpp"

namespace cistern::gpu::hip {

// A function that the library lacks is null.
struct Api {
    // The library stays loaded. Every function is null if there is no such library.
    explicit Api(const std::string &path);

#define CISTERN_MEMBER(need, name, parameters) Status(*name) parameters = nullptr;
    CISTERN_HIP_FUNCTIONS(CISTERN_MEMBER)
    CISTERN_HIP_NEWER_FUNCTIONS(CISTERN_MEMBER)
    CISTERN_HIP_APPLICATION_FUNCTIONS(CISTERN_MEMBER)
#undef CISTERN_MEMBER
    int (*hipGetStreamDeviceId)(Stream) = nullptr;

    void *library = nullptr;
    simulated::Control *simulation = nullptr;
};

// The newest that this machine has.
Api real_runtime();

}  // namespace cistern::gpu::hip

namespace cistern::test {

// As hipRuntimeGetVersion gives it, for a backend that is open; 0 for another vendor's.
int hip_version(Backend backend);

std::unique_ptr<Gpu> open_hip_gpu(Backend backend, const simulated::Profile &profile);

}  // namespace cistern::test
