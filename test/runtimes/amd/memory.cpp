#include "test/runtimes/amd/memory.hpp"

#include <linux/kfd_ioctl.h>
#include <sys/stat.h>

namespace cistern::stand_in {
namespace {

bool is_on_device(uint32_t flags) {
    return (flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) != 0;
}

}  // namespace

std::shared_ptr<LabelledBuffer> Memory::create(int device, uint32_t flags, uint64_t size) {
    if (size > (is_on_device(flags) ? available_bytes(device) : host_bytes)) return nullptr;
    const int file = Buffer::create_file(size + page_bytes);
    if (file < 0) die("cannot create the file of a buffer");
    std::shared_ptr<LabelledBuffer> buffer = import(file);
    close(file);
    buffer->label() = {device, flags, getpid(), {}};
    return buffer;
}

std::shared_ptr<LabelledBuffer> Memory::import(int file) {
    struct stat status {};
    if (fstat(file, &status) != 0 || status.st_size <= off_t{page_bytes}) return nullptr;
    std::weak_ptr<LabelledBuffer> &known = buffers_[status.st_ino];
    std::shared_ptr<LabelledBuffer> buffer = known.lock();
    if (buffer == nullptr) {
        known = buffer = std::make_shared<LabelledBuffer>(fcntl(file, F_DUPFD_CLOEXEC, 0),
                                                          static_cast<uint64_t>(status.st_size));
    }
    return buffer;
}

uint64_t Memory::available_bytes(int device) {
    std::erase_if(buffers_, [](const auto &entry) { return entry.second.expired(); });
    const pid_t self = getpid();
    uint64_t bytes = device_bytes();
    for (const auto &entry : buffers_) {
        const std::shared_ptr<LabelledBuffer> buffer = entry.second.lock();
        const Label &label = buffer->label();
        if (label.device == device && is_on_device(label.flags) && label.creator == self)
            bytes -= buffer->data().size();
    }
    return bytes;
}

uint64_t Memory::add(Allocation allocation) {
    allocations_[++last_handle_] = std::move(allocation);
    return last_handle_;
}

Allocation *Memory::find(uint64_t handle) {
    const auto found = allocations_.find(handle);
    return found == allocations_.end() ? nullptr : &found->second;
}

Allocation &Memory::at(uint64_t handle) {
    Allocation *allocation = find(handle);
    if (allocation == nullptr) die("there is no buffer with the handle %" PRIu64, handle);
    return *allocation;
}

bool Memory::remove(uint64_t handle) {
    const Allocation *allocation = find(handle);
    if (allocation == nullptr) return false;
    if (allocation->address != 0) {
        for (AddressSpace &space : spaces_)
            space.unbind(allocation->address, allocation->bytes.size());
    }
    allocations_.erase(handle);
    return true;
}

}  // namespace cistern::stand_in
