#include "src/core/bookkeeping.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "pools/common/list.hpp"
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
constexpr size_t run_bytes = size_t{128} << 10;
constexpr size_t chunk_bytes = 16 * run_bytes;

struct FreePiece {
    FreePiece *next;
};

// Pieces of one size follow it, so a run that has none in use can go back to the kernel whole.
struct alignas(line_bytes) Run {
    Run *previous = nullptr;
    Run *next = nullptr;
    FreePiece *free_pieces = nullptr;
    size_t cut_bytes = sizeof(Run);  // the rest has never been touched
    size_t used_count = 0;

    [[nodiscard]] bool has_room(size_t size) const {
        return free_pieces != nullptr || cut_bytes + size <= run_bytes;
    }
};

constinit std::array<pools::List<Run>, largest_piece_bytes / unit_bytes + 1> runs_with_room{};
constinit pools::List<Run> spare_runs;
constinit uintptr_t next_run = 0;  // in the newest chunk
constinit uintptr_t chunk_end = 0;

size_t alignment_of(size_t size) {
    return size > line_bytes - unit_bytes ? line_bytes : unit_bytes;
}

size_t piece_size(size_t size) {
    return kit::align_up(std::max(size, unit_bytes),
                         std::max(alignment_of(size), std::bit_floor(size) / 8));
}

Run *take_run() {
    if (Run *spare = spare_runs.pop()) return spare;
    if (next_run + run_bytes > chunk_end) {
        const auto chunk = reinterpret_cast<uintptr_t>(platform::map_pages(chunk_bytes));
        if (chunk == 0) return nullptr;
        next_run = kit::align_up(chunk, run_bytes);
        chunk_end = chunk + chunk_bytes;
    }
    return new (reinterpret_cast<void *>(std::exchange(next_run, next_run + run_bytes))) Run;
}

void *take_piece(size_t size) {
    const std::lock_guard lock{locks::bookkeeping};
    pools::List<Run> &runs = runs_with_room[size / unit_bytes];
    Run *run = runs.first();
    if (run == nullptr) {
        if ((run = take_run()) == nullptr) return nullptr;
        runs.push(run);
    }
    void *piece = run->free_pieces;
    if (piece == nullptr) {
        piece =
            reinterpret_cast<char *>(run) + std::exchange(run->cut_bytes, run->cut_bytes + size);
    } else {
        ASAN_UNPOISON_MEMORY_REGION(piece, size);
        run->free_pieces = run->free_pieces->next;
        std::memset(piece, 0, size);
    }
    ++run->used_count;
    if (!run->has_room(size)) runs.remove(run);
    return piece;
}

void give_back_piece(void *piece, size_t size) {
    const std::lock_guard lock{locks::bookkeeping};
    pools::List<Run> &runs = runs_with_room[size / unit_bytes];
    auto *run =
        reinterpret_cast<Run *>(kit::align_down(reinterpret_cast<uintptr_t>(piece), run_bytes));
    if (!run->has_room(size)) runs.push(run);
    run->free_pieces = new (piece) FreePiece{run->free_pieces};
    ASAN_POISON_MEMORY_REGION(piece, size);
    // The last run with room stays, or one piece that comes and goes would cost system calls.
    if (--run->used_count != 0 || (run == runs.first() && run->next == nullptr)) return;
    runs.remove(run);
    ASAN_UNPOISON_MEMORY_REGION(run, run_bytes);
    platform::discard_pages(run, run_bytes);
    spare_runs.push(new (run) Run);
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
