// The buffers that amdkfd and amdgpu would keep for a process, and where each GPU has them mapped.
#pragma once

#include <amdgpu.h>

#include <array>

#include "test/runtimes/amd/topology.hpp"
#include "test/runtimes/common/address_space.hpp"

namespace cistern::stand_in {

constexpr uint64_t whole_pages(uint64_t bytes) {
    return (bytes + page_bytes - 1) / page_bytes * page_bytes;
}

// What every process sees of a buffer. It is in the page behind the data.
struct Label {
    int device;
    uint32_t flags;  // KFD_IOC_ALLOC_MEM_FLAGS_
    pid_t creator;
    amdgpu_bo_metadata metadata;
};

class LabelledBuffer : public Buffer {
public:
    using Buffer::Buffer;

    [[nodiscard]] std::span<char> data() const {
        return bytes().first(bytes().size() - page_bytes);
    }
    [[nodiscard]] Label &label() const {
        return *reinterpret_cast<Label *>(bytes().last(page_bytes).data());
    }
    [[nodiscard]] int export_file() const { return fcntl(file(), F_DUPFD_CLOEXEC, 0); }
};

// What a handle names. The two drivers share one series of handles here.
struct Allocation {
    std::span<char> bytes;
    std::shared_ptr<LabelledBuffer> buffer;  // null for the program's own memory
    uint64_t address = 0;                    // on the GPUs, for a handle of amdkfd's
    int device = 0;                          // for a handle of amdgpu's
};

class Memory {
public:
    // An offset in a device file is a handle, and below it an offset in that buffer.
    static constexpr unsigned handle_shift = 36;

    // Null if there is no room.
    std::shared_ptr<LabelledBuffer> create(int device, uint32_t flags, uint64_t size);
    // Null if the file is no buffer's. The caller keeps the descriptor.
    std::shared_ptr<LabelledBuffer> import(int file);
    // A buffer counts while any handle or mapping holds it in the process that created it.
    uint64_t available_bytes(int device);

    uint64_t add(Allocation allocation);
    Allocation *find(uint64_t handle);
    Allocation &at(uint64_t handle);
    bool remove(uint64_t handle);

    AddressSpace &space(int device) { return spaces_.at(static_cast<size_t>(device)); }

private:
    std::map<ino_t, std::weak_ptr<LabelledBuffer>> buffers_;
    std::map<uint64_t, Allocation> allocations_;
    uint64_t last_handle_ = 0;
    std::array<AddressSpace, device_count> spaces_;
};

}  // namespace cistern::stand_in
