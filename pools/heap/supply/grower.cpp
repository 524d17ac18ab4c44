#include "pools/heap/supply/grower.hpp"

namespace cistern::heap {

bool Grower::may_alias(const Request &request) const {
    return config_.has_aliases && !request.is_for_slab &&
           request.alignment <= config_.granule_bytes;
}

cistern_status Grower::reuse_alias(const Miss &miss, Span *&span) {
    const auto &[locked, request, requester, self, may_grow] = miss;
    span = nullptr;
    if (parts_.aliases.empty() || !may_alias(request)) return CISTERN_OK;
    CISTERN_TRY(parts_.holes.survey(request, requester));
    return parts_.aliases.reuse(parts_.holes, request, requester, span);
}

// What was freed but is still some graph's, and so in use as far as the lane is concerned.
size_t Grower::graph_bytes(const Lane &lane) const {
    if (parts_.captures.empty()) return 0;
    size_t bytes = parts_.pending.large_graph_bytes();
    for (const Lane *other : parts_.lanes.all()) {
        if (other->capture != nullptr && other != &lane) bytes += pending_bytes(*other);
    }
    return bytes;
}

growth::Demand Grower::demand_of(const Request &request, const Backing::Plan &plan) const {
    return {.request_bytes = request.size,
            .missing_bytes = plan.missing_bytes,
            .held_bytes = config_.held_bytes(),
            .is_paged = plan.fit.first != nullptr,
            .is_for_slab = request.is_for_slab,
            .may_alias = may_alias(request)};
}

size_t Grower::peak_bytes(const Request &request, const Lane &lane) const {
    return parts_.peak_bytes_with(parts_.large.bytes() + request.size + graph_bytes(lane));
}

growth::Demand Grower::segment_demand(const Request &request, const Lane &lane) const {
    growth::Demand demand = demand_of(request, {{}, parts_.backing.segment_bytes(request)});
    demand.peak_bytes = peak_bytes(request, lane);
    return demand;
}

cistern_status Grower::take_initial() {
    const size_t most_bytes = kit::align_down(config_.limit_bytes(), config_.granule_bytes);
    const Request request{std::min(kit::align_up(config_.initial_bytes, unit_bytes), most_bytes),
                          unit_bytes};
    Lane &host = parts_.lanes.host();
    Backing::Plan plan;
    CISTERN_TRY(parts_.backing.plan(request, {host, nullptr, false}, plan));
    CISTERN_TRY(parts_.backing.grow(request, host, true, 0, plan));
    plan.fit.first->range->open_to_all();
    return CISTERN_OK;
}

bool Grower::are_holes_scattered() const {
    constexpr size_t most_holes = 1024;
    growth::Scatter scatter;
    parts_.offers.visit_richest_first([&](const Lane &lane) {
        lane.bins.visit_largest_first([&](const Span *span) {
            if (span->size < config_.cell_bytes) return false;
            scatter.add(span->size);
            return scatter.hole_count < most_holes;
        });
        return scatter.hole_count < most_holes;
    });
    return scatter.calls_for_small_pages(config_.held_bytes());
}

// A partition keeps all that it touches, and seldom grows once its graphs are captured. So it gets
// no slack, and its moves count against nobody.
cistern_status Grower::grow_partition(const Miss &miss, Span *&span) {
    if (!may_alias(miss.request)) return grow(miss, false, span);
    if (!growth::allows_graph_alias(parts_.aliases.graphs_count()))
        return grow_in_place(miss, span);
    const size_t moved_pages = parts_.backing.moved_pages();
    const cistern_status status = grow(miss, true, span);
    parts_.moves.excuse(parts_.backing.moved_pages() - moved_pages);
    return status;
}

cistern_status Grower::grow_in_place(const Miss &miss, Span *&span) {
    Backing::Plan plan;
    CISTERN_TRY(parts_.backing.plan(miss.request, miss.requester, plan));
    return add_and_take(miss, false, 0, plan, span);
}

cistern_status Grower::add_and_take(const Miss &miss, bool is_pressed, size_t spare_bytes,
                                    Backing::Plan &plan, Span *&span) {
    CISTERN_TRY(
        parts_.backing.grow(miss.request, miss.requester.lane, is_pressed, spare_bytes, plan));
    return take(parts_.spans, plan.fit, miss.request.size, miss.requester, span);
}

cistern_status Grower::grow(const Miss &miss, bool is_pressed, Span *&span) {
    const auto &[locked, request, requester, self, may_grow] = miss;
    Backing::Plan plan;
    CISTERN_TRY(parts_.backing.plan(request, requester, plan, is_pressed));
    growth::Demand demand = demand_of(request, plan);
    demand.peak_bytes = peak_bytes(request, requester.lane);
    demand.is_pressed = is_pressed;
    demand.further_slacks = parts_.moves.settle(
        config_,
        {parts_.backing.moved_pages(), parts_.large.handed_out(), demand.peak_bytes, request.size});
    if (config_.has_aliases && !parts_.backing.is_scattered)
        parts_.backing.is_scattered = are_holes_scattered();
    if (growth::depends_on_holes(config_, demand)) {
        CISTERN_TRY(parts_.holes.survey(request, requester));
        demand.largest_hole_bytes = parts_.holes.largest_bytes();
    }

    const auto [action, spare_bytes, keep_bytes] = growth::decide(config_, demand);
    if (action == growth::Action::alias) {
        const cistern_status status = stitch(miss, is_pressed, spare_bytes, span);
        // With no addresses for an alias, there may still be room for plain growth.
        if (status == CISTERN_OK ? span != nullptr : status != CISTERN_OUT_OF_MEMORY) return status;
    } else if (action == growth::Action::shed) {
        CISTERN_TRY(reclaimer_.collect(locked));
        parts_.lanes.settle(parts_.spans);
        CISTERN_TRY(parts_.backing.shed(keep_bytes, plan.fit.start, plan.fit.start + request.size));
    }
    if (action != growth::Action::grow)
        CISTERN_TRY(parts_.backing.plan(request, requester, plan, is_pressed));
    return add_and_take(miss, is_pressed, spare_bytes, plan, span);
}

// span stays null if the holes would save too little. The whole budget is spent first: the larger
// the holes, the fewer of them an alias needs, and the more often it serves again.
cistern_status Grower::stitch(const Miss &miss, bool is_pressed, size_t spare_bytes, Span *&span) {
    const auto &[locked, request, requester, self, may_grow] = miss;
    CISTERN_TRY(reuse_alias(miss, span));
    if (span != nullptr) return CISTERN_OK;
    if (parts_.aliases.is_crowded())
        CISTERN_TRY(reclaimer_.collect(locked, Timeline::Wanted::tags_only));
    // New pages may swallow the part of a page that was counted on, hence the loop.
    for (size_t extra_bytes = kit::align_down(spare_bytes, config_.granule_bytes);;
         extra_bytes = 0) {
        CISTERN_TRY(parts_.holes.survey(request, requester, is_pressed));
        const size_t idle_bytes =
            std::min(request.size, parts_.holes.stitchable_bytes(request.alignment));
        const size_t lacking_bytes =
            kit::align_up(request.size - idle_bytes, config_.granule_bytes);
        if (lacking_bytes == 0 && extra_bytes == 0)
            return parts_.aliases.create(parts_.holes, request, requester, span);

        Backing::Plan plan;
        CISTERN_TRY(parts_.backing.plan(request, requester, plan, is_pressed));
        if (!growth::is_alias_worthwhile(demand_of(request, plan), lacking_bytes))
            return CISTERN_OK;
        CISTERN_TRY(parts_.backing.grow_by(std::max(lacking_bytes, extra_bytes), request,
                                           requester.lane, plan));
    }
}

}  // namespace cistern::heap
