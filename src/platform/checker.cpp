#include "src/platform/checker.hpp"

#include <array>
#include <cstdint>

#ifdef __ELF__
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void *,
                                                                           size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void *,
                                                                             size_t);
[[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void *);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
#endif

namespace cistern::platform::checker {
namespace {

using Poison = void (*)(const volatile void *, size_t);
using Acquire = void (*)(void *);

#ifdef __ELF__
constinit const Poison poison = __asan_poison_memory_region;
constinit const Poison unpoison = __asan_unpoison_memory_region;
constinit const Acquire acquire = __tsan_acquire;
#else
constinit const Poison poison = nullptr;
constinit const Poison unpoison = nullptr;
constinit const Acquire acquire = nullptr;
#endif

enum Request : uint64_t {
    block_allocated = 0x1301,
    block_freed = 0x1302,
    make_forbidden = 0x4d430000,
    make_unset,
    make_set,
};

// Valgrind recognises rotations that add up to none, and the idle instruction after them. Without
// it, or under a tool that does not know the request, the answer stays 0.
uint64_t ask_valgrind(Request request, const void *ptr, size_t size) {
    [[maybe_unused]] const std::array<uint64_t, 6> words{request, reinterpret_cast<uintptr_t>(ptr),
                                                         size};
    uint64_t answer = 0;
#if defined(__ELF__) && defined(__x86_64__)
    __asm__ volatile(
        "rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
        : "+d"(answer)
        : "a"(words.data())
        : "cc", "memory");
#elif defined(__ELF__) && defined(__aarch64__)
    __asm__ volatile(
        "mov x3, %0\n mov x4, %1\n"
        "ror x12, x12, #3\n ror x12, x12, #13\n ror x12, x12, #51\n ror x12, x12, #61\n"
        "orr x10, x10, x10\n mov %0, x3"
        : "+r"(answer)
        : "r"(words.data())
        : "cc", "memory", "x3", "x4");
#endif
    return answer;
}

}  // namespace

// Valgrind's profilers must see the pool as it really runs, so only Memcheck counts.
const char *name() {
    if (poison != nullptr) return "AddressSanitizer";
    return ask_valgrind(make_set, nullptr, 0) != 0 ? "Memcheck" : nullptr;
}

bool forbids_threads_after_fork() {
    return acquire != nullptr;
}

void forbid(const void *ptr, size_t size) {
    if (poison != nullptr) poison(ptr, size);
    ask_valgrind(make_forbidden, ptr, size);
}

void allow(const void *ptr, size_t size) {
    if (unpoison != nullptr) unpoison(ptr, size);
    ask_valgrind(make_set, ptr, size);
}

void allow_unset(const void *ptr, size_t size) {
    if (unpoison != nullptr) unpoison(ptr, size);
    ask_valgrind(make_unset, ptr, size);
}

void note_alloc(const void *ptr, size_t size) {
    ask_valgrind(block_allocated, ptr, size);
}

void note_free(const void *ptr) {
    ask_valgrind(block_freed, ptr, 0);
}

}  // namespace cistern::platform::checker
