// malloc and its relatives. The C++ runtime's operator new and delete call them.
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "src/library/quick_calls.hpp"
#include "src/malloc/state.hpp"

namespace cistern::preload {
namespace {

bool is_for_pool(size_t size) {
    return size >= settings.threshold_bytes.load(std::memory_order_acquire) && size != SIZE_MAX &&
           !self.is_inside;
}

void *refuse() {
    errno = ENOMEM;
    return nullptr;
}

// Size 0 too gets an address of its own, and each block has room for the link of Thread::waiting.
[[gnu::noinline]] void *from_pool(size_t size, size_t alignment) noexcept {
    void *block = nullptr;
    inside([&] {
        return cistern_alloc(settings.pool, std::max(size, sizeof block), alignment, &block);
    });
    return block != nullptr ? block : refuse();
}

// Whether the address is in the pool's memory, live or not.
bool is_pools(const void *ptr) {
    if (settings.threshold_bytes.load(std::memory_order_acquire) == SIZE_MAX) return false;
    const auto ask = [ptr] { return cistern_pool_of(ptr) != nullptr; };
    return self.is_inside ? ask() : inside(ask);
}

// As glibc does, since the program's heap can no longer be trusted.
[[noreturn, gnu::cold]] void stop(const char *function, const void *ptr) {
    self.is_inside = true;
    (void)dprintf(STDERR_FILENO,
                  "libcistern_malloc: %s(%p): it was freed already, or is not a block's start\n",
                  function, ptr);
    std::abort();
}

size_t size_of_live(const char *function, void *ptr) {
    cistern_block_info info{};
    info.struct_size = sizeof info;
    if (cistern_query(ptr, &info) != CISTERN_OK || info.base != ptr) stop(function, ptr);
    return info.size;
}

// 0 if it is not the pool's.
size_t size_in_pool(const char *function, void *ptr) {
    return is_pools(ptr) ? size_of_live(function, ptr) : 0;
}

[[gnu::noinline]] void free_carefully(void *ptr) {
    if (!is_pools(ptr)) return __libc_free(ptr);
    if (self.is_inside) {
        *static_cast<void **>(ptr) = std::exchange(self.waiting, ptr);
        return;
    }
    free_giving_back(ptr, size_of_live("free", ptr));
}

[[gnu::flatten]] inline void *allocate(size_t size) noexcept {
    if (!is_for_pool(size)) [[unlikely]]
        return __libc_malloc(size);
    void *block = nullptr;
    return size >= sizeof block && quick::try_alloc_small(*settings.pool, size, block)
               ? block
               : from_pool(size, 0);
}

// An alignment that is no power of two is rounded up, as by glibc.
void *allocate_aligned(size_t alignment, size_t size) {
    if (!is_for_pool(size) || alignment > SIZE_MAX / 2) return __libc_memalign(alignment, size);
    return from_pool(size, std::bit_ceil(alignment));
}

[[gnu::noinline]] void release_slowly(void *ptr) noexcept {
    if (ptr == nullptr) return;
    const int before = errno;
    // With no threshold nearly every block is the pool's, so it is not asked first.
    if (settings.threshold_bytes.load(std::memory_order_acquire) != 0 || self.is_inside ||
        reinterpret_cast<uintptr_t>(ptr) % large_alignment == 0 ||
        inside([ptr] { return cistern_free(ptr); }) == CISTERN_UNKNOWN_POINTER) [[unlikely]]
        free_carefully(ptr);
    errno = before;
}

[[gnu::flatten]] inline void release(void *ptr) noexcept {
    if (settings.threshold_bytes.load(std::memory_order_acquire) != 0 || self.is_inside ||
        !quick::try_free_small(ptr)) [[unlikely]]
        release_slowly(ptr);
}

// A large block that grows by a little is given room to spare, or each step would copy it.
void *allocate_larger(size_t size, size_t old_size) {
    constexpr size_t large_bytes = size_t{4} << 10;
    // Spare pages cost nothing until they are touched.
    const bool is_free = settings.drops_pages && old_size >= size_t{2} << 20;
    const size_t roomy = old_size + (is_free ? old_size : old_size / 4);
    if (size < large_bytes || size >= roomy) return allocate(size);
    const int before = errno;
    void *block = allocate(roomy);
    errno = before;
    return block != nullptr ? block : allocate(size);
}

void *resize(void *ptr, size_t size) {
    if (ptr == nullptr) return allocate(size);
    if (size == 0) {
        release(ptr);
        return nullptr;
    }
    size_t old_size = size_in_pool("realloc", ptr);
    const bool is_in_pool = old_size != 0;
    if (!is_in_pool) {
        if (!is_for_pool(size)) return __libc_realloc(ptr, size);
        old_size = glibc().usable_size(ptr);
    } else if (size <= old_size && std::max<size_t>(size, 16) >= old_size / 2 - old_size / 16) {
        return ptr;
    }
    void *block = size > old_size ? allocate_larger(size, old_size) : allocate(size);
    if (block == nullptr) return size <= old_size ? ptr : nullptr;
    if (is_in_pool) {
        move(block, ptr, std::min(size, old_size));
    } else {
        std::memcpy(block, ptr, std::min(size, old_size));
    }
    release(ptr);
    return block;
}

size_t page_bytes() {
    return static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace

void free_waiting() {
    while (void *block = self.waiting) {
        self.waiting = *static_cast<void **>(block);
        if (cistern_free(block) == CISTERN_UNKNOWN_POINTER) stop("free", block);
    }
}

}  // namespace cistern::preload

using namespace cistern::preload;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

void *malloc(size_t size) noexcept {
    return allocate(size);
}

void free(void *ptr) noexcept {
    release(ptr);
}

void free_sized(void *ptr, size_t /*size*/) noexcept {
    release(ptr);
}

void free_aligned_sized(void *ptr, size_t /*alignment*/, size_t /*size*/) noexcept {
    release(ptr);
}

void *calloc(size_t count, size_t size) noexcept {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || !is_for_pool(bytes))
        return __libc_calloc(count, size);
    void *block = allocate(bytes);
    if (block != nullptr) zero(block, bytes);
    return block;
}

void *realloc(void *ptr, size_t size) noexcept {
    return resize(ptr, size);
}

void *reallocarray(void *ptr, size_t count, size_t size) noexcept {
    size_t bytes = 0;
    return __builtin_mul_overflow(count, size, &bytes) ? refuse() : resize(ptr, bytes);
}

void *memalign(size_t alignment, size_t size) noexcept {
    return allocate_aligned(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size) noexcept {
    return allocate_aligned(alignment, size);
}

int posix_memalign(void **ptr, size_t alignment, size_t size) noexcept {
    if (!std::has_single_bit(alignment) || alignment < sizeof(void *)) return EINVAL;
    void *block = allocate_aligned(alignment, size);
    if (block == nullptr) return ENOMEM;
    *ptr = block;
    return 0;
}

void *valloc(size_t size) noexcept {
    return allocate_aligned(page_bytes(), size);
}

void *pvalloc(size_t size) noexcept {
    const size_t page = page_bytes();
    if (size > SIZE_MAX - page) return refuse();
    return allocate_aligned(page, (std::max<size_t>(size, 1) + page - 1) / page * page);
}

size_t malloc_usable_size(void *ptr) noexcept {
    const size_t size = size_in_pool("malloc_usable_size", ptr);
    return size != 0 ? size : glibc().usable_size(ptr);
}

int malloc_trim(size_t pad) noexcept {
    const int by_glibc = glibc().trim(pad);
    if (!is_for_pool(SIZE_MAX - 1)) return by_glibc;
    return inside([&] {
        cistern_stats before{};
        before.struct_size = sizeof before;
        cistern_stats after = before;
        cistern_pool_stats(settings.pool, &before);
        cistern_pool_trim(settings.pool, before.live_bytes + std::min(pad, before.held_bytes));
        cistern_pool_stats(settings.pool, &after);
        return after.held_bytes < before.held_bytes ? 1 : by_glibc;
    });
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
