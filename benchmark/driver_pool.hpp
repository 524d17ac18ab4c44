// cuMemAllocAsync and cuMemFreeAsync as the Player's allocator.
#pragma once

#include "benchmark/cuda_driver.hpp"

namespace cistern::benchmark {

class DriverPool {
public:
    // By default the pool gives its memory back at every synchronisation. NVIDIA advises lifting
    // that threshold where a process has the GPU to itself.
    explicit DriverPool(const CudaDriver &driver)
        : driver_(driver),
          allocate_(driver.function<void **, size_t, void *>("cuMemAllocAsync")),
          free_(driver.function<void *, void *>("cuMemFreeAsync")),
          trim_(driver.function<void *, size_t>("cuMemPoolTrimTo")) {
        constexpr int release_threshold = 4;
        uint64_t threshold_bytes = UINT64_MAX;
        driver.call("cuDeviceGetDefaultMemPool", &pool_, driver.device());
        driver.call("cuMemPoolSetAttribute", pool_, release_threshold,
                    static_cast<void *>(&threshold_bytes));
    }
    DriverPool(const DriverPool &) = delete;
    DriverPool &operator=(const DriverPool &) = delete;
    ~DriverPool() { trim_(pool_, 0); }

    bool allocate(size_t size, void *stream, void **block) {
        if (size == 0) return true;
        result_ = allocate_(block, size, stream);
        return result_ == 0;
    }

    bool free(void *block, void *stream) {
        if (block == nullptr) return true;
        result_ = free_(block, stream);
        return result_ == 0;
    }

    void synchronize(void *stream) { driver_.call("cuStreamSynchronize", stream); }

    std::string error() { return driver_.describe_error("the driver's pool", result_); }

private:
    const CudaDriver &driver_;
    CudaResult (*allocate_)(void **, size_t, void *);
    CudaResult (*free_)(void *, void *);
    CudaResult (*trim_)(void *, size_t);
    void *pool_ = nullptr;
    CudaResult result_ = 0;
};

}  // namespace cistern::benchmark
