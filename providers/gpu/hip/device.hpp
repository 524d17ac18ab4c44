// What all providers on one device share. It lasts as long as the process.
#pragma once

#include "providers/gpu/hip/exported.hpp"
#include "providers/gpu/hip/marks.hpp"

namespace cistern::gpu::hip {

// HIP has no context whose id would change in a reset. But a reset frees a witness, which is an
// allocation on the device, and no later one at its address has its id.
class Device {
public:
    static constexpr size_t witness_bytes = 1;

    // Null if there is no memory for it.
    static Device *find(const cistern_services &services, const Functions &hip,
                        int number) noexcept;

    Device(const Functions &hip, int number, Device *next) noexcept
        : runtime_(hip.hipRuntimeGetVersion.address), number_(number), next_(next) {}

    // The witness's id. Outcome::reset if there is none, until renew has made one.
    Result identify(const Functions &hip, uint64_t &id) const noexcept;
    // It lets go of what a reset has taken. The device is current, and the capture mode relaxed.
    Result renew(const cistern_services &services, const Functions &hip, uint64_t &id) noexcept;

    Marks marks;
    Exported exported;

private:
    void (*const runtime_)();  // tells one from another
    const int number_;
    Device *const next_;
    kit::Lock renewing_;
    std::atomic<void *> witness_{nullptr};
    std::atomic<uint64_t> witness_id_{0};  // 0 while it is not known
};

}  // namespace cistern::gpu::hip
