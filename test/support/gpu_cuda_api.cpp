#include <dlfcn.h>

#include <stdexcept>

#include "test/support/gpu_cuda.hpp"

namespace cistern::gpu::cuda {

Api::Api(const std::string &library) : Api(dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL)) {}

Api::Api(void *library) {
    if (library == nullptr) return;
#define CISTERN_BIND(need, name, parameters) \
    name = reinterpret_cast<decltype(name)>(dlsym(library, #name));
    CISTERN_CUDA_FUNCTIONS(CISTERN_BIND)
    CISTERN_CUDA_APPLICATION_FUNCTIONS(CISTERN_BIND)
    CISTERN_CUDA_KERNEL_FUNCTIONS(CISTERN_BIND)
#undef CISTERN_BIND
    if (void *control = dlsym(library, simulated::control_symbol)) {
        simulation = reinterpret_cast<simulated::ControlFunction *>(control)();
    }
}

void check(Status status, const char *caller, int line) {
    if (status == Status::success) return;
    throw std::runtime_error("CUDA error " + std::to_string(static_cast<unsigned>(status)) +
                             " in " + caller + ", line " + std::to_string(line));
}

}  // namespace cistern::gpu::cuda
