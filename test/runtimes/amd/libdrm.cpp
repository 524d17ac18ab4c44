// The functions of libdrm and libdrm_amdgpu that ROCr calls, replaced whole.
#include <drm/amdgpu_drm.h>

#include <cerrno>

#include "test/runtimes/amd/driver.hpp"

using namespace cistern::stand_in;

struct amdgpu_device {
    int file;
    int number;
};

namespace {

uint64_t handle_of(amdgpu_bo_handle buffer) {
    return reinterpret_cast<uint64_t>(buffer);
}

}  // namespace

CISTERN_REPLACES int drmOpenRender(int minor) {
    return LockedDriver { } -> open_node(minor - first_render_minor); }

CISTERN_REPLACES int drmClose(int file) {
    return LockedDriver { } -> close_node(file); }

CISTERN_REPLACES int drmCommandWriteRead(int /*file*/, unsigned long command, void *arguments,
                                         unsigned long /*size*/) {
    if (command != DRM_AMDGPU_GEM_MMAP) die("amdgpu's command %#lx is not modelled", command);
    auto &mapping = *static_cast<drm_amdgpu_gem_mmap *>(arguments);
    mapping.out.addr_ptr = uint64_t{mapping.in.handle} << Memory::handle_shift;
    return 0;
}

CISTERN_REPLACES int amdgpu_device_initialize(int file, uint32_t *major, uint32_t *minor,
                                              amdgpu_device_handle *device) {
    const LockedDriver driver;
    const std::optional<int> number = driver->device_of_node(file);
    if (!number) return -EBADF;
    *major = 3;
    *minor = 60;
    *device = new amdgpu_device{driver->open_node(*number), *number};
    return 0;
}

CISTERN_REPLACES int amdgpu_device_deinitialize(amdgpu_device_handle device) {
    return drmClose(std::unique_ptr<amdgpu_device> { device } -> file);
}

CISTERN_REPLACES int amdgpu_device_get_fd(amdgpu_device_handle device) {
    return device->file;
}

CISTERN_REPLACES const char *amdgpu_get_marketing_name(amdgpu_device_handle /*device*/) {
    return "Stand-in MI210";
}

CISTERN_REPLACES int amdgpu_query_gpu_info(amdgpu_device_handle /*device*/, amdgpu_gpu_info *info) {
    *info = {};
    info->family_id = AMDGPU_FAMILY_AI;
    info->gpu_counter_freq = std::micro::den / gpu_tick_ns;  // in kHz
    return 0;
}

CISTERN_REPLACES int amdgpu_bo_import(amdgpu_device_handle device, amdgpu_bo_handle_type type,
                                      uint32_t file, amdgpu_bo_import_result *result) {
    if (type != amdgpu_bo_handle_type_dma_buf_fd) die("only a dma-buf can be imported");
    const LockedDriver driver;
    const auto buffer = driver->memory.import(static_cast<int>(file));
    if (buffer == nullptr) return -EINVAL;
    const uint64_t handle = driver->memory.add({buffer->data(), buffer, 0, device->number});
    *result = {reinterpret_cast<amdgpu_bo_handle>(handle), buffer->data().size()};
    return 0;
}

CISTERN_REPLACES int amdgpu_bo_export(amdgpu_bo_handle buffer, amdgpu_bo_handle_type type,
                                      uint32_t *name) {
    const uint64_t handle = handle_of(buffer);
    *name = type == amdgpu_bo_handle_type_dma_buf_fd
                ? static_cast<uint32_t>(LockedDriver {} -> memory.at(handle).buffer->export_file())
                : static_cast<uint32_t>(handle);
    return 0;
}

CISTERN_REPLACES int amdgpu_bo_free(amdgpu_bo_handle buffer) {
    return LockedDriver { } -> memory.remove(handle_of(buffer)) ? 0 : -EINVAL; }

CISTERN_REPLACES int amdgpu_bo_cpu_map(amdgpu_bo_handle buffer, void **address) {
    *address = LockedDriver {
        } -> memory.at(handle_of(buffer)).bytes.data();
    return 0;
}

CISTERN_REPLACES int amdgpu_bo_query_info(amdgpu_bo_handle buffer, amdgpu_bo_info *info) {
    const LockedDriver driver;
    const Allocation &allocation = driver->memory.at(handle_of(buffer));
    *info = {};
    info->alloc_size = allocation.bytes.size();
    info->metadata = allocation.buffer->label().metadata;
    return 0;
}

CISTERN_REPLACES int amdgpu_bo_set_metadata(amdgpu_bo_handle buffer, amdgpu_bo_metadata *metadata) {
    LockedDriver {
        } -> memory.at(handle_of(buffer)).buffer->label().metadata = *metadata;
    return 0;
}

CISTERN_REPLACES int amdgpu_bo_va_op(amdgpu_bo_handle buffer, uint64_t offset, uint64_t size,
                                     uint64_t address, uint64_t /*flags*/, uint32_t operation) {
    const LockedDriver driver;
    const Allocation &allocation = driver->memory.at(handle_of(buffer));
    AddressSpace &space = driver->memory.space(allocation.device);
    if (operation == AMDGPU_VA_OP_UNMAP || operation == AMDGPU_VA_OP_CLEAR) {
        space.unbind(address, size);
    } else if (offset > allocation.bytes.size() || size > allocation.bytes.size() - offset) {
        return -EINVAL;
    } else {
        space.bind(address, allocation.bytes.subspan(offset, size), allocation.buffer);
    }
    return 0;
}
