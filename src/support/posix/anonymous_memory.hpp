// Private memory that has no file behind it: a page that is dropped reads as zero.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cistern/plugin/kit.hpp>
#include <cstring>

namespace cistern::support {

// The system's pages that lie wholly in a range.
struct WholePages {
    WholePages(void *base, size_t bytes) {
        const auto address = reinterpret_cast<uintptr_t>(base);
        const size_t lead_bytes = std::min(bytes, kit::align_up(address, page_bytes) - address);
        start = static_cast<char *>(base) + lead_bytes;
        size = kit::align_down(bytes - lead_bytes, page_bytes);
    }

    const size_t page_bytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    char *start;
    size_t size;
};

// The kernel refuses for locked and for explicit huge pages.
inline bool drop_pages(void *base, size_t bytes) {
    const WholePages pages{base, bytes};
    const int before = errno;
    const bool is_dropped = pages.size == 0 || madvise(pages.start, pages.size, MADV_DONTNEED) == 0;
    errno = before;
    return is_dropped;
}

// Pages that are in RAM are cheaper to wipe than to fault in again. The others may be in swap.
inline void zero_sparsely(void *base, size_t bytes) {
    constexpr size_t least_bytes = size_t{256} << 10;
    if (bytes < least_bytes) {
        std::memset(base, 0, bytes);
        return;
    }
    const WholePages pages{base, bytes};
    const auto lead_bytes = static_cast<size_t>(pages.start - static_cast<char *>(base));
    std::memset(base, 0, lead_bytes);
    std::array<unsigned char, 1024> is_resident{};
    char *next = pages.start;
    for (const char *end = next + pages.size; next != end;) {
        const size_t count =
            std::min(is_resident.size(), static_cast<size_t>(end - next) / pages.page_bytes);
        if (mincore(next, count * pages.page_bytes, is_resident.data()) != 0) is_resident.fill(1);
        for (size_t first = 0, last = 0; first < count; first = last) {
            const bool resides = (is_resident[first] & 1) != 0;
            while (last < count && ((is_resident[last] & 1) != 0) == resides) ++last;
            const size_t run_bytes = (last - first) * pages.page_bytes;
            if (resides || !drop_pages(next, run_bytes)) std::memset(next, 0, run_bytes);
            next += run_bytes;
        }
    }
    std::memset(next, 0, bytes - lead_bytes - pages.size);
}

}  // namespace cistern::support
