#include "src/platform/memory.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

namespace cistern::platform {

void *map_pages(size_t size) {
    void *ptr = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (ptr == MAP_FAILED) return nullptr;
    // These tables are sparse, and a huge page would make all of one resident.
    madvise(ptr, size, MADV_NOHUGEPAGE);
    return ptr;
}

void unmap_pages(void *ptr, size_t size) {
    munmap(ptr, size);
}

// The kernel refuses for locked pages.
void discard_pages(void *ptr, size_t size) {
    if (madvise(ptr, size, MADV_DONTNEED) != 0) std::memset(ptr, 0, size);
}

void prefer_huge_pages(void *ptr, size_t size) {
    madvise(ptr, size, MADV_HUGEPAGE);
}

size_t address_limit_bytes() {
    rlimit limit{};
    return getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

bool is_readable(const void *ptr) {
    char byte = 0;
    const iovec to{&byte, 1};
    const iovec from{const_cast<void *>(ptr), 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

void reserve_unmapped(void *ptr, size_t size) {
    const auto page_bytes = static_cast<size_t>(getpagesize());
    const size_t offset = reinterpret_cast<uintptr_t>(ptr) % page_bytes;
    const size_t pages = (offset + size + page_bytes - 1) / page_bytes;
    char *base = static_cast<char *>(ptr) - offset;
    size = pages * page_bytes;
    const bool is_all_mapped = msync(base, size, MS_ASYNC) == 0;
    if (is_all_mapped) return;
    void *mapped = mmap(base, size, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    if (mapped != MAP_FAILED) {
        // Before Linux 4.17 the address is only a hint.
        if (mapped != base) munmap(mapped, size);
    } else if (errno == EEXIST && pages > 1) {
        const size_t half = pages / 2 * page_bytes;
        reserve_unmapped(base, half);
        reserve_unmapped(base + half, size - half);
    }
}

}  // namespace cistern::platform
