#include "test/system/stress/host_memory.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <new>
#include <utility>
#include <vector>

// Declares real_NAME, and begins the function that the linker puts in front of it.
#define WRAP(symbol, result, name, parameters)                \
    result real_##name parameters __asm__("__real_" #symbol); \
    result wrap_##name parameters __asm__("__wrap_" #symbol); \
    result wrap_##name parameters

namespace cistern::stress {
namespace {

// Anything stronger would order the threads, and hide their races from the sanitizer.
constexpr auto relaxed = std::memory_order_relaxed;

constinit thread_local size_t allocations_to_fault = 0;
constinit std::atomic<size_t> bookkeeping{0};

struct Mapping {
    std::atomic<void *> base;
    std::atomic<size_t> private_bytes;
};

constinit std::array<Mapping, 16384> mapped{};

alignas(std::max_align_t) constinit std::array<char, size_t{16} << 20> child_memory{};
constinit std::atomic<size_t> child_used_bytes{0};
constinit bool is_out_of_malloc = false;

bool fails_now() {
    if (allocations_to_fault == 0 || --allocations_to_fault != 0) return false;
    errno = ENOMEM;
    return true;
}

Mapping *replace_mapping(const void *near, void *from, void *to) {
    const size_t first = reinterpret_cast<uintptr_t>(near) >> 12;
    for (size_t probe = 0; probe < mapped.size(); ++probe) {
        Mapping &place = mapped[(first * 31 + probe) % mapped.size()];
        void *expected = from;
        if (place.base.load(relaxed) == from &&
            place.base.compare_exchange_strong(expected, to, relaxed))
            return &place;
    }
    return nullptr;
}

size_t piece_bytes(size_t size) {
    constexpr size_t largest_piece_bytes = size_t{32} << 10;
    return size <= largest_piece_bytes ? size : 0;
}

void *take_child_memory(size_t size) {
    constexpr size_t unit = alignof(std::max_align_t);
    const size_t offset = child_used_bytes.fetch_add((size + unit) / unit * unit);
    if (offset + size >= child_memory.size()) throw std::bad_alloc{};
    return &child_memory[offset];
}

// Whether it is malloc's to free.
bool count_out(void *ptr) {
    if (is_out_of_malloc) return false;
    bookkeeping.fetch_sub(ptr == nullptr ? 0 : malloc_usable_size(ptr), relaxed);
    return true;
}

}  // namespace

size_t fail_own_allocation(size_t nth) {
    return std::exchange(allocations_to_fault, nth);
}

size_t bookkeeping_bytes() {
    return bookkeeping;
}

Mappings mappings() {
    const auto page_bytes = static_cast<size_t>(getpagesize());
    Mappings all;
    for (const Mapping &mapping : mapped) {
        if (mapping.base == nullptr) continue;
        ++all.count;
        std::vector<unsigned char> pages((mapping.private_bytes + page_bytes - 1) / page_bytes);
        mincore(mapping.base, mapping.private_bytes, pages.data());
        for (const unsigned char page : pages) all.touched_bytes += (page & 1U) * page_bytes;
    }
    return all;
}

void stay_out_of_malloc() {
    is_out_of_malloc = true;
}

WRAP(_Znwm, void *, operator_new, (size_t size)) {
    if (fails_now()) throw std::bad_alloc{};
    if (is_out_of_malloc) return take_child_memory(size);
    void *ptr = real_operator_new(size);
    bookkeeping.fetch_add(malloc_usable_size(ptr), relaxed);
    return ptr;
}

WRAP(_ZdlPv, void, operator_delete, (void *ptr)) {
    if (count_out(ptr)) real_operator_delete(ptr);
}

WRAP(_ZdlPvm, void, sized_delete, (void *ptr, size_t size)) {
    if (count_out(ptr)) real_sized_delete(ptr, size);
}

// Most of its pieces need no mmap. No host has room for the size that stands for a fault.
WRAP(_ZN7cistern4core17bookkeeping_allocEm, void *, bookkeeping_alloc, (size_t size)) {
    void *ptr = real_bookkeeping_alloc(fails_now() ? SIZE_MAX / 2 : size);
    if (ptr != nullptr) bookkeeping.fetch_add(piece_bytes(size), relaxed);
    return ptr;
}

WRAP(_ZN7cistern4core16bookkeeping_freeEPvm, void, bookkeeping_free, (void *ptr, size_t size)) {
    if (ptr != nullptr) bookkeeping.fetch_sub(piece_bytes(size), relaxed);
    real_bookkeeping_free(ptr, size);
}

WRAP(mmap, void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset)) {
    if (fails_now()) return MAP_FAILED;
    void *base = real_mmap(at, size, access, flags, file, offset);
    if (base == MAP_FAILED || access == PROT_NONE || (flags & MAP_FIXED) != 0) return base;
    if (Mapping *place = replace_mapping(base, nullptr, base))
        place->private_bytes.store((flags & MAP_PRIVATE) != 0 ? size : 0, relaxed);
    return base;
}

WRAP(munmap, int, munmap, (void *base, size_t size)) {
    replace_mapping(base, base, nullptr);
    return real_munmap(base, size);
}

WRAP(mprotect, int, mprotect, (void *base, size_t size, int access)) {
    return fails_now() ? -1 : real_mprotect(base, size, access);
}

}  // namespace cistern::stress
