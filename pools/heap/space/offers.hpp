// The lanes that have free spans, by the size of their largest, so that a miss need not visit all.
// A lane's place may be too high, since it is not told of each carve, but never too low.
#pragma once

#include "pools/heap/space/spans.hpp"

namespace cistern::heap {

class Offers : support::Immovable {
public:
    explicit Offers(Spans &spans) : spans_{spans} {}

    // These go on until visit returns false.

    template <typename Visit>
    void visit_richest_first(Visit visit) {
        refresh();
        ranked_.visit_largest_first([&](const Span *offer) { return visit(lane_of(*offer)); });
    }

    // From the lane whose largest span is the least that holds the request.
    template <typename Visit>
    void visit_fitting(const Request &request, Visit visit) {
        refresh();
        const Span *offer = request.find_in(ranked_);
        while (offer != nullptr && visit(lane_of(*offer)))
            offer = ranked_.find(offer->size + unit_bytes, offer->is_for_slabs);
    }

private:
    void refresh() {
        while (Lane *lane = spans_.take_changed()) {
            Span &offer = lane->offer;
            if (offer.size != 0) ranked_.remove(&offer);
            offer.size = 0;
            lane->bins.visit_largest_first([&](const Span *largest) {
                offer.size = largest->size;
                offer.is_for_slabs = largest->is_for_slabs;
                ranked_.insert(&offer);
                return false;
            });
        }
    }

    const Lane &lane_of(const Span &offer) {
        spans_.note_change(*offer.lane);
        return *offer.lane;
    }

    Spans &spans_;
    FreeBins ranked_;
};

}  // namespace cistern::heap
