// Every way in which libcistern takes host memory, counted and made to fail. The linker redirects
// only the program's own objects, so what a driver allocates is left alone.
#pragma once

#include <cstddef>

namespace cistern::stress {

// This thread's nth allocation from now fails once; 0 takes that back. Returns how many allocations
// the fault before had still to go: 0 if it has hit.
size_t fail_own_allocation(size_t nth);

// From operator new and the core's own allocator, and not yet freed. A piece that has a mapping to
// itself is a sparse table, and counts among those.
size_t bookkeeping_bytes();

// Made by anything but a reservation, and not yet unmapped.
struct Mappings {
    size_t count = 0;
    size_t touched_bytes = 0;  // of the private ones
};

// While no other thread runs.
Mappings mappings();

// For a forked child. A sanitizer's malloc may have been locked by a thread that did not come
// along.
void stay_out_of_malloc();

}  // namespace cistern::stress
