// Telling AddressSanitizer and Valgrind's Memcheck which bytes the program may touch. Neither has
// to be present when Cistern is built. With neither in the process, none of this does anything.
#pragma once

#include <cstddef>

namespace cistern::platform::checker {

// "AddressSanitizer" or "Memcheck"; null if neither watches this process.
const char *name();

// ThreadSanitizer ends a forked child that starts a thread, if its parent had several.
bool forbids_threads_after_fork();

void forbid(const void *ptr, size_t size);
// The contents count as set.
void allow(const void *ptr, size_t size);
// They count as not set.
void allow_unset(const void *ptr, size_t size);

// So that Memcheck can say where a block was allocated and freed. Such blocks must not overlap.
void note_alloc(const void *ptr, size_t size);
void note_free(const void *ptr);

}  // namespace cistern::platform::checker
