#include <algorithm>

#include "src/run/hooks/level_zero.hpp"

namespace cistern::run::level_zero {
namespace {

template <typename Handle, typename Get, typename... Owner>
std::vector<Handle> listed_by(Get get, Owner... owner) {
    uint32_t count = 0;
    if (get == nullptr || get(owner..., &count, nullptr) != Status::success) return {};
    std::vector<Handle> handles(count);
    if (count != 0 && get(owner..., &count, handles.data()) != Status::success) return {};
    return handles;
}

}  // namespace

void Queues::add(List queue, Context context, Synchronize synchronize) {
    const std::lock_guard lock{mutex_};
    queues_[queue] = {context, synchronize};
}

void Queues::remove(List queue) {
    const std::lock_guard lock{mutex_};
    queues_.erase(queue);
}

void Queues::remove_all_of(Context context) {
    const std::lock_guard lock{mutex_};
    std::erase_if(queues_, [context](const auto &each) { return each.second.first == context; });
}

bool Queues::are_idle(Context context) {
    const std::lock_guard lock{mutex_};
    return std::ranges::all_of(queues_, [context](const auto &each) {
        const auto [owner, synchronize] = each.second;
        return owner != context ||
               (synchronize != nullptr && synchronize(each.first, 0) == Status::success);
    });
}

Devices::Devices() {
    constexpr uint32_t least_version = 1U << 16 | 14U;
    const Driver &ze = the<Driver>();
    if (ze.zeDeviceSynchronize == nullptr || ze.zeInit(0) != Status::success) return;
    std::vector<Device> found;
    for (DriverHandle driver : listed_by<DriverHandle>(ze.zeDriverGet)) {
        uint32_t version = 0;
        (void)ze.zeDriverGetApiVersion(driver, &version);
        for (Device device : listed_by<Device>(ze.zeDeviceGet, driver)) {
            DeviceProperties properties;
            (void)ze.zeDeviceGetProperties(device, &properties);
            if (properties.device_type != device_type_gpu) continue;
            if (version < least_version) return;
            found.push_back(device);
            std::ranges::copy(listed_by<Device>(ze.zeDeviceGetSubDevices, device),
                              std::back_inserter(found));
        }
    }
    devices_ = std::move(found);
}

// A device that has failed has no work left, and tells the program at its next call.
void Devices::wait() const {
    for (Device device : devices_) (void)the<Driver>().zeDeviceSynchronize(device);
}

}  // namespace cistern::run::level_zero
