// The driver's own copy and fill kernels, whose work is done on the CPU. No other kernel runs.
#pragma once

#include "test/runtimes/intel/gpu_memory.hpp"

namespace cistern::stand_in {

struct Launch {
    uint64_t code;  // its GPU address
    uint64_t items = 0;
    std::string payload{};  // holds the arguments
};

void run_kernel(const GpuMemory &memory, const Launch &launch);

}  // namespace cistern::stand_in
