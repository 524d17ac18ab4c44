#pragma once

#include <algorithm>
#include <thread>

#include "pools/heap/order/fence_join.hpp"
#include "pools/heap/space/free_bins.hpp"
#include "pools/heap/space/range.hpp"
#include "pools/heap/space/skipped_frees.hpp"
#include "pools/heap/space/slab.hpp"

namespace cistern::heap {

struct Booth;
struct Capture;

struct StreamName {
    void *handle = nullptr;
    std::thread::id thread{};  // if the handle means another stream on each

    static StreamName of(void *stream, const cistern_stream_info &info) {
        const bool is_per_thread = (info.flags & CISTERN_STREAM_PER_THREAD) != 0;
        return {stream, is_per_thread ? std::this_thread::get_id() : std::thread::id{}};
    }

    [[nodiscard]] bool serves_this_thread() const {
        return thread == std::thread::id{} || thread == std::this_thread::get_id();
    }

    bool operator==(const StreamName &) const = default;
};

// The idle memory that one stream can reuse with no event. The heap's host lane has no stream: what
// is in it is ready for anyone. Spans and slabs point to lanes, so a lane is reused for another
// stream, once all its tags have passed, but not freed while the heap is open.
struct Lane {
    explicit Lane(const Config &config) : timeline{config} {}

    Timeline timeline;
    SkippedFrees skipped;
    Booth *booth = nullptr;
    std::atomic<bool> has_open_booth{false};  // changed under its lock and the heap's
    FreeBins bins;
    std::array<support::List<Slab>, class_count> partial_slabs{};  // unclaimed, with a free slot

    uint64_t stream_id = 0;
    uint64_t stream_flags =
        0;  // of cistern_stream_info; none if the lane is a capture's, or unowned
    size_t recorded_uses = 0;  // live blocks on which its stream is recorded
    std::array<size_t, class_count> slab_bytes{};

    // All that is known of a stream while it is captured. The handle is only ever compared.
    StreamName name;

    // For the lane of a captured stream.
    Capture *capture = nullptr;
    bool is_partition = false;      // its capture has no stream, and its slabs stay even when empty
    bool may_be_capturing = false;  // with no bracket: until its stream is seen outside the capture

    // See Offers.
    Span offer{.lane = this};
    bool has_changed = false;
    Lane *next_changed = nullptr;

    // See adopt_slab. It stands for all frees of small blocks on the lane, unless it is 0.
    Tag tag_of_slots = 0;

    // What tells a sweep that the stream is still in use.
    bool was_looked_up = false;
    Tag recorded_at_sweep = 0;

    Lane *previous = nullptr;
    Lane *next = nullptr;

    [[nodiscard]] bool has_slabs() const {
        return std::ranges::any_of(slab_bytes, [](size_t bytes) { return bytes != 0; });
    }
    [[nodiscard]] bool has_stream() const { return timeline.state() != Timeline::State::closed; }
    // No wait ends a graph's claim.
    [[nodiscard]] bool is_worth_waiting_for() const {
        return capture == nullptr && !timeline.has_all_passed();
    }
    [[nodiscard]] bool has(uint64_t stream_flag) const { return (stream_flags & stream_flag) != 0; }
};

// Whether a block that is freed on the lane waits for no other.
inline bool belongs_in(const Span &span, const Lane &lane) {
    return !span.needs_slow_free &&
           (span.lane == &lane || span.lane->timeline.has_passed(span.tag));
}

// Wherever a span that was taken in a capture is freed, it stays the graph's.
inline void keep_for_graph(Span &span, Lane &lane) {
    if (lane.capture == nullptr) return;
    span.lane = &lane;
    span.tag = lane.timeline.tag_of_frees();
}

// A graph reads what it was given at every launch, so only its own blocks may serve it again.
inline bool can_rejoin(const Span &span, const Lane &lane) {
    return lane.capture == nullptr || (span.lane == &lane && !lane.timeline.has_passed(span.tag));
}

// The lane of the partition that a live block goes back to, or null.
inline Lane *partition_of(const Block &block) {
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the block exists
    Lane *lane = block.span != nullptr ? block.span->lane : block.slot.slab->lane.load();
    return lane->is_partition && (block.span == nullptr || can_rejoin(*block.span, *lane))
               ? lane
               : nullptr;
}

// A span to find: size is a multiple of unit_bytes, and alignment is at least that.
struct Request {
    size_t size;
    size_t alignment;
    bool is_for_slab = false;
    bool is_alone = false;         // nothing else may be in its segment
    bool takes_any_range = false;  // as a last resort, even one that is kept for other requests
    bool wants_slab_segment = false;

    [[nodiscard]] bool suits(const Range &range, size_t hole_bytes) const {
        if (takes_any_range) return true;
        return wants_slab_segment ? range.takes_slabs
                                  : range.takes_block(size + alignment, hole_bytes);
    }

    // The best fit in size alone, or null.
    [[nodiscard]] Span *find_in(const FreeBins &bins) const {
        return bins.find(size, wants_slab_segment);
    }

    // Whether it has room in [begin, end). Memory may lie just under 2^64, so it adds to no
    // address.
    [[nodiscard]] bool fits(uintptr_t begin, uintptr_t end) const {
        return lead_from(begin) + size <= end - begin;
    }

    // Whether it can have the spans from first to last.
    [[nodiscard]] bool fits(const Span &first, const Span &last) const {
        if (!fits(first.base, last.end()) || !suits(*first.range, last.end() - first.base))
            return false;
        return !is_alone || (first.before == nullptr && last.after == nullptr &&
                             last.end() - first.base <= size + size / 4 + alignment);
    }

    // Only where it fits.
    [[nodiscard]] uintptr_t start_from(uintptr_t begin) const { return begin + lead_from(begin); }

    [[nodiscard]] size_t lead_from(uintptr_t begin) const { return (0 - begin) & (alignment - 1); }
};

inline Request block_request(const Config &config, size_t size, size_t alignment) {
    return {.size = std::max(kit::align_up(size, config.spacing_bytes), config.cell_bytes),
            .alignment = std::max(alignment, unit_bytes),
            .is_alone = config.has_lone_blocks};
}

// Who wants memory.
struct Requester {
    Requester(Lane &its_lane, void *its_stream, bool is_in_stream_order)
        : lane{its_lane},
          stream{its_stream},
          can_wait{is_in_stream_order && !its_lane.has(CISTERN_STREAM_MAY_SKIP_WAITS)} {}

    Lane &lane;
    void *stream;
    bool spares_booths = false;  // it leaves other busy threads their memory
    bool can_wait;               // whether its stream may be made to wait for another

    [[nodiscard]] bool can_follow(const Lane &other, Tag tag) const {
        return &other == &lane || other.timeline.has_passed(tag) ||
               (can_wait && other.timeline.can_fence(tag));
    }

    [[nodiscard]] bool spares(const Lane &other) const {
        return spares_booths && &other != &lane && other.has_open_booth;
    }

    [[nodiscard]] bool can_take(const Span *span) const {
        return span != nullptr && span->state == SpanState::free &&
               can_follow(*span->lane, span->tag) && !spares(*span->lane);
    }

    [[nodiscard]] FenceJoin join() const { return {lane.timeline, stream}; }

    // The handle is at hand now, which it was not when the blocks recorded on it were freed.
    cistern_status pay_owed_record() const {
        Timeline &timeline = lane.timeline;
        if (timeline.may_skip()) timeline.tag_of_frees();
        const bool owes = timeline.is_eager() && timeline.owes_record();
        return owes ? timeline.record(stream) : CISTERN_OK;
    }
};

}  // namespace cistern::heap
