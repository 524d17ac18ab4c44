// Memory that one process writes and others read. Functions that return an int give 0 or an errno.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "src/platform/descriptor.hpp"
#include "src/platform/memory.hpp"
#include "src/support/immovable.hpp"

namespace cistern::platform {

// Zeroed, and only what is touched costs memory. Whoever gets the file cannot change it.
int create_shared_memory(const char *name, size_t size, Descriptor &file, void *&base);

// EBADMSG if the file is shorter, or could be made so.
int view_shared_memory(const Descriptor &file, size_t size, void *&base);

// Owns a mapping of either kind, or nothing.
template <typename Contents>
class SharedMemory : support::Immovable {
public:
    ~SharedMemory() { reset(); }

    int create(const char *name, Descriptor &file) {
        return create_shared_memory(name, sizeof(Contents), file, base_);
    }
    int view(const Descriptor &file) { return view_shared_memory(file, sizeof(Contents), base_); }
    void reset() {
        if (base_ != nullptr) unmap_pages(std::exchange(base_, nullptr), sizeof(Contents));
    }
    void swap(SharedMemory &other) noexcept { std::swap(base_, other.base_); }

    Contents &operator*() const { return *static_cast<Contents *>(base_); }
    Contents *operator->() const { return static_cast<Contents *>(base_); }
    explicit operator bool() const { return base_ != nullptr; }

private:
    void *base_ = nullptr;
};

// Whether a forked child gets these mapped pages, as it does at first.
int set_inheritable(void *base, size_t size, bool is_inheritable);

// In shared memory, it tells other processes, with no system call, that a thread has let go or
// died. It is a robust mutex, whose word the kernel changes when the owner dies.
class Lifeline {
public:
    void hold();
    void let_go();

    [[nodiscard]] bool is_held() const {
        return __atomic_load_n(&mutex_[word_ % mutex_.size()], __ATOMIC_ACQUIRE) == held_value_;
    }

private:
    alignas(8) std::array<uint32_t, 14> mutex_;
    uint32_t word_;
    uint32_t held_value_;
};

}  // namespace cistern::platform
