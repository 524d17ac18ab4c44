// The part of jemalloc 5.3's ABI that the pool uses, so that it builds with no header and takes any
// prefix. A test holds it against the real header.
#pragma once

#include <bit>
#include <cstddef>

namespace cistern::jemalloc {

// A hook that returns a bool returns true for a failure. One that is null always fails.
struct ExtentHooks {
    void *(*alloc)(ExtentHooks *, void *wanted, size_t size, size_t alignment, bool *zero,
                   bool *commit, unsigned arena);
    bool (*dalloc)(ExtentHooks *, void *base, size_t size, bool is_committed, unsigned arena);
    void (*destroy)(ExtentHooks *, void *base, size_t size, bool is_committed, unsigned arena);
    void (*commit)();
    void (*decommit)();
    void (*purge_lazy)();
    void (*purge_forced)();
    bool (*split)(ExtentHooks *, void *base, size_t size, size_t first_size, size_t second_size,
                  bool is_committed, unsigned arena);
    bool (*merge)(ExtentHooks *, void *first, size_t first_size, void *second, size_t second_size,
                  bool is_committed, unsigned arena);
};

// Of experimental.arenas_create_ext, which no header declares.
struct ArenaConfig {
    ExtentHooks *hooks;
    bool metadata_use_hooks;
};

using Mallocx = void *(size_t size, int flags);
using Dallocx = void(void *ptr, int flags);
using Sdallocx = void(void *ptr, size_t size, int flags);
using Mallctl = int(const char *name, void *old, size_t *old_size, void *value, size_t value_size);

constexpr int align_flag(size_t alignment) {
    return std::countr_zero(alignment);
}
constexpr int cache_flag(unsigned cache) {
    return static_cast<int>((cache + 2) << 8);
}
constexpr int arena_flag(unsigned arena) {
    return static_cast<int>((arena + 1) << 20);
}
inline constexpr int no_cache_flag = 1 << 8;

}  // namespace cistern::jemalloc
