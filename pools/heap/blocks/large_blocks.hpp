// The spans that are handed out as blocks, or kept in a thread's cache. It needs the heap's lock.
#pragma once

#include "pools/heap/space/range.hpp"
#include "pools/heap/space/spans.hpp"

namespace cistern::heap {

class LargeBlocks {
public:
    explicit LargeBlocks(Spans &spans) : spans_{spans} {}

    void *hand_out(Span *span, size_t alignment = unit_bytes) {
        span->alignment_shift =
            static_cast<uint8_t>(std::countr_zero(std::max(alignment, unit_bytes)));
        span->state = SpanState::block;
        span->range->index.add_block(span);
        ++handed_out_;
        bytes_ += span->size;
        peak_bytes_ = std::max(peak_bytes_, bytes_);
        return reinterpret_cast<void *>(span->base);
    }

    // For a block that waits for nothing but the lane.
    void take_back(Span *span, Lane &lane) {
        CISTERN_ASSERT(span->state == SpanState::block && !span->needs_slow_free);
        withdraw(span);
        const Tag inherited = span->lane == &lane ? span->tag : 0;
        spans_.release(span, lane, std::max(inherited, lane.timeline.tag_of_frees()));
    }

    // A live block's span stops being one, and is the caller's to hand out again.
    void withdraw(Span *span) {
        note_gone(span->size);
        span->range->index.remove_block(span);
    }

    void note_gone(size_t size) {
        CISTERN_ASSERT(count() != 0 && bytes_ >= size);
        ++gone_;
        bytes_ -= size;
    }

    [[nodiscard]] size_t count() const { return handed_out_ - gone_; }
    [[nodiscard]] size_t handed_out() const { return handed_out_; }

    [[nodiscard]] size_t bytes() const { return bytes_; }
    [[nodiscard]] size_t peak_bytes() const { return peak_bytes_; }
    void restart_peak() { peak_bytes_ = bytes_; }

private:
    Spans &spans_;
    size_t handed_out_ = 0;
    size_t gone_ = 0;
    size_t bytes_ = 0;
    size_t peak_bytes_ = 0;
};

}  // namespace cistern::heap
