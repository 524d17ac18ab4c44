#include "pools/common/try.hpp"
#include "pools/heap/heap.hpp"

namespace cistern::heap {

bool Heap::can_use_window(const Request &request) const {
    return environment_.has_windows && !request.is_for_slab &&
           request.alignment <= environment_.granule_bytes;
}

cistern_status Heap::reuse_window(const Request &request, const Taker &taker, Span *&span) {
    span = nullptr;
    if (windows_.empty() || !can_use_window(request)) return CISTERN_OK;
    CISTERN_TRY(holes_.survey(lanes_, taker));
    return windows_.reuse(holes_, request, taker, span);
}

// What was freed but is still some graph's, and so in use as far as the lane is concerned.
size_t Heap::graph_bytes(const Lane &lane) const {
    if (captures_.empty()) return 0;
    size_t bytes = parking_.large_graph_bytes();
    for (const Lane *other : lanes_.all()) {
        if (other->capture != nullptr && other != &lane) bytes += pending_bytes(*other);
    }
    return bytes;
}

// is_pressed: the provider has refused more, so the pool takes as little as it can.
cistern_status Heap::grow(const Request &request, const Taker &taker, bool is_pressed,
                          Span *&span) {
    Backing::Plan plan;
    CISTERN_TRY(backing_.plan(request, taker, plan));
    const size_t used_bytes = large_.bytes() + request.size + graph_bytes(taker.lane);
    const size_t peak_bytes = std::max(large_.peak_bytes(), used_bytes) + slabs_.bytes();
    const size_t budget_bytes = environment_.budget_for(peak_bytes);
    const size_t held_bytes = environment_.held_bytes();
    const size_t spare_bytes = is_pressed ? 0 : budget_bytes - std::min(budget_bytes, held_bytes);

    bool moves =
        environment_.moves_pages && plan.place.first != nullptr && plan.missing_bytes > spare_bytes;
    // Blocks that grow in turn each just miss the hole that the one before has left. Moving its
    // pages would only leave the next block in the same spot. One block more lets the holes merge.
    const size_t slack_bytes = budget_bytes - std::min(budget_bytes, peak_bytes);
    if (moves && !is_pressed && !request.is_for_slab &&
        held_bytes + plan.missing_bytes <=
            std::min(environment_.limit_bytes, peak_bytes + slack_bytes * 5 / 2)) {
        CISTERN_TRY(holes_.survey(lanes_, taker));
        moves = holes_.largest_bytes() < request.size - request.size / 64;
    }
    if (moves) {
        if (can_use_window(request)) {
            const cistern_status status = stitch(request, taker, spare_bytes, span);
            // With no addresses for a window, there may still be room for plain growth.
            if (status == CISTERN_OK ? span != nullptr : status != CISTERN_OUT_OF_MEMORY)
                return status;
        } else if (!environment_.has_windows) {
            CISTERN_TRY(shed_pages(budget_bytes - std::min(budget_bytes, plan.missing_bytes),
                                   plan.place.start, request.size));
        }
        CISTERN_TRY(backing_.plan(request, taker, plan));
    }
    CISTERN_TRY(backing_.grow(request, taker.lane, is_pressed, spare_bytes, plan));
    return take(spans_, plan.place, request.size, taker, span);
}

// span stays null if the holes would save too little. The whole budget is spent first: the larger
// the holes, the fewer of them a window needs, and the more often it serves again.
cistern_status Heap::stitch(const Request &request, const Taker &taker, size_t spare_bytes,
                            Span *&span) {
    CISTERN_TRY(reuse_window(request, taker, span));
    if (span != nullptr) return CISTERN_OK;
    if (windows_.is_crowded()) CISTERN_TRY(collect(Timeline::Wanted::tags_only));
    // New pages may swallow the part of a page that was counted on, hence the loop.
    for (size_t extra_bytes = kit::align_down(spare_bytes, environment_.granule_bytes);;
         extra_bytes = 0) {
        CISTERN_TRY(holes_.survey(lanes_, taker));
        const size_t idle_bytes =
            std::min(request.size, holes_.stitchable_bytes(request.alignment));
        const size_t lacking_bytes =
            kit::align_up(request.size - idle_bytes, environment_.granule_bytes);
        if (lacking_bytes == 0 && extra_bytes == 0)
            return windows_.create(holes_, request, taker, span);

        Backing::Plan plan;
        CISTERN_TRY(backing_.plan(request, taker, plan));
        const size_t least_saving_bytes =
            std::min(request.size / 16, environment_.held_bytes() / 256);
        if (plan.place.first == nullptr || lacking_bytes + least_saving_bytes >= plan.missing_bytes)
            return CISTERN_OK;
        CISTERN_TRY(
            backing_.grow_by(std::max(lacking_bytes, extra_bytes), request, taker.lane, plan));
    }
}

// Where a page cannot be mapped twice, it moves by going back to the provider, once its work has
// passed. The pages that the request is to have are spared.
cistern_status Heap::shed_pages(size_t keep_bytes, uintptr_t spared, size_t spared_bytes) {
    CISTERN_TRY(collect());
    lanes_.settle(spans_);
    return backing_.shed(lanes_.host(), keep_bytes, spared, spared + spared_bytes);
}

}  // namespace cistern::heap
