// What the simulated CUDA driver exports, for its own sources and for programs that link it.
#pragma once

#include "test/drivers/cuda/api.hpp"

namespace cistern::gpu::cuda {

#define CISTERN_DECLARE(need, name, parameters) \
    extern "C" [[gnu::visibility("default")]] Status name parameters;
CISTERN_CUDA_FUNCTIONS(CISTERN_DECLARE)
CISTERN_CUDA_OLDER_FUNCTIONS(CISTERN_DECLARE)
CISTERN_CUDA_APPLICATION_FUNCTIONS(CISTERN_DECLARE)
CISTERN_CUDA_PROGRAM_FUNCTIONS(CISTERN_DECLARE)
#undef CISTERN_DECLARE

}  // namespace cistern::gpu::cuda
