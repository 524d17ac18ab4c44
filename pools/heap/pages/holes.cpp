#include "pools/heap/pages/holes.hpp"

namespace cistern::heap {
namespace {

Hole hole_around(Span *span, const Requester &requester) {
    Span *first = span;
    while (requester.can_take(first->before)) first = first->before;
    while (requester.can_take(span->after)) span = span->after;
    const PageTable &pages = span->range->pages;
    const Page &low = *pages.first_ending_after(first->base);
    const Page &high = *pages.first_ending_after(span->end() - 1);
    return {first, first->base, span->end(), low.address == first->base ? low.address : low.end(),
            high.end() == span->end() ? high.end() : high.address};
}

void sort_by_address(support::Array<Hole> &holes) {
    std::sort(holes.begin(), holes.end(),
              [](const Hole &one, const Hole &other) { return one.begin < other.begin; });
}

}  // namespace

cistern_status Holes::survey(const Request &request, const Requester &requester, bool thorough) {
    // Beyond those that a new alias could need, some in which an old one may lie.
    constexpr size_t further_holes = 96;
    size_t wanted = further_holes + 2 * request.size / config_.granule_bytes;
    holes_.clear();
    cistern_status status = CISTERN_OK;
    const auto add = [&](Span *span) {
        if (span->size < config_.granule_bytes / 2) return false;
        if (span->range->kind != Range::Kind::reservation || !requester.can_take(span)) return true;
        // Where addresses are scarce, an alias would take as many of them a second time.
        if (span->range->least_request_bytes != 0) return true;
        // The first large span of a run speaks for it.
        for (const Span *lower = span->before; requester.can_take(lower); lower = lower->before) {
            if (lower->size >= config_.granule_bytes / 2) return true;
        }
        const Hole hole = hole_around(span, requester);
        // One that lies inside a page can be joined to nothing.
        if (hole.pages_begin <= hole.pages_end) status = holes_.append(config_.services, hole);
        wanted = status != CISTERN_OK ? 0 : wanted - (thorough ? 0 : 1);
        return wanted != 0;
    };
    offers_.visit_richest_first([&](const Lane &lane) {
        lane.bins.visit_largest_first(add);
        return wanted != 0 && lane.offer.size >= config_.granule_bytes / 2;
    });
    CISTERN_TRY(status);
    sort_by_address(holes_);
    return CISTERN_OK;
}

size_t Holes::largest_bytes() const {
    size_t bytes = 0;
    for (const Hole &hole : holes_) bytes = std::max(bytes, hole.end - hole.begin);
    return bytes;
}

const Hole *Holes::best_head(size_t alignment) const {
    if (holes_.empty() || alignment > unit_bytes) return nullptr;
    return std::max_element(holes_.begin(), holes_.end(), [](const Hole &one, const Hole &other) {
        return one.head_bytes() < other.head_bytes();
    });
}

// The shortest that has this many bytes, or null.
const Hole *Holes::best_tail(size_t bytes) const {
    const Hole *best = nullptr;
    for (const Hole &hole : holes_) {
        if (hole.tail_bytes() >= bytes &&
            (best == nullptr || hole.tail_bytes() < best->tail_bytes()))
            best = &hole;
    }
    return best;
}

// A block can start in the middle of one page, and end in the middle of another.
size_t Holes::stitchable_bytes(size_t alignment) const {
    const Hole *head = best_head(alignment);
    size_t bytes = head == nullptr ? 0 : head->head_bytes();
    size_t tail_bytes = 0;
    for (const Hole &hole : holes_) {
        bytes += hole.page_bytes();
        tail_bytes = std::max(tail_bytes, hole.tail_bytes());
    }
    return bytes + tail_bytes;
}

// The pages that the bytes touch.
cistern_status Holes::add_strip(support::Array<Strip> &strips, const Hole &hole, uintptr_t from,
                                size_t bytes) const {
    Range *range = hole.first->range;
    const uintptr_t home = range->pages.first_ending_after(from)->address;
    const uintptr_t end = range->pages.first_ending_after(from + bytes - 1)->end();
    return strips.append(config_.services, {range, home, end - home});
}

// The largest holes go first: they are the likeliest to be idle again when such a block is wanted.
cistern_status Holes::plan(const Request &request, support::Array<Strip> &strips, size_t &offset) {
    std::sort(holes_.begin(), holes_.end(), [](const Hole &one, const Hole &other) {
        return one.page_bytes() != other.page_bytes() ? one.page_bytes() > other.page_bytes()
                                                      : one.begin < other.begin;
    });
    const auto choose = [&] {
        size_t wanted = request.size;
        offset = 0;
        const Hole *head = best_head(request.alignment);
        if (head != nullptr && head->head_bytes() != 0) {
            const size_t bytes = std::min(wanted, head->head_bytes());
            CISTERN_TRY(add_strip(strips, *head, head->pages_begin - bytes, bytes));
            offset = strips.begin()->size - bytes;
            wanted -= bytes;
        }
        for (const Hole *next = holes_.begin(); wanted != 0; ++next) {
            if (const Hole *tail = best_tail(wanted))
                return add_strip(strips, *tail, tail->pages_end, wanted);
            const size_t bytes = std::min(wanted, next->page_bytes());
            if (bytes != 0) CISTERN_TRY(add_strip(strips, *next, next->pages_begin, bytes));
            wanted -= bytes;
        }
        return CISTERN_OK;
    };
    const cistern_status status = choose();
    sort_by_address(holes_);
    return status;
}

}  // namespace cistern::heap
