#include "driver.hpp"

#include <dlfcn.h>

#include <array>
#include <stdexcept>
#include <string>

namespace example {
namespace {

// The driver compiles it, so the build needs no toolkit.
constexpr const char *add_ptx = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry add(.param .u64 sum, .param .u64 one, .param .u64 other, .param .u64 count)
{
    .reg .pred %is_past;
    .reg .u32 %thread, %block, %width;
    .reg .u64 %index, %limit, %address;
    .reg .f32 %left, %right;
    mov.u32 %thread, %tid.x;
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    cvt.u64.u32 %index, %thread;
    mad.wide.u32 %index, %block, %width, %index;
    ld.param.u64 %limit, [count];
    setp.ge.u64 %is_past, %index, %limit;
    @%is_past ret;
    shl.b64 %index, %index, 2;
    ld.param.u64 %address, [one];
    add.u64 %address, %address, %index;
    ld.f32 %left, [%address];
    ld.param.u64 %address, [other];
    add.u64 %address, %address, %index;
    ld.f32 %right, [%address];
    add.f32 %left, %left, %right;
    ld.param.u64 %address, [sum];
    add.u64 %address, %address, %index;
    st.f32 [%address], %left;
    ret;
}
)";

}  // namespace

// The arguments have the very types of the function's parameters.
template <typename... Arguments>
void Driver::call(const char *name, Arguments... arguments) const {
    auto *function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    if (function == nullptr) throw std::runtime_error(std::string{"the driver lacks "} + name);
    if (const int error = function(arguments...); error != 0)
        throw std::runtime_error(std::string{name} + " gave error " + std::to_string(error));
}

Driver::Driver(int rank_on_host) : library_{dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)} {
    if (library_ == nullptr) throw std::runtime_error(dlerror());
    int device_count = 0;
    call("cuInit", 0U);
    call("cuDeviceGetCount", &device_count);
    if (device_count == 0) throw std::runtime_error("the driver sees no device");
    call("cuDevicePrimaryCtxRetain", &context_, rank_on_host % device_count);
    call("cuCtxSetCurrent", context_);
    if (dlsym(library_, "cuModuleLoadData") == nullptr) return;
    void *module = nullptr;
    call("cuModuleLoadData", &module, add_ptx);
    call("cuModuleGetFunction", &add_kernel_, module, "add");
}

void Driver::add(float *sum, const float *one, const float *other, size_t count,
                 void *stream) const {
    constexpr unsigned width = 256;
    std::array<void *, 4> parameters{&sum, &one, &other, &count};
    call("cuLaunchKernel", add_kernel_, static_cast<unsigned>((count + width - 1) / width), 1U, 1U,
         width, 1U, 1U, 0U, stream, parameters.data(), static_cast<void **>(nullptr));
}

}  // namespace example
