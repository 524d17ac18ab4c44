// Finding idle memory across lanes. Free spans merge only within a lane, so that no stream's memory
// is put behind another's for nothing; when a lane runs dry, neighbours from any lanes serve as
// one.
#pragma once

#include "pools/heap/space/offers.hpp"

namespace cistern::heap {

// Whether both are free in one lane. Such neighbours have been kept from merging by a poll.
inline bool is_one_hole(const Span &span, const Span *neighbour) {
    return neighbour != nullptr && neighbour->bins == span.bins &&
           neighbour->state == SpanState::free;
}

inline bool is_part_of_hole(const Span &span) {
    return is_one_hole(span, span.before) || is_one_hole(span, span.after);
}

// The best place among the lane's own free spans; no span if there is none.
Fit fit_in(const Lane &lane, const Request &request);

// The place of these bytes, if they are all among the lane's own free spans; else no span.
Fit fit_in(const Lane &lane, uintptr_t start, size_t size);

// Of the lane's free spans, those that its work may still touch.
size_t pending_bytes(const Lane &lane);

class Search {
public:
    explicit Search(Offers &offers) : offers_{offers} {}

    // The smallest run of spans that the requester can take and that holds the request; no span if
    // there is none. Unless thorough, it tries only a few spans of a few lanes.
    Fit best_run(const Request &request, const Requester &requester, bool thorough);

private:
    Offers &offers_;
    uint64_t count_ = 0;
};

// Carves the request's span for the requester, whose stream is made to wait for any other's part of
// it. The span's lane and tag are then what its new owner inherits.
cistern_status take(Spans &spans, Fit fit, size_t size, const Requester &requester, Span *&span);

}  // namespace cistern::heap
