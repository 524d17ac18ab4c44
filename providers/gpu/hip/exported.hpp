// HIP 7 never gives back an allocation that has been exported, whatever hipFree says. So those are
// not freed, but serve later allocations.
#pragma once

#include <cistern/plugin/kit.hpp>

#include "providers/gpu/hip/functions.hpp"

namespace cistern::gpu::hip {

class Exported {
public:
    // For one that is in use. Adding it again is harmless.
    Result add(const cistern_services &services, void *base, size_t size) noexcept;
    // In place of a free. False if the allocation was never exported.
    bool keep(const void *base) noexcept;
    // The smallest kept one within these sizes, or null.
    void *take(size_t least_bytes, size_t most_bytes) noexcept;
    size_t kept_bytes() noexcept;
    // After a reset of the device.
    void forget(const cistern_services &services) noexcept;

private:
    struct Allocation {
        void *base;
        size_t size;
        bool is_kept;
        Allocation *next;
    };

    Allocation *find(const void *base) const noexcept;

    kit::Lock lock_;
    Allocation *first_ = nullptr;
};

}  // namespace cistern::gpu::hip
