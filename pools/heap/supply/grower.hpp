// Carries out the growth policy, for a request that fits in no hole.
#pragma once

#include "pools/heap/pages/growth_policy.hpp"
#include "pools/heap/supply/reclaimer.hpp"

namespace cistern::heap {

// A request that its own lane could not serve.
struct Miss {
    Locked &locked;
    const Request &request;
    Requester requester;
    const ThreadCache *self;
    bool may_grow = true;
};

class Grower {
public:
    Grower(Parts &parts, Reclaimer &reclaimer)
        : config_{parts.config}, parts_{parts}, reclaimer_{reclaimer} {}

    // span is null if no alias that exists can serve.
    cistern_status reuse_alias(const Miss &miss, Span *&span);

    // is_pressed: see growth::Demand.
    cistern_status grow(const Miss &miss, bool is_pressed, Span *&span);
    cistern_status grow_partition(const Miss &miss, Span *&span);
    // With no move, whatever the budget.
    cistern_status grow_in_place(const Miss &miss, Span *&span);

    // Of a segment for the request.
    [[nodiscard]] growth::Demand segment_demand(const Request &request, const Lane &lane) const;

    // Takes the key initial's worth of idle memory.
    cistern_status take_initial();

private:
    [[nodiscard]] bool may_alias(const Request &request) const;
    [[nodiscard]] size_t graph_bytes(const Lane &lane) const;
    [[nodiscard]] size_t peak_bytes(const Request &request, const Lane &lane) const;
    [[nodiscard]] growth::Demand demand_of(const Request &request, const Backing::Plan &plan) const;
    [[nodiscard]] bool are_holes_scattered() const;
    cistern_status add_and_take(const Miss &miss, bool is_pressed, size_t spare_bytes,
                                Backing::Plan &plan, Span *&span);
    cistern_status stitch(const Miss &miss, bool is_pressed, size_t spare_bytes, Span *&span);

    const Config &config_;
    Parts &parts_;
    Reclaimer &reclaimer_;
};

}  // namespace cistern::heap
