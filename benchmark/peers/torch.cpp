// PyTorch's caching allocator, without Python or tensors. It reads its settings from the variable
// PYTORCH_CUDA_ALLOC_CONF. The configuration, "plain" or "expandable", says which to expect.
#include <c10/cuda/CUDACachingAllocator.h>

#include "benchmark/rows/device.hpp"

namespace cistern::benchmark {
namespace {

namespace caching = c10::cuda::CUDACachingAllocator;

// There is one for the process, so an emptied one stands for a fresh one. It reports a failure by
// an exception.
class TorchAllocator : public OnGpu {
public:
    explicit TorchAllocator(const std::string &configuration) {
        caching::init(1);
        const bool expandable =
            c10::CachingAllocator::AcceleratorAllocatorConfig::use_expandable_segments();
        if (configuration != (expandable ? "expandable" : "plain")) {
            throw replay::BadInput("PYTORCH_CUDA_ALLOC_CONF does not match " + configuration);
        }
    }
    TorchAllocator(const TorchAllocator &) = delete;
    TorchAllocator &operator=(const TorchAllocator &) = delete;
    ~TorchAllocator() { caching::emptyCache(); }

    static bool allocate(size_t size, void *stream, void **block) {
        *block = caching::raw_alloc_with_stream(size, static_cast<cudaStream_t>(stream));
        return true;
    }
    // A block goes back to the stream that it was allocated on.
    static bool free(void *block, void * /*stream*/, size_t /*size*/) {
        caching::raw_delete(block);
        return true;
    }
    static std::string error() { return {}; }
};

void add_rows() {
    add_gpu_rows<TorchAllocator>();
}

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char **argv) {
    return cistern::benchmark::run_program(argc, argv, cistern::benchmark::add_rows);
}
