#include "pools/heap/supply/replacer.hpp"

namespace cistern::heap {
namespace {

// Longer than a program usually runs ahead of its device.
constexpr std::chrono::milliseconds longest_wait{500};

// Whether it has only free spans, and none that is a graph's or behind work that was too long in
// ending.
bool is_idle_or_will_be(const Range &range) {
    for (const Span *span = range.first_span; span != nullptr; span = span->after) {
        if (span->state != SpanState::free) return false;
        const Timeline &timeline = span->lane->timeline;
        if (!timeline.has_passed(span->tag) &&
            (span->lane->capture != nullptr || timeline.is_overdue()))
            return false;
    }
    return true;
}

bool is_for_blocks(const Range &range) {
    return range.kind == Range::Kind::segment && range.entry != nullptr &&
           !range.first_span->is_for_slabs;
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

void Replacer::make_way(Locked &locked, const Caller &caller, const growth::Demand &demand) {
    idle_below_bytes_ = std::max(idle_below_bytes_, growth::idle_below_bytes(config_, demand));
    for (Lane *lane : parts_.lanes.all()) {
        if (lane->timeline.is_overdue()) lane->timeline.poll(Timeline::Wanted::tags_only);
    }
    // A segment that is larger than the request was kept from it, and would soon be wanted again.
    // But at the limit, the request would otherwise go into the largest, and keep that.
    const bool is_at_limit = demand.missing_bytes > config_.allowed_bytes();
    const size_t below_bytes = is_at_limit
                                   ? std::max(demand.request_bytes, config_.limit_bytes() / 4)
                                   : demand.request_bytes;
    const Timeline::Deadline deadline = std::chrono::steady_clock::now() + longest_wait;
    if (!growth::should_replace(config_, past_, demand) || smallest_idle(below_bytes) == nullptr ||
        !may_free(locked, caller, deadline))
        return;
    past_ = growth::after_replacing(past_, demand);
    free_smallest(locked, below_bytes, growth::replaced_bytes(past_, demand), deadline);
}

// Most drivers' free waits for the whole device, with every other thread held up. So it must not be
// called beside work that is waiting for this program's next step.
bool Replacer::may_free(Locked &locked, const Caller &caller, Timeline::Deadline deadline) {
    if (config_.streams == nullptr) return true;
    if (caller.is_captured || parts_.captures.has_brackets() || !parts_.captures.allows_fence())
        return false;
    if ((config_.info.flags & CISTERN_PROVIDER_GENTLE_FREE) != 0) return true;
    if (Timeline &own = caller.lane->timeline;
        own.is_eager() && own.record(caller.stream) != CISTERN_OK)
        return false;
    // The default stream, if there is one, stands for the blocking streams that the pool has not
    // seen.
    cistern_stream_info info;
    const bool has_default = config_.describe(nullptr, info) == CISTERN_OK &&
                             (info.flags & CISTERN_STREAM_PERMANENT) != 0;
    if (Lane *lane = nullptr; has_default && parts_.lanes.find(info.id) == nullptr &&
                              parts_.lanes.open(info, nullptr, lane) != CISTERN_OK)
        return false;
    for (Lane *lane : parts_.lanes.all()) {
        if (lane->capture != nullptr) continue;
        Timeline &timeline = lane->timeline;
        // Of a stream that may be gone, only what has been recorded can be asked about.
        const Tag tag = timeline.is_lazy() ? timeline.tag_of_queued_work()
                                           : std::min(timeline.tag_of_frees(), timeline.recorded());
        if (!timeline.passes_by(locked, tag, deadline)) return false;
    }
    return true;
}

// The smallest are the least use. Those that stay keep the next step's blocks where they were, and
// stay in their lanes, where best fit sees them all.
void Replacer::free_smallest(Locked &locked, size_t below_bytes, size_t wanted_bytes,
                             Timeline::Deadline deadline) {
    const Requester host{parts_.lanes.host(), nullptr, false};
    for (size_t freed_bytes = 0; freed_bytes < wanted_bytes;) {
        Range *range = smallest_idle(below_bytes);
        if (range == nullptr) return;
        Span *span = range->first_span;
        size_t size = 0;
        const Span *pending = span;
        for (; host.can_take(pending); pending = pending->after) size += pending->size;
        if (pending != nullptr) {
            Timeline &timeline = pending->lane->timeline;
            if (!timeline.passes_by(locked, pending->tag, deadline) && !timeline.is_overdue())
                return;
            continue;
        }
        if (take(parts_.spans, {span, span->base}, size, host, span) != CISTERN_OK) return;
        parts_.spans.release(span, host.lane, 0);
        freed_bytes += size;
        if (parts_.backing.remove_segment(locked, range) != CISTERN_OK) return;
    }
}

growth::Turnover Replacer::turnover() const {
    return {parts_.backing.segments_taken(), parts_.backing.segments_freed()};
}

void Replacer::note_idle(const Locked &locked, ThreadCache *self) {
    const bool is_owed = began_beside_blocks_ && parts_.large.bytes() <= config_.cache_bytes;
    if (!is_owed && !growth::should_start_afresh(at_start_, turnover())) return;
    idle_below_bytes_ = 0;
    is_stale_ = true;
    for (Range *range : parts_.backing.ranges()) range->least_request_bytes = SIZE_MAX;
    parts_.caches.withhold_room(self);
    reclaimer_.drain_caches(locked, self);
}

void Replacer::start_afresh(Locked &locked, const Caller &caller) {
    is_stale_ = false;
    // That may be in the middle of the work, whose end must then bring another fresh start.
    began_beside_blocks_ = parts_.large.bytes() > config_.cache_bytes;
    if (began_beside_blocks_) idle_below_bytes_ = config_.cache_bytes + 1;
    for (Range *range : parts_.backing.ranges()) range->least_request_bytes = 0;
    parts_.caches.stop_withholding(caller.thread);
    const Timeline::Deadline deadline = std::chrono::steady_clock::now() + longest_wait;
    if (!may_free(locked, caller, deadline)) return;
    free_smallest(locked, SIZE_MAX, SIZE_MAX, deadline);
    // The slabs' segments are left.
    if (reclaimer_.give_back_idle(locked, caller.thread, 0) == CISTERN_OK)
        parts_.backing.free_segments(locked, parts_.lanes.host().bins, 0);
    parts_.large.restart_peak();
    past_ = {};
    at_start_ = turnover();
}

}  // namespace cistern::heap
