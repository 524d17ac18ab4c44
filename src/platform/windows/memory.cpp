#include "src/platform/memory.hpp"

#include <cstdint>

#include <windows.h>

namespace cistern::platform {

void *map_pages(size_t size) {
    return VirtualAlloc(nullptr, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void *ptr, size_t) {
    VirtualFree(ptr, 0, MEM_RELEASE);
}

// Unlocking pages that are not locked takes them out of the working set.
void discard_pages(void *ptr, size_t size) {
    ZeroMemory(ptr, size);
    VirtualUnlock(ptr, size);
}

// Windows gives large pages only at allocation, and only with a privilege.
void prefer_huge_pages(void *, size_t) {}

size_t address_limit_bytes() {
    return SIZE_MAX;
}

bool is_readable(const void *ptr) {
    char byte = 0;
    return ReadProcessMemory(GetCurrentProcess(), ptr, &byte, 1, nullptr) != 0;
}

// Only a fork leaves such holes.
void reserve_unmapped(void *, size_t) {}

}  // namespace cistern::platform
