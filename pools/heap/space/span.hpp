#pragma once

#include "pools/heap/base/config.hpp"

namespace cistern::heap {

class FreeBins;
struct Lane;
struct Range;

enum class SpanState : uint8_t {
    vacant,  // addresses with no memory behind them
    free,    // idle memory, in its lane's bins or the fallback's
    block,   // a live large block
    slab,
    pending,  // a freed block that waits for several streams
    lent,     // the memory behind a block in an alias
    alias,    // the addresses of one
};

inline constexpr size_t span_state_count = static_cast<size_t>(SpanState::alias) + 1;

// A run of addresses in one state. The spans of a range cover it with no gaps.
struct Span {
    uintptr_t base = 0;
    size_t size = 0;
    Span *before = nullptr;  // neighbours by address
    Span *after = nullptr;
    Span *previous = nullptr;  // neighbours in a bin
    Span *next = nullptr;
    FreeBins *bins = nullptr;  // that it is in, while it is vacant or free

    // Work on this lane, up to this tag, may still touch the memory. A live block keeps them: its
    // owner cannot vouch for the work of the owner before.
    Lane *lane = nullptr;
    Tag tag = 0;

    Range *range = nullptr;
    uint64_t search = 0;  // the last search that came by
    uint16_t bin = 0;
    uint8_t alignment_shift = 0;  // of a block, as it was asked for
    SpanState state = SpanState::vacant;
    bool is_for_slabs = false;     // its segment is, and so it is binned apart
    bool needs_slow_free = false;  // a block with recorded streams, in an alias, or spilled

    [[nodiscard]] uintptr_t end() const { return base + size; }
};

}  // namespace cistern::heap
