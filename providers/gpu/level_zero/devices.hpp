// The GPUs of all drivers, numbered in the loader's order.
#pragma once

#include "providers/gpu/level_zero/functions.hpp"

namespace cistern::gpu::level_zero {

inline constexpr size_t most_drivers = 16;

using Drivers = Listing<DriverHandle, most_drivers>;
using SubDevices = Listing<Device, 64>;

struct Gpu {
    DriverHandle driver = nullptr;
    Device device = nullptr;
};

// A device as a spec names it. -1 is none.
struct Numbers {
    int device = -1;
    int sub_device = -1;
};

class Gpus {
public:
    Result list(const Functions &ze) noexcept;
    // handle may be a sub-device's. The numbers stay as they are if it is no GPU's.
    Result find(const Functions &ze, Device handle, Numbers &numbers) const noexcept;

    [[nodiscard]] int count() const noexcept { return static_cast<int>(count_); }
    [[nodiscard]] std::span<const Gpu> all() const noexcept { return {gpus_.data(), count_}; }
    const Gpu &operator[](int number) const noexcept { return gpus_[static_cast<size_t>(number)]; }

private:
    static constexpr size_t most_gpus = 128;

    std::array<Gpu, most_gpus> gpus_{};
    size_t count_ = 0;
};

}  // namespace cistern::gpu::level_zero
