#include "pools/heap/invariants.hpp"

namespace cistern::heap {
namespace {

bool do_spans_tile(const Range &range) {
    uintptr_t address = kit::align_up(range.base, unit_bytes);
    for (const Span *span = range.first_span, *before = nullptr; span != nullptr;
         before = std::exchange(span, span->after)) {
        if (span->base != address || span->size == 0 || span->before != before ||
            span->range != &range)
            return false;
        address = span->end();
    }
    return address == kit::align_down(range.base + range.size, unit_bytes);
}

bool is_in_its_bins(const Span &span) {
    if (span.state != SpanState::free && span.state != SpanState::vacant) return true;
    const bool has_lanes_bins =
        span.state == SpanState::free && span.range->kind != Range::Kind::spill;
    return span.bins != nullptr && span.bins->holds(span) &&
           (!has_lanes_bins || span.bins == &span.lane->bins);
}

bool are_all_free(const Lane &lane) {
    bool is_right = true;
    lane.bins.visit_largest_first([&](const Span *span) {
        return is_right = span->state == SpanState::free && span->lane == &lane;
    });
    return is_right;
}

size_t overlap(uintptr_t begin, uintptr_t end, const Span &span) {
    return std::min(end, span.end()) - std::min({end, span.end(), std::max(begin, span.base)});
}

// Spans do not overlap, so a block that maps each of its lent spans once shares no byte.
bool maps_exactly_what_it_is_lent(const Span &block) {
    size_t lent_bytes = 0;
    for (const Span *lent = Aliases::lent_to(block); lent != nullptr; lent = lent->next) {
        size_t mapped_bytes = 0;
        for (const Page &page : block.range->pages) {
            const uintptr_t home = page.home + (std::max(page.address, block.base) - page.address);
            mapped_bytes += overlap(home, home + overlap(page.address, page.end(), block), *lent);
        }
        if (lent->state != SpanState::lent || mapped_bytes != lent->size) return false;
        lent_bytes += lent->size;
    }
    return lent_bytes == block.size;
}

}  // namespace

const char *find_broken_invariant(Locked &locked, const Parts &parts) {
    parts.backing.wait_for_leaving_segments(locked);
    size_t held_bytes = parts.backing.orphan_bytes();
    size_t page_bytes = 0;
    for (const Range *range : parts.backing.ranges()) {
        if (!do_spans_tile(*range)) return "spans tile each range";
        if (range->is_segment()) held_bytes += range->size;
        for (const Page &page : range->pages)
            page_bytes += page.home_range == nullptr ? page.size : 0;
    }
    if (held_bytes + page_bytes != parts.config.held_bytes())
        return "pages and segments add up to the held bytes";

    std::array<size_t, span_state_count> bytes{};
    size_t backed_bytes = 0;
    size_t slot_bytes = 0;
    bool are_binned = true;
    parts.visit_spans([&](const Span *span) {
        bytes[static_cast<size_t>(span->state)] += span->size;
        are_binned = are_binned && is_in_its_bins(*span);
        if (span->range->kind == Range::Kind::reservation && span->state != SpanState::vacant)
            backed_bytes += span->size;
        if (span->state != SpanState::slab) return;
        const Slab &slab = *span->range->index.slab_at(span->base);
        slot_bytes += size_t{slab.slot_count - slab.free_count} * slab.block_bytes;
    });
    for (const Lane *lane : parts.lanes.all()) are_binned = are_binned && are_all_free(*lane);
    if (!are_binned) return "bins hold exactly the free and vacant spans";
    if (backed_bytes != page_bytes) return "exactly the spans that are not vacant have pages";

    const auto bytes_in = [&](SpanState state) { return bytes[static_cast<size_t>(state)]; };
    if (bytes_in(SpanState::block) != parts.large.bytes()) return "large blocks add up";
    if (bytes_in(SpanState::slab) != parts.slabs.bytes() || slot_bytes != parts.slabs.taken_bytes())
        return "slabs and their slots add up";
    if (bytes_in(SpanState::pending) + parts.pending.small_bytes() != parts.pending.bytes())
        return "pending blocks add up";

    size_t aliased_bytes = 0;
    bool are_apart = true;
    parts.aliases.visit_blocks([&](const Span *block) {
        aliased_bytes += block->size;
        are_apart = are_apart && maps_exactly_what_it_is_lent(*block);
    });
    return are_apart && aliased_bytes == bytes_in(SpanState::lent)
               ? nullptr
               : "no two live blocks share a physical byte";
}

}  // namespace cistern::heap
