#include "pools/heap/search.hpp"

#include "pools/common/try.hpp"

namespace cistern::heap {

Place best_hole_from(Span *fit, const Request &request) {
    constexpr int spans_tried = 16;
    Place best;
    size_t best_bytes = SIZE_MAX;
    Span *first = nullptr;
    const Span *last = nullptr;
    for (int tried = 0; fit != nullptr && fit->size < best_bytes && tried < spans_tried; ++tried) {
        if (first == nullptr || fit->base < first->base || fit->base > last->base) {
            last = first = fit;
            while (is_one_hole(*first, first->before)) first = first->before;
            while (is_one_hole(*last, last->after)) last = last->after;
        }
        if (request.fits(*first, *last) && last->end() - first->base < best_bytes) {
            best = place_at(first, request.start_from(first->base));
            best_bytes = last->end() - first->base;
        }
        fit = fit->lane->bins.find(fit->size + unit_bytes);
    }
    return best;
}

size_t pending_bytes(const Lane &lane) {
    size_t bytes = 0;
    lane.bins.visit_largest_first([&](const Span *span) {
        if (!lane.timeline.has_passed(span->tag)) bytes += span->size;
        return true;
    });
    return bytes;
}

Place Search::best_run(const Lanes &lanes, const Request &request, const Taker &taker,
                       bool thorough) {
    constexpr size_t spans_tried_per_lane = 16;
    const uint64_t search = ++count_;
    Place best;
    size_t best_bytes = SIZE_MAX;

    const auto try_run_around = [&](Span *first) {
        if (!taker.can_take(first) || first->search == search) return;
        while (taker.can_take(first->before)) first = first->before;
        const Span *last = first;
        for (Span *span = first; taker.can_take(span); span = span->after) {
            span->search = search;
            last = span;
        }
        if (!request.fits(*first, *last) || last->end() - first->base >= best_bytes) return;
        best = place_at(first, request.start_from(first->base));
        best_bytes = last->end() - first->base;
    };

    for (const Lane *lane : lanes.all()) {
        if (lane->bins.empty()) continue;
        try_run_around(lane->bins.find(request.size));
        size_t tried = 0;
        lane->bins.visit_largest_first([&](Span *span) {
            try_run_around(span);
            return thorough || request.is_alone || ++tried < spans_tried_per_lane;
        });
    }
    return best;
}

cistern_status take(Spans &spans, Place place, size_t size, const Taker &taker, Span *&span) {
    CISTERN_TRY(spans.prepare());
    Inheritance inheritance{taker};
    for (const Span *part = place.first;; part = part->after) {
        CISTERN_TRY(inheritance.follow(*part->lane, part->tag));
        if (part->end() >= place.start + size) break;
    }
    Tag tag = 0;
    CISTERN_TRY(inheritance.finish(tag));
    span = spans.carve(place, size);
    span->lane = &taker.lane;
    span->tag = tag;
    return CISTERN_OK;
}

}  // namespace cistern::heap
