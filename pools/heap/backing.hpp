// Getting memory from the provider and giving it back: pages in reservations, or else segments.
#pragma once

#include "pools/heap/range.hpp"
#include "pools/heap/spans.hpp"

namespace cistern::heap {

class Backing {
public:
    Backing(const Environment &environment, Spans &spans)
        : environment_{environment}, spans_{spans}, vacant_{environment}, spill_{environment} {}
    Backing(const Backing &) = delete;
    Backing &operator=(const Backing &) = delete;

    // Ends every range. Its memory goes back to the provider only if is_idle.
    void close(bool is_idle);

    [[nodiscard]] const pools::List<Range> &ranges() const { return ranges_; }

    // Where a request would go, and how much of that has no memory yet. With no place, it would
    // take a segment of that size.
    struct Plan {
        Place place;
        size_t missing_bytes = SIZE_MAX;
    };

    // The place, among spans that are vacant or that the taker can take, that lacks the least.
    cistern_status plan(const Request &request, const Taker &taker, Plan &plan);

    // Adds what is missing. Unless exact, it may add more, to save calls later: a step, or what
    // fills a page within spare_bytes in all. After a failure some new memory may be left idle.
    cistern_status grow(const Request &request, Lane &lane, bool exact, size_t spare_bytes,
                        Plan &plan);

    // Adds only this much of what is missing, in pages.
    cistern_status grow_by(size_t bytes, const Request &request, Lane &lane, Plan plan);

    // A block's span in the fallback's memory; CISTERN_UNSUPPORTED if the provider has none.
    cistern_status spill(const Request &request, Span *&span);
    Lane &spill_lane() { return spill_; }

    // Adds a range of at least this size to the bins of the lane.
    cistern_status reserve(size_t least_bytes, Range::Kind kind, Lane &vacant);

    // The same at exactly these addresses, for blocks.
    cistern_status reserve_at(uintptr_t base, size_t size);

    // Gives back the reservations that have nothing in them, and retires their tables.
    cistern_status unreserve_empty();

    // Gives back what it can of the host lane's pages, until held bytes are down to keep_bytes.
    cistern_status shrink(Lane &host_lane, size_t keep_bytes);

    // The same from the smallest holes up, sparing those that touch [from, to). It counts as moves.
    cistern_status shed(Lane &host_lane, size_t keep_bytes, uintptr_t from, uintptr_t to);

    // The same for whole segments. A driver's free may wait for the device, so the heap's lock is
    // released over it. It returns only once the segments that other threads are freeing have gone.
    cistern_status free_segments(Lane &lane, size_t keep_bytes, kit::Lock &heap_lock);

    // Frees the tables of the ranges that were given back. No thread may be reading them.
    void free_retired();
    [[nodiscard]] bool has_retired() const { return !retired_.empty(); }

private:
    [[nodiscard]] Plan cheapest_plan(const Request &request, const Taker &taker) const;
    [[nodiscard]] cistern_status check_room(size_t bytes) const;
    cistern_status back(Place &place, const Request &request, size_t most_bytes,
                        size_t rounding_bytes, size_t extra_bytes, Lane &lane);
    cistern_status map_page(Span *&span, uintptr_t address, size_t size, Lane &lane);
    cistern_status add_segment(const Request &request, Lane &lane, bool exact, Place &place);
    cistern_status take_addresses(size_t &size, void *&base);
    cistern_status add_reservation(void *base, size_t size, Range::Kind kind, Lane &vacant);
    cistern_status add_range(void *base, size_t size, Range::Kind kind, Span *&span);

    // The last page wholly in [from, to) that is neither in a window nor pinned, or null.
    [[nodiscard]] Page *last_loose_page(const Range &range, uintptr_t from, uintptr_t to) const;
    cistern_status unmap_pages(Span *span, size_t keep_bytes, bool is_move);
    cistern_status release_page(const Page &page);
    cistern_status remove_segment(Range *range, kit::Lock &heap_lock);
    // Ends the removal of a range that is one span. If the provider has refused, it comes back.
    cistern_status finish_removal(Range *range, cistern_status status);
    cistern_status release_orphan();
    void give_back_whole(Range &range);

    const Environment &environment_;
    Spans &spans_;
    Lane vacant_;  // of these two, only the bins are used
    Lane spill_;
    pools::List<Range> ranges_;
    pools::List<Range> retired_;
    pools::List<Range> spare_;
    std::atomic<size_t> leaving_segments_{0};
    Page orphan_{};  // unmapped, but the provider refused to release it
};

}  // namespace cistern::heap
