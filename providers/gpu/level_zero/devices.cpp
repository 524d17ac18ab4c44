#include "providers/gpu/level_zero/devices.hpp"

namespace cistern::gpu::level_zero {

Result Gpus::list(const Functions &ze) noexcept {
    Drivers drivers;
    CISTERN_GPU_TRY(drivers.fill(ze.zeDriverGet));
    for (DriverHandle driver : drivers) {
        Listing<Device, most_gpus> devices;
        CISTERN_GPU_TRY(devices.fill(ze.zeDeviceGet, driver));
        for (Device device : devices) {
            DeviceProperties properties;
            CISTERN_GPU_TRY(ze.zeDeviceGetProperties(device, &properties));
            if (properties.device_type == device_type_gpu && count_ < most_gpus)
                gpus_[count_++] = {driver, device};
        }
    }
    return {};
}

Result Gpus::find(const Functions &ze, Device handle, Numbers &numbers) const noexcept {
    for (int number = 0; number < count(); ++number) {
        if ((*this)[number].device != handle) continue;
        numbers = {number, -1};
        return {};
    }
    for (int number = 0; number < count(); ++number) {
        SubDevices parts;
        CISTERN_GPU_TRY(if_supported(parts.fill(ze.zeDeviceGetSubDevices, (*this)[number].device)));
        const Device *found = std::find(parts.begin(), parts.end(), handle);
        if (found == parts.end()) continue;
        numbers = {number, static_cast<int>(found - parts.begin())};
        break;
    }
    return {};
}

}  // namespace cistern::gpu::level_zero
