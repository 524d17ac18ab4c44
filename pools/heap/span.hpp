#pragma once

#include <cstddef>
#include <cstdint>

namespace cistern::heap {

struct Lane;
struct Range;

// A place in a stream's order: see Timeline. Tag 0 has always passed.
using Tag = uint64_t;

enum class SpanState : uint8_t {
    vacant,  // addresses with no memory behind them
    free,    // idle memory, in its lane's bins
    block,   // a live large block
    slab,
    parked,  // a freed block that waits for several streams
    lent,    // the memory behind a block in a window
    window,  // the addresses of one
};

// A run of addresses in one state. The spans of a range cover it with no gaps.
struct Span {
    uintptr_t base = 0;
    size_t size = 0;
    Span *before = nullptr;  // neighbours by address
    Span *after = nullptr;
    Span *previous = nullptr;  // neighbours in a bin
    Span *next = nullptr;

    // Work on this lane, up to this tag, may still touch the memory. A live block keeps them: its
    // owner cannot vouch for the work of the owner before.
    Lane *lane = nullptr;
    Tag tag = 0;

    Range *range = nullptr;
    uint64_t search = 0;  // the last search that came by
    uint16_t bin = 0;
    uint8_t alignment_shift = 0;  // of a block, as it was asked for
    SpanState state = SpanState::vacant;
    bool needs_parking = false;  // a block with recorded streams, in a window, or spilled

    [[nodiscard]] uintptr_t end() const { return base + size; }
};

}  // namespace cistern::heap
