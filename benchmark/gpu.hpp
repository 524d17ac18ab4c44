// The process's one GPU, started on first use so that listing the rows needs none.
#pragma once

#include <vector>

#include "benchmark/cuda_driver.hpp"

namespace cistern::benchmark {

// Throws Absent if there is no GPU.
const CudaDriver &gpu();

// Makes the GPU's context current on a further thread.
void enter_gpu();

// The first count of the process's non-blocking streams. They are never destroyed, because some
// allocators remember a stream for good.
std::vector<void *> created_streams(size_t count);

// What the adapters of GPU allocators have in common.
struct OnGpu {
    static constexpr bool on_gpu = true;
    static void synchronize(void *stream) { gpu().call("cuStreamSynchronize", stream); }
};

}  // namespace cistern::benchmark
