#include "src/core/base/bookkeeping.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "src/core/base/error.hpp"
#include "src/core/base/locks.hpp"
#include "src/platform/memory.hpp"
#include "src/support/list.hpp"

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
constexpr size_t shelf_bytes = size_t{128} << 10;
constexpr size_t chunk_bytes = 16 * shelf_bytes;

struct FreePiece {
    FreePiece *next;
};

// Pieces of one size follow it, so a shelf that has none in use can go back to the kernel whole.
struct alignas(line_bytes) Shelf {
    Shelf *previous = nullptr;
    Shelf *next = nullptr;
    FreePiece *free_pieces = nullptr;
    size_t cut_bytes = sizeof(Shelf);  // the rest has never been touched
    size_t used_count = 0;

    [[nodiscard]] bool has_room(size_t size) const {
        return free_pieces != nullptr || cut_bytes + size <= shelf_bytes;
    }
};

constinit std::array<support::List<Shelf>, largest_piece_bytes / unit_bytes + 1>
    shelves_with_room{};
constinit support::List<Shelf> spare_shelves;
constinit uintptr_t next_shelf = 0;  // in the newest chunk
constinit uintptr_t chunk_end = 0;

size_t alignment_of(size_t size) {
    return size > line_bytes - unit_bytes ? line_bytes : unit_bytes;
}

size_t piece_size(size_t size) {
    return kit::align_up(std::max(size, unit_bytes),
                         std::max(alignment_of(size), std::bit_floor(size) / 8));
}

Shelf *take_shelf() {
    if (Shelf *spare = spare_shelves.pop()) return spare;
    if (next_shelf + shelf_bytes > chunk_end) {
        const auto chunk = reinterpret_cast<uintptr_t>(platform::map_pages(chunk_bytes));
        if (chunk == 0) return nullptr;
        next_shelf = kit::align_up(chunk, shelf_bytes);
        chunk_end = chunk + chunk_bytes;
    }
    return new (reinterpret_cast<void *>(std::exchange(next_shelf, next_shelf + shelf_bytes)))
        Shelf;
}

void *take_piece(size_t size) {
    const std::lock_guard lock{locks::bookkeeping};
    support::List<Shelf> &shelves = shelves_with_room[size / unit_bytes];
    Shelf *shelf = shelves.first();
    if (shelf == nullptr) {
        if ((shelf = take_shelf()) == nullptr) return nullptr;
        shelves.push(shelf);
    }
    void *piece = shelf->free_pieces;
    if (piece == nullptr) {
        piece = reinterpret_cast<char *>(shelf) +
                std::exchange(shelf->cut_bytes, shelf->cut_bytes + size);
    } else {
        ASAN_UNPOISON_MEMORY_REGION(piece, size);
        shelf->free_pieces = shelf->free_pieces->next;
        std::memset(piece, 0, size);
    }
    ++shelf->used_count;
    if (!shelf->has_room(size)) shelves.remove(shelf);
    return piece;
}

void give_back_piece(void *piece, size_t size) {
    const std::lock_guard lock{locks::bookkeeping};
    support::List<Shelf> &shelves = shelves_with_room[size / unit_bytes];
    auto *shelf =
        reinterpret_cast<Shelf *>(kit::align_down(reinterpret_cast<uintptr_t>(piece), shelf_bytes));
    if (!shelf->has_room(size)) shelves.push(shelf);
    shelf->free_pieces = new (piece) FreePiece{shelf->free_pieces};
    ASAN_POISON_MEMORY_REGION(piece, size);
    // The last shelf with room stays, or one piece that comes and goes would cost system calls.
    if (--shelf->used_count != 0 || (shelf == shelves.first() && shelf->next == nullptr)) return;
    shelves.remove(shelf);
    ASAN_UNPOISON_MEMORY_REGION(shelf, shelf_bytes);
    platform::discard_pages(shelf, shelf_bytes);
    spare_shelves.push(new (shelf) Shelf);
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
    size > largest_piece_bytes ? platform::unmap_pages(ptr, size)
                               : give_back_piece(ptr, piece_size(size));
}

}  // namespace cistern::core
