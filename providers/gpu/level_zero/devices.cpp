#include "providers/gpu/level_zero/devices.hpp"

namespace cistern::gpu::level_zero {

Result Gpus::list(const Functions &ze) noexcept {
    Drivers drivers;
    if (const Result result = drivers.fill(ze.zeDriverGet); !result) return result;
    for (DriverHandle driver : drivers) {
        Listing<Device, most_gpus> devices;
        if (const Result result = devices.fill(ze.zeDeviceGet, driver); !result) return result;
        for (Device device : devices) {
            DeviceProperties properties;
            if (const Result result = ze.zeDeviceGetProperties(device, &properties); !result)
                return result;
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
        const Result result = parts.fill(ze.zeDeviceGetSubDevices, (*this)[number].device);
        if (!if_supported(result)) return result;
        const Device *found = std::find(parts.begin(), parts.end(), handle);
        if (found == parts.end()) continue;
        numbers = {number, static_cast<int>(found - parts.begin())};
        break;
    }
    return {};
}

}  // namespace cistern::gpu::level_zero
