// One GPU's render node: the ioctls of the Xe kernel driver, and the objects that they name.
#pragma once

#include <drm/xe_drm.h>

#include "test/runtimes/intel/engine.hpp"

namespace cistern::stand_in {

class Device {
public:
    // 0, or an errno.
    int control(uint32_t request, void *argument);
    // The buffer that an mmap at this offset of the node stands for, or null.
    std::shared_ptr<Buffer> buffer_at(uint64_t offset);

private:
    int create_buffer(drm_xe_gem_create &request);
    int export_buffer(drm_prime_handle &request);
    int import_buffer(drm_prime_handle &request);
    int bind(const drm_xe_vm_bind &request);
    int bind_one(GpuMemory &memory, const drm_xe_vm_bind_op &operation);
    int execute(const drm_xe_exec &request);

    template <typename Object>
    using Handles = std::map<uint32_t, std::shared_ptr<Object>>;

    template <typename Object>
    uint32_t add(Handles<Object> &handles, std::shared_ptr<Object> object) {
        handles[++last_handle_] = std::move(object);
        return last_handle_;
    }

    std::mutex mutex_;
    uint32_t last_handle_ = 0;
    Handles<Buffer> buffers_;
    Handles<GpuMemory> memories_;
    Handles<Engine> engines_;
    std::atomic<uint64_t> used_bytes_{0};  // of the device's memory, by this process
};

}  // namespace cistern::stand_in
