#include "src/core/bookkeeping.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "src/core/error.hpp"
#include "src/core/locks.hpp"
#include "src/platform/memory.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(ptr, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(ptr, size) ((void)0)
#endif

namespace cistern::core {
namespace {

constexpr size_t unit_bytes = 16;
constexpr size_t line_bytes = 64;
constexpr size_t largest_piece_bytes = size_t{32} << 10;  // larger ones are mapped on their own
constexpr size_t chunk_bytes = size_t{1} << 20;

struct FreePiece {
    FreePiece *next;
};

constinit std::array<FreePiece *, largest_piece_bytes / unit_bytes + 1> free_pieces{};
constinit char *chunk = nullptr;
constinit size_t chunk_used_bytes = chunk_bytes;

size_t alignment_of(size_t size) {
    return size > line_bytes - unit_bytes ? line_bytes : unit_bytes;
}

size_t piece_size(size_t size) {
    return kit::align_up(std::max(size, unit_bytes),
                         std::max(alignment_of(size), std::bit_floor(size) / 8));
}

void *take_piece(size_t size) {
    const std::lock_guard lock{locks::bookkeeping};
    if (FreePiece *piece = free_pieces[size / unit_bytes]) {
        ASAN_UNPOISON_MEMORY_REGION(piece, size);
        free_pieces[size / unit_bytes] = piece->next;
        return std::memset(piece, 0, size);
    }
    size_t offset = kit::align_up(chunk_used_bytes, alignment_of(size));
    if (offset + size > chunk_bytes) {
        void *fresh = platform::map_pages(chunk_bytes);
        if (fresh == nullptr) return nullptr;
        chunk = static_cast<char *>(fresh);
        offset = 0;
    }
    chunk_used_bytes = offset + size;
    return chunk + offset;
}

}  // namespace

void *bookkeeping_alloc(size_t size) {
    void *ptr =
        size > largest_piece_bytes ? platform::map_pages(size) : take_piece(piece_size(size));
    if (ptr == nullptr) {
        fail(CISTERN_OUT_OF_MEMORY, "the host has no memory for %s of bookkeeping",
             kit::SizeText{size}.c_str());
    }
    return ptr;
}

void bookkeeping_free(void *ptr, size_t size) {
    if (ptr == nullptr) return;
    if (size > largest_piece_bytes) {
        platform::unmap_pages(ptr, size);
        return;
    }
    const std::lock_guard lock{locks::bookkeeping};
    FreePiece *&head = free_pieces[piece_size(size) / unit_bytes];
    head = new (ptr) FreePiece{head};
    ASAN_POISON_MEMORY_REGION(ptr, piece_size(size));
}

}  // namespace cistern::core
