// Splitting and merging spans. It works on addresses alone, and knows nothing of the memory.
#pragma once

#include <algorithm>

#include "pools/heap/space/lane.hpp"

namespace cistern::heap {

// Where a block can go: start lies in the span `first`, and the block may go on into the next ones.
struct Fit {
    Span *first = nullptr;
    uintptr_t start = 0;
};

// The fit at start, which is in span's range.
inline Fit fit_at(Span *span, uintptr_t start) {
    while (start < span->base) span = span->before;
    while (start >= span->end()) span = span->after;
    return {span, start};
}

class Spans : support::Immovable {
public:
    explicit Spans(const cistern_services &services) : services_{services} {}
    ~Spans() { free_spare(); }

    // Makes the next carves, or creates, succeed.
    cistern_status prepare(size_t carves = 1) {
        return spare_count_ >= carves * spans_per_carve ? CISTERN_OK
                                                        : add_spare(carves * spans_per_carve);
    }

    Span *create(Range *range, uintptr_t base, size_t size) {
        Span *span = take_spare();
        *span = {.base = base, .size = size, .range = range};
        return span;
    }

    void recycle(Span *span) {
        span->next = std::exchange(spare_, span);
        ++spare_count_;
    }

    [[nodiscard]] size_t spare_count() const { return spare_count_; }
    [[nodiscard]] bool is_prepared() const { return spare_count_ >= spans_per_carve; }
    void give_spare_to(Spans &other) { other.recycle(take_spare()); }

    void free_spare() {
        while (spare_ != nullptr) kit::destroy(services_, take_spare());
    }

    // Makes one span, in no bin, of size bytes of spans that are all in bins.
    Span *carve(Fit fit, size_t size) {
        Span *span = fit.first;
        span->bins->remove(span);
        if (fit.start != span->base) {
            Span *lower = std::exchange(span, split(span, fit.start));
            lower->bins->insert(lower);
        }
        const uintptr_t end = fit.start + size;
        trim_to(span, end);
        while (span->end() < end) {
            span->after->bins->remove(span->after);
            trim_to(span->after, end);
            absorb_next(span);
        }
        return span;
    }

    // The same for the start of one span.
    Span *carve_front(Span *span, size_t size) {
        span->bins->remove(span);
        trim_to(span, span->base + size);
        return span;
    }

    // A block's span becomes shorter, and the rest is returned in no bin. It needs a prepare.
    Span *cut_back(Span *span, size_t size) { return split(span, span->base + size); }

    // It takes in the span after it, which is in no bin.
    void extend(Span *span) { absorb_next(span); }

    // Frees a span on a lane, as one with its neighbours there. Returns the merged span.
    Span *release(Span *span, Lane &lane, Tag tag) { return release(span, lane, tag, lane.bins); }

    // The same into bins that no search of the lanes looks at.
    Span *release(Span *span, Lane &lane, Tag tag, FreeBins &bins) {
        return settle(span, lane, tag, bins, false, [&](const Span &other, Tag merged) {
            return lane.timeline.can_merge(merged, other.tag) &&
                   !(lane.skipped.account_for(other) && lane.skipped.are_owed(lane.timeline));
        });
    }

    // The same for the block that was last added to the lane's skipped frees.
    Span *release_skipped(Span *span, Lane &lane) {
        const Timeline &timeline = lane.timeline;
        return settle(
            span, lane, lane.skipped.tag(), lane.bins, true, [&](const Span &other, Tag merged) {
                return (other.tag <= timeline.recorded() || lane.skipped.account_for(other)) &&
                       timeline.are_alike_to_polls(merged, other.tag);
            });
    }

    // The same for a part of such a hole that is in none of those blocks. It stays apart from the
    // rest, even if another thread has just recorded for them.
    void release_unskipped(Span *span, Lane &lane) {
        const Tag tag = lane.skipped.tag() - 1;
        settle(span, lane, tag, lane.bins, false, [&](const Span &other, Tag /*merged*/) {
            return other.tag <= tag && lane.timeline.can_merge(tag, other.tag);
        });
    }

    // Merges a free span with the neighbours that no longer need to be apart.
    void rejoin(Span *span) {
        for (size_t size = 0; std::exchange(size, span->size) != span->size;) {
            span->bins->remove(span);
            span = release(span, *span->lane, span->tag);
        }
    }

    // It lists the lanes whose free spans have changed, each once.
    void note_change(Lane &lane) {
        if (lane.has_changed) [[likely]]
            return;
        lane.has_changed = true;
        lane.next_changed = std::exchange(changed_, &lane);
    }

    // Null if there is none.
    Lane *take_changed() {
        if (changed_ == nullptr) return nullptr;
        changed_->has_changed = false;
        return std::exchange(changed_, changed_->next_changed);
    }

    // For addresses that have no memory, or no longer.
    Span *vacate(Span *span, FreeBins &bins) {
        return merge(span, SpanState::vacant, bins, [](const Span &) { return true; });
    }

private:
    static constexpr size_t spans_per_carve = 2;

    template <typename Accepts>
    Span *settle(Span *span, Lane &lane, Tag tag, FreeBins &bins, bool is_skipped,
                 Accepts accepts) {
        span = merge(span, SpanState::free, bins, [&](const Span &other) {
            if (!accepts(other, tag)) return false;
            tag = std::max(tag, other.tag);
            return true;
        });
        span->lane = &lane;
        span->tag = tag;
        span->has_skipped_free = is_skipped;
        note_change(lane);
        return span;
    }

    // Of a neighbour that is in other bins, it reads nothing else.
    template <typename Accepts>
    Span *merge(Span *span, SpanState state, FreeBins &bins, Accepts accepts) {
        const auto merges_with = [&](const Span *other) {
            return other != nullptr && other->bins == &bins && other->state == state &&
                   accepts(*other);
        };
        if (merges_with(span->after)) {
            bins.remove(span->after);
            absorb_next(span);
        }
        if (merges_with(span->before)) {
            span = span->before;
            bins.remove(span);
            absorb_next(span);
        }
        span->state = state;
        bins.insert(span);
        return span;
    }

    [[gnu::noinline]] cistern_status add_spare(size_t count) {
        while (spare_count_ < count) {
            Span *span = kit::create<Span>(services_);
            if (span == nullptr) return CISTERN_OUT_OF_MEMORY;
            recycle(span);
        }
        return CISTERN_OK;
    }

    Span *take_spare() {
        CISTERN_ASSERT(spare_count_ != 0);
        --spare_count_;
        return std::exchange(spare_, spare_->next);
    }

    // Returns the upper part. The lower keeps the struct, so a range's first span never changes.
    Span *split(Span *lower, uintptr_t at) {
        CISTERN_ASSERT(at > lower->base && at < lower->end());
        Span *upper = take_spare();
        *upper = *lower;
        upper->base = at;
        upper->size = lower->end() - at;
        upper->before = lower;
        if (upper->after != nullptr) upper->after->before = upper;
        lower->after = upper;
        lower->size -= upper->size;
        return upper;
    }

    void trim_to(Span *span, uintptr_t end) {
        if (span->end() > end) span->bins->insert(split(span, end));
    }

    void absorb_next(Span *span) {
        Span *next = span->after;
        CISTERN_ASSERT(next->base == span->end());
        span->size += next->size;
        span->after = next->after;
        if (span->after != nullptr) span->after->before = span;
        recycle(next);
    }

    const cistern_services &services_;
    Lane *changed_ = nullptr;
    Span *spare_ = nullptr;
    size_t spare_count_ = 0;
};

}  // namespace cistern::heap
