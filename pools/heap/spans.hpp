// Splitting and merging spans. It works on addresses alone, and knows nothing of the memory.
#pragma once

#include <algorithm>

#include "pools/heap/lane.hpp"

namespace cistern::heap {

// Where a block can go: start lies in the span `first`, and the block may go on into the next ones.
struct Place {
    Span *first = nullptr;
    uintptr_t start = 0;
};

// The place at start, which is in span's range.
inline Place place_at(Span *span, uintptr_t start) {
    while (start < span->base) span = span->before;
    while (start >= span->end()) span = span->after;
    return {span, start};
}

class Spans {
public:
    explicit Spans(const cistern_services &services) : services_{services} {}
    ~Spans() { free_spare(); }
    Spans(const Spans &) = delete;
    Spans &operator=(const Spans &) = delete;

    // Makes the next carve, or create, succeed.
    cistern_status prepare() { return spare_count_ >= spans_per_carve ? CISTERN_OK : add_spare(); }

    Span *create(Range *range, uintptr_t base, size_t size) {
        Span *span = take_spare();
        *span = {.base = base, .size = size, .range = range};
        return span;
    }

    void recycle(Span *span) {
        span->next = std::exchange(spare_, span);
        ++spare_count_;
    }

    void free_spare() {
        while (spare_ != nullptr) kit::destroy(services_, take_spare());
    }

    // Makes one span, in no bin, of size bytes of spans that are all in bins.
    Span *carve(Place place, size_t size) {
        Span *span = place.first;
        span->lane->bins.remove(span);
        if (place.start != span->base) {
            Span *lower = std::exchange(span, split(span, place.start));
            lower->lane->bins.insert(lower);
        }
        const uintptr_t end = place.start + size;
        trim_to(span, end);
        while (span->end() < end) {
            span->after->lane->bins.remove(span->after);
            trim_to(span->after, end);
            absorb_next(span);
        }
        return span;
    }

    // The same for the start of one span.
    Span *carve_front(Span *span, size_t size) {
        span->lane->bins.remove(span);
        trim_to(span, span->base + size);
        return span;
    }

    // Puts a span in a lane's bins, as one with its neighbours there. Returns the merged span.
    Span *release(Span *span, SpanState state, Lane &lane, Tag tag) {
        const auto merges_with = [&](const Span *other) {
            return other != nullptr && other->state == state && other->lane == &lane &&
                   lane.timeline.can_merge(tag, other->tag);
        };
        if (merges_with(span->after)) {
            lane.bins.remove(span->after);
            tag = std::max(tag, span->after->tag);
            absorb_next(span);
        }
        if (merges_with(span->before)) {
            span = span->before;
            lane.bins.remove(span);
            tag = std::max(tag, span->tag);
            absorb_next(span);
        }
        span->state = state;
        span->lane = &lane;
        span->tag = tag;
        lane.bins.insert(span);
        return span;
    }

private:
    static constexpr size_t spans_per_carve = 2;

    [[gnu::noinline]] cistern_status add_spare() {
        while (spare_count_ < spans_per_carve) {
            Span *span = kit::create<Span>(services_);
            if (span == nullptr) return CISTERN_OUT_OF_MEMORY;
            recycle(span);
        }
        return CISTERN_OK;
    }

    Span *take_spare() {
        --spare_count_;
        return std::exchange(spare_, spare_->next);
    }

    // Returns the upper part. The lower keeps the struct, so a range's first span never changes.
    Span *split(Span *lower, uintptr_t at) {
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
        if (span->end() > end) span->lane->bins.insert(split(span, end));
    }

    void absorb_next(Span *span) {
        Span *next = span->after;
        span->size += next->size;
        span->after = next->after;
        if (span->after != nullptr) span->after->before = span;
        recycle(next);
    }

    const cistern_services &services_;
    Span *spare_ = nullptr;
    size_t spare_count_ = 0;
};

}  // namespace cistern::heap
