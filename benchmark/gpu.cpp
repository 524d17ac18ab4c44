#include "benchmark/gpu.hpp"

#include <mutex>

#include "benchmark/harness.hpp"

namespace cistern::benchmark {

const CudaDriver &gpu() {
    static const CudaDriver driver = [] {
        try {
            return CudaDriver{};
        } catch (const replay::Failure &failure) {
            throw Absent(std::string{"needs an NVIDIA GPU: "} + failure.what());
        }
    }();
    return driver;
}

void enter_gpu() {
    void *context = nullptr;
    gpu().call("cuDevicePrimaryCtxRetain", &context, gpu().device());
    gpu().call("cuCtxSetCurrent", context);
}

std::vector<void *> created_streams(size_t count) {
    static std::mutex mutex;
    static std::vector<void *> streams;
    const std::scoped_lock lock{mutex};
    while (streams.size() < count) streams.push_back(gpu().create_stream());
    return {streams.begin(), streams.begin() + static_cast<ptrdiff_t>(count)};
}

}  // namespace cistern::benchmark
