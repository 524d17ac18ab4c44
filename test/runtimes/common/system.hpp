// What a stand-in needs of the process, without going through the functions that it replaces.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace cistern::stand_in {

inline constexpr int device_count = 2;
inline constexpr uint64_t page_bytes = 4096;

inline uint64_t device_bytes() {
    const char *gibibytes = std::getenv("STAND_IN_GIB");
    return (gibibytes == nullptr ? 4 : std::strtoull(gibibytes, nullptr, 10)) << 30;
}

inline void *system_mmap(void *address, size_t size, int protection, int flags, int file,
                         off_t offset) {
    return reinterpret_cast<void *>(
        syscall(SYS_mmap, address, size, protection, flags, file, offset));
}

inline int system_open(const char *path, int flags, mode_t mode) {
    return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

inline int system_ioctl(int file, unsigned long request, void *argument) {
    return static_cast<int>(syscall(SYS_ioctl, file, request, argument));
}

inline uint64_t now_ns() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(time.tv_nsec);
}

// For what would hang or fault a GPU, and for what is not modelled: no test may pass over either.
[[noreturn, gnu::format(printf, 1, 2)]] inline void die(const char *format, ...) {
    va_list values;
    va_start(values, format);
    (void)std::fputs("stand-in: ", stderr);
    (void)std::vfprintf(stderr, format, values);
    (void)std::fputc('\n', stderr);
    va_end(values);
    std::abort();
}

}  // namespace cistern::stand_in
