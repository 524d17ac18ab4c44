// The little of the CUDA driver that the benchmark calls itself. It needs no SDK to build.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace cistern::benchmark {

using CudaResult = int;

// Device 0, with its primary context current on this thread for the rest of the process.
class CudaDriver {
public:
    // Throws a Failure that says why, if there is no GPU.
    CudaDriver();

    // Every function is looked up under its exact exported name.
    template <typename... Parameters>
    auto function(const char *name) const {
        return reinterpret_cast<CudaResult (*)(Parameters...)>(symbol(name));
    }

    // The arguments must have the very types of the function's parameters.
    template <typename... Parameters>
    void call(const char *name, Parameters... arguments) const {
        check(name, function<Parameters...>(name)(arguments...));
    }

    [[nodiscard]] std::string describe_error(const char *name, CudaResult result) const;
    [[nodiscard]] std::string describe_device() const;
    [[nodiscard]] size_t free_bytes() const;
    [[nodiscard]] void *create_stream() const;
    [[nodiscard]] int device() const { return device_; }

private:
    [[nodiscard]] void *symbol(const char *name) const;
    void check(const char *name, CudaResult result) const;

    void *library_;
    int device_ = 0;
};

}  // namespace cistern::benchmark
