// What the parts of libcistern_malloc share.
#pragma once

#include <cistern/cistern.h>

#include <atomic>
#include <utility>

// glibc's own allocator, which serves whatever the pool does not.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" {
void *__libc_malloc(size_t size) noexcept;
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *ptr, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *ptr);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

namespace cistern::preload {

struct Settings {
    // Requests from this size go to the pool. It is set last, and is SIZE_MAX while there is none.
    std::atomic<size_t> threshold_bytes{SIZE_MAX};
    cistern_pool *pool = nullptr;
    bool is_anonymous = false;  // a page that the kernel drops reads as zero again
    bool drops_pages = false;   // and the spec asks for no pages that are meant to stay
};

inline constinit Settings settings;

// A thread that is in Cistern must not enter it again, though Cistern, or what it calls, may use
// malloc. So glibc serves those requests, and the pool's blocks that are freed meanwhile wait.
struct Thread {
    bool is_inside;
    void *waiting;       // each block holds the address of the next
    size_t freed_bytes;  // since it last looked for memory to give back
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local Thread self{};

void free_waiting();

inline void leave() {
    if (self.waiting != nullptr) [[unlikely]]
        free_waiting();
    self.is_inside = false;
}

// Makes a call to Cistern, on a thread that is not inside.
template <typename Call>
auto inside(Call call) {
    self.is_inside = true;
    const auto result = call();
    leave();
    return result;
}

// The functions that a program would have got, and that glibc has under no second name.
struct Glibc {
    size_t (*usable_size)(void *ptr);
    int (*trim)(size_t pad);
    int (*register_atfork)(void (*prepare)(), void (*parent)(), void (*child)(), void *module);
};

const Glibc &glibc();

// memset and memcpy for blocks of the pool, which keep a large one's unused pages out of RAM.
void zero(void *block, size_t size);
void move(void *to, void *from, size_t size);

// Frees a live block of the pool. A large one's pages go back to the kernel, and a very large
// one's addresses too.
void free_giving_back(void *block, size_t size);
inline constexpr size_t large_alignment = 256;  // every large block has it

}  // namespace cistern::preload
