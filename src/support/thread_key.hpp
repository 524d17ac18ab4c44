#pragma once

#include <pthread.h>

#include <cstdint>

namespace cistern::support {

// Unique among running threads, never 0 or 1, and had with no call where the compiler allows.
inline uintptr_t thread_key() {
#if defined(_WIN64) && defined(__x86_64__)
    // The address of the thread's environment block, which holds it at this offset.
    uintptr_t block;
    __asm__("movq %%gs:0x30, %0" : "=r"(block));
    return block;
#elif __has_builtin(__builtin_thread_pointer)
    return reinterpret_cast<uintptr_t>(__builtin_thread_pointer());
#else
    return static_cast<uintptr_t>(pthread_self());
#endif
}

}  // namespace cistern::support
