#pragma once

#include <atomic>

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

// A field of a span that a thread in another lane's Booth may look at.
template <typename Target>
class Link {
public:
    Link() = default;
    Link(const Link &other) : target_{other} {}
    ~Link() = default;
    // NOLINTNEXTLINE(bugprone-unhandled-self-assignment,cert-oop54-cpp): it owns nothing.
    Link &operator=(const Link &other) { return *this = static_cast<Target *>(other); }
    Link &operator=(Target *target) {
        target_.store(target, std::memory_order_release);
        return *this;
    }

    operator Target *() const { return target_.load(std::memory_order_acquire); }
    Target *operator->() const { return *this; }

private:
    std::atomic<Target *> target_{nullptr};
};

// A run of addresses in one state. The spans of a range cover it with no gaps.
struct alignas(64) Span {
    uintptr_t base = 0;
    size_t size = 0;
    Link<Span> before{};  // neighbours by address
    Span *after = nullptr;
    Span *previous = nullptr;  // neighbours in a bin
    Span *next = nullptr;
    Link<FreeBins> bins{};  // that it is in, while it is vacant or free; none for a block

    // Work on this lane, up to this tag, may still touch the memory. A live block keeps them: its
    // owner cannot vouch for the work of the owner before.
    Lane *lane = nullptr;
    Tag tag = 0;

    Range *range = nullptr;
    uint64_t search = 0;  // the last search that came by
    uint16_t bin = 0;
    uint8_t alignment_shift = 0;  // of a block, as it was asked for
    SpanState state = SpanState::vacant;
    bool is_for_slabs = false;      // its segment is, and so it is binned apart
    bool has_skipped_free = false;  // see SkippedFrees
    bool needs_slow_free = false;   // a block with recorded streams, in an alias, or spilled

    [[nodiscard]] uintptr_t end() const { return base + size; }
};

}  // namespace cistern::heap
