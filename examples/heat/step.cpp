// One step of the heat equation, on Fortran's arrays. Compiled as CUDA, it runs on the GPU that has
// them; else on the CPU.
#include <cistern/cistern.hpp>
#include <cstdio>

namespace {

using Plate = cistern::Array<double, 2, cistern::Layout::column_major>;

struct Step {
    CISTERN_HOST_DEVICE void operator()(int64_t i, int64_t j) const {
        next(i, j) = now(i, j) + rate * (now(i - 1, j) + now(i + 1, j) + now(i, j - 1) +
                                         now(i, j + 1) - 4 * now(i, j));
    }

    Plate::ViewType next;
    cistern::View<const double, 2, cistern::Layout::column_major> now;
    double rate;
};

#ifdef __CUDACC__
__global__ void take(Step step) {
    const int64_t i = 1 + blockIdx.x * blockDim.x + threadIdx.x;
    const int64_t j = 1 + blockIdx.y * blockDim.y + threadIdx.y;
    if (i < step.now.extent(0) - 1 && j < step.now.extent(1) - 1) step(i, j);
}

void launch(const Step &step, void *stream) {
    const dim3 blocks((step.now.extent(0) + 63) / 64, (step.now.extent(1) + 3) / 4);
    take<<<blocks, dim3(64, 4), 0, static_cast<cudaStream_t>(stream)>>>(step);
    if (const cudaError_t error = cudaGetLastError())
        throw std::runtime_error{cudaGetErrorString(error)};
}
#else
void launch(const Step & /*step*/, void * /*stream*/) {
    throw std::runtime_error{"this build has no GPU kernel; give the spec os"};
}
#endif

}  // namespace

extern "C" int heat_step(cistern_array *next_handle, cistern_array *now_handle, double rate,
                         void *stream) try {
    const Plate next{next_handle};
    const Plate now{now_handle};
    const Step step{next.view(), now.view(), rate};
    if (now.pool().info().kind != CISTERN_MEMORY_HOST) {
        launch(step, stream);
    } else {
        for (int64_t j = 1; j < now.extent(1) - 1; ++j) {
            for (int64_t i = 1; i < now.extent(0) - 1; ++i) step(i, j);
        }
    }
    next.modify(cistern::Side::device);
    return 0;
} catch (const std::exception &error) {
    (void)std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
