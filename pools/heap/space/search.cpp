#include "pools/heap/space/search.hpp"

namespace cistern::heap {

namespace {

// The start of the smallest hole that is found from roomy up, which is a free span with room for
// the request. A block that took the best fitting part of a hole would split it for good. There is
// none if those holes are kept for larger requests.
Fit best_hole_from(Span *roomy, const Request &request) {
    constexpr int spans_tried = 16;
    Fit best;
    size_t best_bytes = SIZE_MAX;
    Span *first = nullptr;
    const Span *last = nullptr;
    for (int tried = 0; roomy != nullptr && roomy->size < best_bytes && tried < spans_tried;
         ++tried) {
        if (first == nullptr || roomy->base < first->base || roomy->base > last->base) {
            last = first = roomy;
            while (is_one_hole(*first, first->before)) first = first->before;
            while (is_one_hole(*last, last->after)) last = last->after;
        }
        if (request.fits(*first, *last) && last->end() - first->base < best_bytes) {
            best = fit_at(first, request.start_from(first->base));
            best_bytes = last->end() - first->base;
        }
        roomy = roomy->bins->find(roomy->size + unit_bytes, roomy->is_for_slabs);
    }
    return best;
}

}  // namespace

Fit fit_in(const Lane &lane, const Request &request) {
    Span *span = request.find_in(lane.bins);
    if (span != nullptr && !request.fits(*span, *span))
        span = lane.bins.find(request.size + request.alignment - unit_bytes,
                              request.wants_slab_segment);
    if (span == nullptr || !request.fits(*span, *span)) return {};
    if (is_part_of_hole(*span) && lane.capture == nullptr) return best_hole_from(span, request);
    return {span, request.start_from(span->base)};
}

Fit fit_in(const Lane &lane, uintptr_t start, size_t size) {
    Span *first = nullptr;
    lane.bins.visit_largest_first([&](Span *span) {
        if (start - span->base < span->size) first = span;
        return first == nullptr;
    });
    for (const Span *span = first;
         span != nullptr && span->state == SpanState::free && span->lane == &lane;
         span = span->after) {
        if (span->end() - start >= size) return {first, start};
    }
    return {};
}

size_t pending_bytes(const Lane &lane) {
    size_t bytes = 0;
    lane.bins.visit_largest_first([&](const Span *span) {
        if (!lane.timeline.has_passed(span->tag)) bytes += span->size;
        return true;
    });
    return bytes;
}

Fit Search::best_run(const Request &request, const Requester &requester, bool thorough) {
    constexpr size_t fitting_lanes_tried = 2;
    constexpr size_t richest_lanes_tried = 3;
    constexpr size_t spans_tried_per_lane = 16;
    thorough = thorough || request.is_alone;
    const uint64_t search = ++count_;
    Fit best;
    size_t best_bytes = SIZE_MAX;

    // False if the requester cannot take the span.
    const auto try_run_around = [&](Span *first) {
        if (!requester.can_take(first)) return false;
        if (first->search == search) return true;
        while (requester.can_take(first->before)) first = first->before;
        const Span *last = first;
        for (Span *span = first; requester.can_take(span); span = span->after) {
            span->search = search;
            last = span;
        }
        if (request.fits(*first, *last) && last->end() - first->base < best_bytes) {
            best = fit_at(first, request.start_from(first->base));
            best_bytes = last->end() - first->base;
        }
        return true;
    };
    const auto try_lane = [&](const Lane &lane) {
        if (requester.spares(lane)) return false;
        bool has_any = try_run_around(request.find_in(lane.bins));
        size_t tried = 0;
        lane.bins.visit_largest_first([&](Span *span) {
            has_any = try_run_around(span) || has_any;
            return thorough || ++tried < spans_tried_per_lane;
        });
        return has_any;
    };

    // A lane with nothing for the taking is not counted.
    size_t lanes = 0;
    offers_.visit_richest_first([&](const Lane &lane) {
        return !try_lane(lane) || thorough || ++lanes < richest_lanes_tried;
    });
    if (lanes < richest_lanes_tried) return best;
    try_lane(requester.lane);
    lanes = 0;
    offers_.visit_fitting(request, [&](const Lane &lane) {
        return !try_run_around(request.find_in(lane.bins)) || ++lanes < fitting_lanes_tried;
    });
    return best;
}

cistern_status take(Spans &spans, Fit fit, size_t size, const Requester &requester, Span *&span) {
    CISTERN_TRY(spans.prepare());
    FenceJoin join = requester.join();
    for (const Span *part = fit.first;; part = part->after) {
        CISTERN_ASSERT(requester.can_take(part));
        CISTERN_TRY(join.follow(part->lane->timeline, part->tag));
        if (part->lane != &requester.lane && !part->lane->has_open_booth)
            part->lane->skipped.pause();
        if (part->end() >= fit.start + size) break;
    }
    Tag tag = 0;
    CISTERN_TRY(join.finish(tag));
    span = spans.carve(fit, size);
    span->lane = &requester.lane;
    span->tag = tag;
    return CISTERN_OK;
}

}  // namespace cistern::heap
