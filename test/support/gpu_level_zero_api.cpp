#include <dlfcn.h>
#include <unistd.h>

#include <stdexcept>

#include "test/support/gpu_level_zero.hpp"

namespace cistern::gpu::level_zero {

Api::Api(const std::string &library) {
    void *opened = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (opened == nullptr) return;
#define CISTERN_BIND(need, name, parameters) \
    name = reinterpret_cast<decltype(name)>(dlsym(opened, #name));
    CISTERN_LEVEL_ZERO_SIMULATED(CISTERN_BIND)
#undef CISTERN_BIND
    if (void *control = dlsym(opened, simulated::control_symbol))
        simulation = reinterpret_cast<simulated::ControlFunction *>(control)();
}

std::vector<Device> Api::gpus(DriverHandle &driver) const {
    constexpr uint32_t most = 64;
    std::vector<DriverHandle> drivers(most);
    uint32_t count = most;
    drivers.resize(zeDriverGet(&count, drivers.data()) == Status::success ? count : 0);
    for (DriverHandle candidate : drivers) {
        std::vector<Device> devices(count = most);
        check(zeDeviceGet(driver = candidate, &count, devices.data()));
        devices.resize(count);
        std::erase_if(devices, [&](Device device) {
            DeviceProperties properties;
            check(zeDeviceGetProperties(device, &properties));
            return properties.device_type != device_type_gpu;
        });
        if (!devices.empty()) return devices;
    }
    return {};
}

void check(Status status, const char *caller, int line) {
    if (status == Status::success) return;
    throw std::runtime_error("Level Zero error " + std::to_string(static_cast<unsigned>(status)) +
                             " in " + caller + ", line " + std::to_string(line));
}

bool has_real_driver() {
    static const bool has = (access("/dev/dri", F_OK) == 0 || access("/dev/dxg", F_OK) == 0) &&
                            dlopen("libze_intel_gpu.so.1", RTLD_LAZY | RTLD_LOCAL) != nullptr;
    return has;
}

}  // namespace cistern::gpu::level_zero
