#include <cstdlib>
#include <stdexcept>

#include "providers/gpu/cuda/api.hpp"
#include "providers/gpu/hip/api.hpp"
#include "providers/gpu/level_zero/api.hpp"
#include "test/providers/routes/route.hpp"

#define NAME(need, name, parameters) #name,

const cistern::test::Vendor &cistern::test::vendor() {
    static const std::vector<Vendor> vendors{
        {"cuda",
         "libsimulated_cuda.so",
         "installed/libcuda.so.1",
         "cuMemCreate",
         {CISTERN_CUDA_FUNCTIONS(NAME)}},
        {"hip",
         "libsimulated_hip6.so",
         "rocm7/libamdhip64.so.7",
         "hipMalloc",
         {CISTERN_HIP_FUNCTIONS(NAME) CISTERN_HIP_NEWER_FUNCTIONS(NAME)}},
        {"level_zero",
         "libsimulated_level_zero.so",
         "installed/libze_loader.so.1",
         "zeMemAllocDevice",
         {CISTERN_LEVEL_ZERO_FUNCTIONS(NAME)}},
    };
    const char *chosen = std::getenv("CISTERN_TEST_VENDOR");
    for (const Vendor &vendor : vendors) {
        if (chosen == nullptr || vendor.provider == chosen) return vendor;
    }
    throw std::invalid_argument("CISTERN_TEST_VENDOR names no vendor");
}
