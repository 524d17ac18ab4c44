// The spans that are handed out as blocks, or kept in a thread's cache. The heap's needs its lock.
// A booth has one too, whose figures are what has changed since the heap's last took them in.
#pragma once

#include "pools/heap/space/range.hpp"
#include "pools/heap/space/spans.hpp"

namespace cistern::heap {

struct LargeTally {
    size_t handed_out = 0;
    size_t gone = 0;
    ptrdiff_t bytes = 0;
    ptrdiff_t peak_bytes = 0;

    void add_counts(const LargeTally &other) {
        handed_out += other.handed_out;
        gone += other.gone;
        bytes += other.bytes;
    }
};

template <BlockIndex::Writers writers>
class LargeBlocksOf {
public:
    explicit LargeBlocksOf(Spans &spans) : spans_{spans} {}

    void *hand_out(Span *span, size_t alignment = unit_bytes) {
        span->alignment_shift =
            static_cast<uint8_t>(std::countr_zero(std::max(alignment, unit_bytes)));
        span->bins = nullptr;
        span->state = SpanState::block;
        span->range->index.add_block<writers>(span);
        ++tally_.handed_out;
        tally_.bytes += static_cast<ptrdiff_t>(span->size);
        tally_.peak_bytes = std::max(tally_.peak_bytes, tally_.bytes);
        return reinterpret_cast<void *>(span->base);
    }

    // The start of a free span. The spans must be prepared.
    void *hand_out_front(Span *span, size_t size, size_t alignment) {
        spans_.note_change(*span->lane);
        return hand_out(spans_.carve_front(span, size), alignment);
    }

    // For a block that waits for nothing but the lane.
    void take_back(Span *span, Lane &lane) {
        CISTERN_ASSERT(span->state == SpanState::block && !span->needs_slow_free);
        withdraw(span);
        const Tag inherited = span->lane == &lane ? span->tag : 0;
        spans_.release(span, lane, std::max(inherited, lane.timeline.tag_of_frees()));
    }

    // The same for one that was added to the lane's skipped frees.
    void take_back_skipped(Span *span, Lane &lane) {
        withdraw(span);
        spans_.release_skipped(span, lane);
    }

    // A live block's span stops being one, and is the caller's to hand out again.
    void withdraw(Span *span) {
        note_gone(span->size);
        span->range->index.remove_block<writers>(span);
    }

    void note_gone(size_t size) {
        // A booth may free what the heap handed out.
        CISTERN_ASSERT(writers == BlockIndex::Writers::several ||
                       (count() != 0 && bytes() >= size));
        ++tally_.gone;
        tally_.bytes -= static_cast<ptrdiff_t>(size);
    }

    [[nodiscard]] size_t count() const { return tally_.handed_out - tally_.gone; }
    [[nodiscard]] size_t handed_out() const { return tally_.handed_out; }
    [[nodiscard]] size_t bytes() const { return static_cast<size_t>(tally_.bytes); }
    [[nodiscard]] size_t peak_bytes() const { return static_cast<size_t>(tally_.peak_bytes); }
    void restart_peak() { tally_.peak_bytes = tally_.bytes; }

    LargeTally take_tally() { return std::exchange(tally_, {}); }
    void add(const LargeTally &later) {
        tally_.peak_bytes =
            std::max(tally_.peak_bytes, tally_.bytes + std::max(later.peak_bytes, later.bytes));
        tally_.add_counts(later);
    }

private:
    Spans &spans_;
    LargeTally tally_;
};

using LargeBlocks = LargeBlocksOf<BlockIndex::Writers::one>;

}  // namespace cistern::heap
