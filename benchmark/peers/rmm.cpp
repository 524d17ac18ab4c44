// RMM's pool over cudaMalloc. With the configuration "empty" it grows from nothing; with "half" it
// starts with half of the free memory, as in RMM's README.
#include <rmm/cuda_device.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include "benchmark/rows/device.hpp"

namespace cistern::benchmark {
namespace {

// It reports a failure by an exception.
class RmmPool : public OnGpu {
public:
    explicit RmmPool(const std::string &configuration)
        : pool_(rmm::mr::cuda_memory_resource{},
                configuration == "half" ? rmm::percent_of_free_device_memory(50) : 0) {}

    bool allocate(size_t size, void *stream, void **block) {
        *block = pool_.allocate(as_stream(stream), size, rmm::CUDA_ALLOCATION_ALIGNMENT);
        return true;
    }
    bool free(void *block, void *stream, size_t size) {
        pool_.deallocate(as_stream(stream), block, size, rmm::CUDA_ALLOCATION_ALIGNMENT);
        return true;
    }
    static std::string error() { return {}; }

private:
    static cuda::stream_ref as_stream(void *stream) { return {static_cast<cudaStream_t>(stream)}; }

    rmm::mr::pool_memory_resource pool_;
};

void add_rows() {
    if (options().configuration != "empty" && options().configuration != "half") {
        throw replay::BadInput("the configuration must be empty or half");
    }
    add_gpu_rows<RmmPool>();
}

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char **argv) {
    return cistern::benchmark::run_program(argc, argv, cistern::benchmark::add_rows);
}
