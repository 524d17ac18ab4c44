#include "pools/heap/replacer.hpp"

namespace cistern::heap {
namespace {

// Longer than a program usually runs ahead of its device.
constexpr std::chrono::milliseconds longest_wait{500};

// Whether it has only free spans, which no graph has a claim on.
bool is_idle_or_will_be(const Range &range) {
    for (const Span *span = range.first_span; span != nullptr; span = span->after) {
        if (span->state != SpanState::free ||
            (span->lane->capture != nullptr && !span->lane->timeline.has_passed(span->tag)))
            return false;
    }
    return true;
}

bool is_for_blocks(const Range &range) {
    return range.kind == Range::Kind::segment && !range.first_span->is_for_slabs;
}

}  // namespace

Range *Replacer::smallest_idle(size_t below_bytes) const {
    Range *smallest = nullptr;
    for (Range *range : parts_.backing.ranges()) {
        if (!is_for_blocks(*range) || range->size >= below_bytes || !is_idle_or_will_be(*range) ||
            config_.is_pinned(range->base, range->size))
            continue;
        smallest = range;
        below_bytes = range->size;
    }
    return smallest;
}

cistern_status Replacer::make_way(Locked &locked, const Caller &caller,
                                  const growth::Demand &demand) {
    // A segment that is larger than the request was kept from it, and would soon be wanted again.
    const size_t below_bytes = demand.request_bytes;

    most_wanted_bytes_ = std::max(most_wanted_bytes_, demand.held_bytes + demand.missing_bytes);
    is_near_capacity_ =
        config_.initial_bytes == 0 &&
        growth::should_start_afresh(config_, most_wanted_bytes_,
                                    parts_.backing.segments_taken() - segments_at_start_);
    if (!growth::should_replace(config_, past_, demand) || smallest_idle(below_bytes) == nullptr)
        return CISTERN_OK;
    bool are_idle = false;
    CISTERN_TRY(await_streams(locked, caller, are_idle));
    if (!are_idle) return CISTERN_OK;

    past_ = growth::after_replacing(past_, demand);
    Lane &host = parts_.lanes.host();
    // The smallest are the least use. Those that stay keep the next step's blocks where they were.
    for (size_t freed_bytes = 0; freed_bytes < growth::replaced_bytes(past_, demand);) {
        Range *range = smallest_idle(below_bytes);
        if (range == nullptr) break;
        // Other idle memory stays in its lane, where best fit can see all of it.
        const Requester requester{host, nullptr, false};
        Span *span = range->first_span;
        const size_t size = kit::align_down(range->base + range->size, unit_bytes) - span->base;
        if (Backing::plan_at({span, span->base}, size, requester).fit.first == nullptr) break;
        CISTERN_TRY(take(parts_.spans, {span, span->base}, size, requester, span));
        parts_.spans.release(span, host, 0);
        freed_bytes += range->size;
        CISTERN_TRY(parts_.backing.remove_segment(locked, range));
    }
    return CISTERN_OK;
}

// A driver's free may wait for the whole device, with every other thread held up. So it must not be
// called beside work that is waiting for this program's next step.
cistern_status Replacer::await_streams(Locked &locked, const Caller &caller, bool &are_idle) {
    are_idle = config_.streams == nullptr;
    if (are_idle || caller.is_captured || parts_.captures.has_brackets() ||
        !parts_.captures.allows_fence())
        return CISTERN_OK;
    if (caller.lane->timeline.is_eager()) CISTERN_TRY(caller.lane->timeline.record(caller.stream));
    // The default stream, if there is one, stands for the blocking streams that the pool has not
    // seen.
    if (cistern_stream_info info; config_.describe(nullptr, info) == CISTERN_OK &&
                                  (info.flags & CISTERN_STREAM_PERMANENT) != 0 &&
                                  parts_.lanes.find(info.id) == nullptr) {
        Lane *lane = nullptr;
        CISTERN_TRY(parts_.lanes.open(info, nullptr, lane));
    }
    CISTERN_TRY(parts_.lanes.await_queued_work(
        locked, std::chrono::steady_clock::now() + longest_wait, are_idle));
    parts_.pending.collect();
    return CISTERN_OK;
}

void Replacer::note_idle(const Locked &locked, ThreadCache *self) {
    is_near_capacity_ = false;
    is_stale_ = true;
    for (Range *range : parts_.backing.ranges()) range->least_request_bytes = SIZE_MAX;
    parts_.caches.withhold_room(self);
    reclaimer_.drain_caches(locked, self);
}

cistern_status Replacer::start_afresh(Locked &locked, const Caller &caller) {
    is_stale_ = false;
    past_ = {};
    most_wanted_bytes_ = 0;
    segments_at_start_ = parts_.backing.segments_taken();
    for (Range *range : parts_.backing.ranges()) range->least_request_bytes = 0;
    parts_.caches.stop_withholding(caller.thread);
    bool are_idle = false;
    CISTERN_TRY(await_streams(locked, caller, are_idle));
    if (!are_idle) return CISTERN_OK;
    CISTERN_TRY(reclaimer_.give_back_idle(locked, caller.thread, 0));
    parts_.large.restart_peak();
    return parts_.backing.free_segments(locked, parts_.lanes.host().bins, 0);
}

}  // namespace cistern::heap
