#include "providers/gpu/hip/device.hpp"

#include <mutex>

namespace cistern::gpu::hip {
namespace {

constinit kit::Lock adding_device;
constinit std::atomic<Device *> devices{nullptr};

}  // namespace

Device *Device::find(const cistern_services &services, const Functions &hip, int number) noexcept {
    const auto search = [&] {
        Device *next = devices;
        while (next != nullptr &&
               (next->runtime_ != hip.hipRuntimeGetVersion.address || next->number_ != number))
            next = next->next_;
        return next;
    };
    if (Device *known = search()) return known;
    const std::lock_guard lock{adding_device};
    if (Device *known = search()) return known;
    auto *added = kit::create<Device>(services, hip, number, devices.load());
    if (added != nullptr) devices = added;
    return added;
}

Result Device::identify(const Functions &hip, uint64_t &id) const noexcept {
    const uint64_t expected = witness_id_;
    if (expected == 0) return {Outcome::reset};
    CISTERN_GPU_TRY(hip.identify(witness_, id));
    return {id == expected ? Outcome::ok : Outcome::reset};
}

Result Device::renew(const cistern_services &services, const Functions &hip,
                     uint64_t &id) noexcept {
    const std::lock_guard lock{renewing_};
    if (const Result known = identify(hip, id); known.outcome != Outcome::reset) return known;
    marks.forget();
    exported.forget(services);
    witness_id_ = 0;
    void *address = nullptr;
    CISTERN_GPU_TRY(hip.call(hip.hipMalloc, &address, witness_bytes));
    CISTERN_GPU_TRY(hip.identify(address, id));
    witness_ = address;
    witness_id_ = id;
    return id != 0 ? Result{} : because(Outcome::failed, "HIP gives its memory no id");
}

}  // namespace cistern::gpu::hip
