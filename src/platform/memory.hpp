#pragma once

#include <cstddef>

namespace cistern::platform {

// Private, zeroed pages that cost nothing until they are touched. Null on failure.
void *map_pages(size_t size);
void unmap_pages(void *ptr, size_t size);

// They stay mapped, and are as if new.
void discard_pages(void *ptr, size_t size);

// A hint for pages that will all be touched.
void prefer_huge_pages(void *ptr, size_t size);

// The cap on this process's addresses; SIZE_MAX if there is none.
size_t address_limit_bytes();

// Whether the host can read the byte, which is not touched if it cannot.
bool is_readable(const void *ptr);

// Reserves for good those of these pages that are not mapped, as far as the system lets it.
void reserve_unmapped(void *ptr, size_t size);

}  // namespace cistern::platform
