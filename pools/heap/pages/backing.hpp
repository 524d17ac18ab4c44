// Getting memory from the provider and giving it back: pages in reservations, or else segments.
#pragma once

#include "pools/heap/space/range.hpp"
#include "pools/heap/space/spans.hpp"

namespace cistern::heap {

class Backing : support::Immovable {
public:
    Backing(const Config &config, Spans &spans, Lane &host_lane)
        : config_{config}, spans_{spans}, host_lane_{host_lane} {}

    // Ends every range. Its memory goes back to the provider only if is_idle.
    void close(bool is_idle);

    [[nodiscard]] const support::List<Range> &ranges() const { return ranges_; }

    // Where a request would go, and how much of that has no memory yet. With no fit, it would
    // take a segment of that size.
    struct Plan {
        Fit fit;
        size_t missing_bytes = SIZE_MAX;
    };

    // The fit, among spans that are vacant or that the requester can take, that lacks the least.
    // Unless thorough, it tries only the largest vacant ones.
    cistern_status plan(const Request &request, const Requester &requester, Plan &plan,
                        bool thorough = false);

    // The same for these very addresses. It has no fit if they are not all vacant or for the
    // taking.
    static Plan plan_at(Fit fit, size_t size, const Requester &requester);

    // What a segment for the request would be, while there is room.
    [[nodiscard]] size_t segment_bytes(const Request &request) const;

    // Adds what is missing. Unless exact, it may add more, to save calls later: a step, or what
    // fills a page within spare_bytes in all. After a failure some new memory may be left idle.
    cistern_status grow(const Request &request, Lane &lane, bool exact, size_t spare_bytes,
                        Plan &plan);

    // Adds only this much of what is missing, in pages.
    cistern_status grow_by(size_t bytes, const Request &request, Lane &lane, Plan plan);

    // A block's span in the fallback's memory; CISTERN_UNSUPPORTED if the provider has none.
    cistern_status spill(const Request &request, Span *&span);
    // The fallback's idle memory, which is kept from the lanes so that it serves only as a last
    // resort.
    FreeBins &spilled() { return spilled_; }

    // A span of the bins of at least this size, in a new range of this kind if need be.
    cistern_status find_vacant(size_t least_bytes, Range::Kind kind, FreeBins &vacant, Span *&span);

    // The same, for blocks.
    cistern_status find_vacant(size_t least_bytes, Span *&span) {
        return find_vacant(least_bytes, Range::Kind::reservation, vacant_, span);
    }

    // Puts the page at `from`, which lies in the free span, at the address `to` in the vacant one,
    // with its contents. Each span becomes the one that is then at its address. The spans must be
    // prepared for two carves.
    cistern_status move_page(Span *&free, uintptr_t from, Span *&vacant, uintptr_t to);

    // Adds a range for blocks at exactly these addresses.
    cistern_status reserve_at(uintptr_t base, size_t size);

    // Gives back the reservations that have nothing in them, and retires their tables.
    cistern_status unreserve_empty();

    // How many spans of one size that have nothing to give back it looks at in a row. The latest to
    // change come first, so a caller that comes often misses little.
    enum class Patience : size_t { little = 16, endless = SIZE_MAX };

    // Gives back what it can of the host lane's pages, until held bytes are down to keep_bytes.
    cistern_status shrink(size_t keep_bytes, Patience patience = Patience::endless);

    // The same from the smallest holes up, sparing those that touch [from, to). It counts as moves.
    cistern_status shed(size_t keep_bytes, uintptr_t from, uintptr_t to);

    // The same for the whole segments in the host lane's bins or the fallback's. A driver's free
    // may wait for the device, so the lock is released over it. It returns only once the segments
    // that other threads are freeing have gone.
    cistern_status free_segments(Locked &locked, FreeBins &bins, size_t keep_bytes,
                                 Patience patience = Patience::endless);
    // The same for one segment of the host lane, which is one free span.
    cistern_status remove_segment(Locked &locked, Range *range);
    void wait_for_leaving_segments(Locked &locked) const {
        locked.wait_until([this] { return leaving_segments_ == 0; });
    }

    // Those for large blocks, since it opened.
    [[nodiscard]] size_t segments_taken() const { return segments_taken_; }
    [[nodiscard]] size_t segments_freed() const { return segments_freed_; }

    void count_move() {
        ++moved_pages_;
        config_.services.count_moved_page(config_.owner);
    }
    [[nodiscard]] size_t moved_pages() const { return moved_pages_; }

    // Of a page that is held, and mapped nowhere.
    [[nodiscard]] size_t orphan_bytes() const { return orphan_.size; }

    // Frees the tables of the ranges that were given back. No thread may be reading them.
    void free_retired();
    [[nodiscard]] bool has_retired() const { return !retired_.empty(); }

    bool is_scattered = false;  // its holes have called for small pages since the last trim

private:
    [[nodiscard]] Plan cheapest_plan(const Request &request, const Requester &requester,
                                     bool thorough) const;
    [[nodiscard]] cistern_status check_room(size_t bytes) const;
    cistern_status back(Fit &fit, const Request &request, size_t most_bytes, size_t rounding_bytes,
                        size_t extra_bytes, Lane &lane);
    cistern_status map_page(Span *&span, uintptr_t address, size_t size, Lane &lane);
    cistern_status add_segment(const Request &request, Lane &lane, FreeBins &bins, bool exact,
                               Fit &fit);
    void reserve_for(const Request &request, Range &range) const;
    [[nodiscard]] size_t least_segment_bytes(const Request &request) const;
    [[nodiscard]] bool keeps_outgrowing(size_t least_bytes) const;
    cistern_status take_addresses(size_t &size, void *&base);
    cistern_status add_reservation(void *base, size_t size, Range::Kind kind, FreeBins &vacant);
    cistern_status add_range(void *base, size_t size, Range::Kind kind, Span *&span);

    // The last page wholly in [from, to) that is neither in an alias nor pinned, or null.
    [[nodiscard]] Page *last_loose_page(const Range &range, uintptr_t from, uintptr_t to) const;
    [[nodiscard]] Range *find_idle_segment(const FreeBins &bins, Patience patience) const;
    cistern_status unmap_pages(Span *span, size_t keep_bytes, bool is_move);
    cistern_status release_page(const Page &page);
    // Ends the removal of a range that is one span. If the provider has refused, it comes back.
    cistern_status finish_removal(Range *range, cistern_status status);
    cistern_status release_orphan();
    void give_back_whole(Range &range);

    const Config &config_;
    Spans &spans_;
    Lane &host_lane_;
    FreeBins vacant_;
    FreeBins spilled_;
    support::List<Range> ranges_;
    support::List<Range> retired_;
    support::List<Range> spare_;
    size_t moved_pages_ = 0;
    // No smaller span can give anything back.
    size_t least_page_bytes_ = SIZE_MAX;
    size_t least_segment_bytes_ = SIZE_MAX;
    size_t leaving_segments_ = 0;
    size_t segments_taken_ = 0;
    size_t segments_freed_ = 0;
    size_t slab_segment_bytes_ = 0;
    Page orphan_{};  // unmapped, but the provider refused to release it
};

}  // namespace cistern::heap
