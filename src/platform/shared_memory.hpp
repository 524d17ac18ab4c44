// Memory that one process writes and others read. Functions that return an int give 0 or an errno.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "src/platform/descriptor.hpp"

namespace cistern::platform {

// Zeroed, and only what is touched costs memory. Whoever gets the file cannot change it.
int create_shared_memory(const char *name, size_t size, Descriptor &file, void *&base);

// EBADMSG if the file is shorter. unmap_pages undoes either.
int view_shared_memory(const Descriptor &file, size_t size, void *&base);

// A file of equal seats, each of which one process at a time takes and writes. It starts empty.
int create_seats(const char *name, Descriptor &file);

// Maps a seat that nobody has, with whatever its last holder left in it. It is this process's until
// it is unmapped or the process dies, and a forked child does not get the mapping.
int take_seat(const Descriptor &file, size_t seat_bytes, void *&base);

// The offsets of the seats that are taken.
int list_taken_seats(const Descriptor &file, size_t seat_bytes, std::vector<uint64_t> &offsets);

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
