#include "benchmark/cuda_driver.hpp"

#include <dlfcn.h>

#include <array>

#include "src/replay/errors.hpp"

namespace cistern::benchmark {

CudaDriver::CudaDriver() : library_(dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) throw replay::Failure(dlerror());
    call("cuInit", 0U);
    call("cuDeviceGet", &device_, 0);
    void *context = nullptr;
    call("cuDevicePrimaryCtxRetain", &context, device_);
    call("cuCtxSetCurrent", context);
}

void *CudaDriver::symbol(const char *name) const {
    void *address = dlsym(library_, name);
    if (address == nullptr) throw replay::Failure(std::string{"the CUDA driver has no "} + name);
    return address;
}

std::string CudaDriver::describe_error(const char *name, CudaResult result) const {
    const char *error_name = nullptr;
    if (dlsym(library_, "cuGetErrorName") != nullptr) {
        function<CudaResult, const char **>("cuGetErrorName")(result, &error_name);
    }
    return std::string{name} + " failed with " +
           (error_name == nullptr ? "error " + std::to_string(result) : error_name);
}

void CudaDriver::check(const char *name, CudaResult result) const {
    if (result != 0) throw replay::Failure(describe_error(name, result));
}

std::string CudaDriver::describe_device() const {
    std::array<char, 256> name{};
    call("cuDeviceGetName", name.data(), static_cast<int>(name.size()), device_);
    int version = 0;
    call("cuDriverGetVersion", &version);
    return std::string{name.data()} + ", driver for CUDA " + std::to_string(version / 1000) + "." +
           std::to_string(version % 1000 / 10);
}

size_t CudaDriver::free_bytes() const {
    size_t free = 0;
    size_t total = 0;
    call("cuMemGetInfo_v2", &free, &total);
    return free;
}

void *CudaDriver::create_stream() const {
    constexpr unsigned non_blocking = 1;
    void *stream = nullptr;
    call("cuStreamCreate", &stream, non_blocking);
    return stream;
}

}  // namespace cistern::benchmark
