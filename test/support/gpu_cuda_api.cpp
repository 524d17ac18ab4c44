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
    CISTERN_CUDA_OLDER_FUNCTIONS(CISTERN_BIND)
    CISTERN_CUDA_APPLICATION_FUNCTIONS(CISTERN_BIND)
    CISTERN_CUDA_KERNEL_FUNCTIONS(CISTERN_BIND)
#undef CISTERN_BIND
    if (void *control = dlsym(library, simulated::control_symbol)) {
        simulation = reinterpret_cast<simulated::ControlFunction *>(control)();
    }
}

simulated::Hints Api::hints(const void *ptr) const {
    const auto ask = [&](RangeAttribute attribute, size_t count) {
        std::vector<int> values(count);
        check(cuMemRangeGetAttribute(values.data(), count * sizeof(int), attribute, to_address(ptr),
                                     1));
        std::erase(values, device_invalid);
        return values;
    };
    constexpr size_t most_places = 32;
    simulated::Hints hints{.read_mostly = ask(RangeAttribute::read_mostly, 1).at(0) != 0};
    for (const int place : ask(RangeAttribute::preferred_location, 1))
        hints.preferred_location = place;
    for (const int place : ask(RangeAttribute::accessed_by, most_places))
        hints.accessed_by.insert(place);
    for (const int place : ask(RangeAttribute::last_prefetch, 1)) hints.last_prefetch = place;
    return hints;
}

void check(Status status, const char *caller, int line) {
    if (status == Status::success) return;
    throw std::runtime_error("CUDA error " + std::to_string(static_cast<unsigned>(status)) +
                             " in " + caller + ", line " + std::to_string(line));
}

}  // namespace cistern::gpu::cuda
