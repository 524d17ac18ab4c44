// A list of the larger runs of idle memory that one requester can take, for a request that fits in
// none.
#pragma once

#include "pools/heap/space/offers.hpp"

namespace cistern::heap {

// Its whole pages are [pages_begin, pages_end). Before and after them it may have a part of one.
struct Hole {
    Span *first;
    uintptr_t begin;
    uintptr_t end;
    uintptr_t pages_begin;
    uintptr_t pages_end;

    [[nodiscard]] size_t head_bytes() const { return pages_begin - begin; }
    [[nodiscard]] size_t page_bytes() const { return pages_end - pages_begin; }
    [[nodiscard]] size_t tail_bytes() const { return end - pages_end; }
};

// Pages that are neighbours at home, and so in an alias too.
struct Strip {
    Range *range;
    uintptr_t home;
    size_t size;
};

class Holes : support::Immovable {
public:
    Holes(const Config &config, Offers &offers) : config_{config}, offers_{offers} {}
    ~Holes() { holes_.close(config_.services); }

    // Lists them anew: unless thorough, only the largest. The list holds until a span changes,
    // except by being carved out of a hole.
    cistern_status survey(const Request &request, const Requester &requester,
                          bool thorough = false);

    // By address, from the first that ends after this one.
    [[nodiscard]] const Hole *from(uintptr_t address) const {
        return std::partition_point(holes_.begin(), holes_.end(),
                                    [address](const Hole &hole) { return hole.end <= address; });
    }
    [[nodiscard]] const Hole *end() const { return holes_.end(); }

    [[nodiscard]] size_t largest_bytes() const;

    // The largest block that could be stitched together from them.
    [[nodiscard]] size_t stitchable_bytes(size_t alignment) const;

    // The strips for a block, which fits, and its offset in the first of them.
    cistern_status plan(const Request &request, support::Array<Strip> &strips, size_t &offset);

private:
    [[nodiscard]] const Hole *best_head(size_t alignment) const;
    [[nodiscard]] const Hole *best_tail(size_t bytes) const;
    cistern_status add_strip(support::Array<Strip> &strips, const Hole &hole, uintptr_t from,
                             size_t bytes) const;

    const Config &config_;
    Offers &offers_;
    support::Array<Hole> holes_;
};

}  // namespace cistern::heap
