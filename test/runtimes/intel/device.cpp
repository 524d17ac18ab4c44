#include "test/runtimes/intel/device.hpp"

#include <sys/stat.h>

#include "test/runtimes/intel/queries.hpp"

namespace cistern::stand_in {
namespace {

// A buffer's offset in the node is its handle, shifted by this.
constexpr unsigned offset_shift = 36;

class DeviceBuffer final : public Buffer {
public:
    DeviceBuffer(int file, uint64_t size, std::atomic<uint64_t> &used_bytes)
        : Buffer{file, size}, used_bytes_{used_bytes} {
        used_bytes_ += size;
    }
    ~DeviceBuffer() override { used_bytes_ -= bytes().size(); }

private:
    std::atomic<uint64_t> &used_bytes_;
};

// Lets an ioctl's argument become the structure that its handler takes.
struct Argument {
    void *address;

    template <typename Request>
    [[nodiscard]] Request &as() const {
        return *static_cast<Request *>(address);
    }
};

template <typename Item>
std::span<const Item> array_at(uint64_t address, size_t count) {
    return {reinterpret_cast<const Item *>(address), count};
}

template <typename Handles>
auto find(const Handles &handles, uint32_t handle) {
    const auto found = handles.find(handle);
    if (found == handles.end()) die("the driver used the stale handle %u", handle);
    return found->second;
}

std::span<const drm_xe_sync> user_fences(uint64_t address, size_t count) {
    const auto fences = array_at<drm_xe_sync>(address, count);
    for (const drm_xe_sync &fence : fences) {
        if (fence.type != DRM_XE_SYNC_TYPE_USER_FENCE) die("only user fences are modelled");
    }
    return fences;
}

std::atomic_ref<uint64_t> host_word(uint64_t address) {
    return std::atomic_ref{*reinterpret_cast<uint64_t *>(address)};
}

int wait_for(const drm_xe_wait_user_fence &fence) {
    const auto has_passed = [&] {
        const uint64_t word = host_word(fence.addr) & fence.mask;
        const uint64_t value = fence.value & fence.mask;
        if (fence.op == DRM_XE_UFENCE_WAIT_OP_EQ) return word == value;
        if (fence.op == DRM_XE_UFENCE_WAIT_OP_GTE) return word >= value;
        die("a fence's comparison %u is not modelled", fence.op);
    };
    if (fence.flags != 0) die("a fence's absolute timeout is not modelled");
    constexpr useconds_t pause_us = 30;
    for (const uint64_t start_ns = now_ns(); !has_passed(); usleep(pause_us)) {
        if (fence.timeout >= 0 && now_ns() - start_ns >= static_cast<uint64_t>(fence.timeout))
            return ETIME;
    }
    return 0;
}

int tell_name(drm_version &version) {
    constexpr std::string_view name = "xe";
    if (version.name != nullptr) name.copy(version.name, version.name_len);
    version.name_len = name.size();
    return 0;
}

struct stat status_of(int file) {
    struct stat status {};
    fstat(file, &status);
    return status;
}

}  // namespace

int Device::control(uint32_t request, void *argument) {
    const Argument given{argument};
    if (request == DRM_IOCTL_XE_WAIT_USER_FENCE)
        return wait_for(given.as<drm_xe_wait_user_fence>());
    const std::scoped_lock lock{mutex_};
    switch (request) {
        case DRM_IOCTL_VERSION:
            return tell_name(given.as<drm_version>());
        case DRM_IOCTL_XE_DEVICE_QUERY:
            return answer(given.as<drm_xe_device_query>(), used_bytes_);
        case DRM_IOCTL_XE_GEM_CREATE:
            return create_buffer(given.as<drm_xe_gem_create>());
        case DRM_IOCTL_GEM_CLOSE:
            return buffers_.erase(given.as<drm_gem_close>().handle) != 0 ? 0 : EINVAL;
        case DRM_IOCTL_XE_GEM_MMAP_OFFSET: {
            auto &mapping = given.as<drm_xe_gem_mmap_offset>();
            mapping.offset = uint64_t{mapping.handle} << offset_shift;
            return buffers_.contains(mapping.handle) ? 0 : EINVAL;
        }
        case DRM_IOCTL_PRIME_HANDLE_TO_FD:
            return export_buffer(given.as<drm_prime_handle>());
        case DRM_IOCTL_PRIME_FD_TO_HANDLE:
            return import_buffer(given.as<drm_prime_handle>());
        case DRM_IOCTL_XE_VM_CREATE:
            given.as<drm_xe_vm_create>().vm_id = add(memories_, std::make_shared<GpuMemory>());
            return 0;
        case DRM_IOCTL_XE_VM_DESTROY:
            return memories_.erase(given.as<drm_xe_vm_destroy>().vm_id) != 0 ? 0 : ENOENT;
        case DRM_IOCTL_XE_VM_BIND:
            return bind(given.as<drm_xe_vm_bind>());
        case DRM_IOCTL_XE_EXEC_QUEUE_CREATE: {
            auto &queue = given.as<drm_xe_exec_queue_create>();
            queue.exec_queue_id =
                add(engines_, std::make_shared<Engine>(find(memories_, queue.vm_id)));
            return 0;
        }
        case DRM_IOCTL_XE_EXEC_QUEUE_DESTROY:
            return engines_.erase(given.as<drm_xe_exec_queue_destroy>().exec_queue_id) != 0
                       ? 0
                       : ENOENT;
        case DRM_IOCTL_XE_EXEC_QUEUE_GET_PROPERTY:
            // The only one is whether it is banned.
            given.as<drm_xe_exec_queue_get_property>().value = 0;
            return 0;
        case DRM_IOCTL_XE_EXEC:
            return execute(given.as<drm_xe_exec>());
        default:
            die("ioctl %#x is not modelled", request);
    }
}

std::shared_ptr<Buffer> Device::buffer_at(uint64_t offset) {
    const std::scoped_lock lock{mutex_};
    const auto found = buffers_.find(static_cast<uint32_t>(offset >> offset_shift));
    const bool is_its_start = offset % (uint64_t{1} << offset_shift) == 0;
    return found != buffers_.end() && is_its_start ? found->second : nullptr;
}

// Nothing is evicted, so a buffer that may be in either memory goes to the host's once the
// device's is full.
int Device::create_buffer(drm_xe_gem_create &request) {
    if (request.size == 0 || request.size % page_bytes != 0) return EINVAL;
    const auto may_be_in = [&](uint16_t region) { return (request.placement >> region & 1) != 0; };
    const bool is_on_device =
        may_be_in(device_region) && request.size <= device_bytes() - used_bytes_;
    if (!is_on_device && (!may_be_in(host_region) || request.size > host_bytes)) return ENOMEM;
    const int file = Buffer::create_file(request.size);
    if (file < 0) return ENOMEM;
    request.handle =
        add(buffers_, is_on_device ? std::make_shared<DeviceBuffer>(file, request.size, used_bytes_)
                                   : std::make_shared<Buffer>(file, request.size));
    return 0;
}

int Device::export_buffer(drm_prime_handle &request) {
    if (!buffers_.contains(request.handle)) return ENOENT;
    request.fd = fcntl(buffers_[request.handle]->file(), F_DUPFD_CLOEXEC, 0);
    return request.fd < 0 ? errno : 0;
}

// As in the kernel, a buffer has one handle however often it is imported.
int Device::import_buffer(drm_prime_handle &request) {
    if (fcntl(request.fd, F_GET_SEALS) < 0) return errno;
    const struct stat status = status_of(request.fd);
    if (status.st_size == 0) return EINVAL;
    for (const auto &[handle, buffer] : buffers_) {
        if (status_of(buffer->file()).st_ino != status.st_ino) continue;
        request.handle = handle;
        return 0;
    }
    const int file = fcntl(request.fd, F_DUPFD_CLOEXEC, 0);
    if (file < 0) return errno;
    request.handle = add(buffers_, std::make_shared<Buffer>(file, status.st_size));
    return 0;
}

int Device::bind(const drm_xe_vm_bind &request) {
    const auto operations = request.num_binds > 1 ? array_at<drm_xe_vm_bind_op>(
                                                        request.vector_of_binds, request.num_binds)
                                                  : std::span{&request.bind, request.num_binds};
    for (const drm_xe_vm_bind_op &operation : operations) {
        if (const int error = bind_one(*find(memories_, request.vm_id), operation)) return error;
    }
    for (const drm_xe_sync &fence : user_fences(request.syncs, request.num_syncs))
        host_word(fence.addr) = fence.timeline_value;
    return 0;
}

int Device::bind_one(GpuMemory &memory, const drm_xe_vm_bind_op &operation) {
    if ((operation.addr | operation.range) % page_bytes != 0) return EINVAL;
    switch (operation.op) {
        case DRM_XE_VM_BIND_OP_MAP: {
            const std::shared_ptr<Buffer> buffer = find(buffers_, operation.obj);
            const std::span<char> bytes = buffer->bytes();
            if (operation.obj_offset + operation.range > bytes.size()) return EINVAL;
            memory.bind(operation.addr, bytes.subspan(operation.obj_offset, operation.range),
                        buffer);
            return 0;
        }
        case DRM_XE_VM_BIND_OP_MAP_USERPTR:
            memory.bind(operation.addr,
                        {reinterpret_cast<char *>(operation.userptr), operation.range});
            return 0;
        case DRM_XE_VM_BIND_OP_UNMAP:
            memory.unbind(operation.addr, operation.range);
            return 0;
        // Every engine reaches every buffer where it is.
        case DRM_XE_VM_BIND_OP_PREFETCH:
            return 0;
        default:
            die("bind operation %u is not modelled", operation.op);
    }
}

int Device::execute(const drm_xe_exec &request) {
    const auto fences = user_fences(request.syncs, request.num_syncs);
    if (request.num_batch_buffer != 1 || fences.size() > 1)
        die("only one batch with one fence is modelled");
    const drm_xe_sync fence = fences.empty() ? drm_xe_sync{} : fences.front();
    find(engines_, request.exec_queue_id)
        ->submit({request.address, fence.addr, fence.timeline_value});
    return 0;
}

}  // namespace cistern::stand_in
