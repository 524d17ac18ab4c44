// The pool's memory, and the lending of its pages to jemalloc.
//
// jemalloc calls its hooks with its own locks held, so they never reach the provider, which may
// call malloc: they only lend and take back pages of the segments that are there.
#pragma once

#include <cistern/plugin/kit.hpp>

#include "pools/jemalloc/marks.hpp"
#include "src/support/immovable.hpp"
#include "src/support/list.hpp"

namespace cistern::jemalloc {

// One plain allocation, and the cookie of its range. Records are reused but not freed, so a second
// free that races a trim finds one that is not its own.
struct Segment {
    const cistern_range *range = nullptr;  // null once it has gone back
    void *memory = nullptr;
    size_t memory_bytes = 0;

    // The pages to lend; or the one block of a lone segment, which jemalloc never sees.
    uintptr_t base = 0;
    size_t size = 0;
    bool is_lone = false;
    Marks marks;

    uint64_t *lent = nullptr;  // a bit for each page
    size_t idle_bytes = 0;
    unsigned arena = 0;          // the one that has any of its pages
    size_t first_idle_page = 0;  // or before it

    Segment *previous = nullptr;
    Segment *next = nullptr;

    [[nodiscard]] size_t offset_of(const void *ptr) const {
        return reinterpret_cast<uintptr_t>(ptr) - base;
    }
};

// lend and take_back may be called at any time. All else needs the pool's lock.
class Segments : support::Immovable {
public:
    Segments(const cistern_pool_args &args, size_t page_bytes);
    // Memory that the provider will not take is left.
    ~Segments();

    // The largest block or alignment that is jemalloc's to serve. 0 under a tiny limit.
    [[nodiscard]] size_t largest_shared_bytes() const { return largest_shared_bytes_; }

    // Null if no segment has such a run of idle pages. jemalloc takes an extent's neighbours for
    // its own arena's, so a segment serves one arena at a time.
    void *lend(size_t size, size_t alignment, unsigned arena);
    void take_back(void *base, size_t size);

    // Of an address that is lent.
    [[nodiscard]] Segment &around(const void *ptr) const {
        return *static_cast<Segment *>(services_.range_find(owner_, ptr)->cookie);
    }

    // Adds a segment from which jemalloc can serve such a block.
    cistern_status grow(size_t size, size_t alignment, unsigned arena);
    cistern_status add_lone(size_t size, size_t alignment, Segment *&segment);
    // After a failure it is as it was.
    cistern_status remove(Segment *segment);
    // Removes those with no page lent. No thread may be in jemalloc, or reading their marks.
    cistern_status shrink(size_t keep_bytes);

    [[nodiscard]] const support::List<Segment> &shared() const { return shared_; }
    [[nodiscard]] const support::List<Segment> &lone() const { return lone_; }

private:
    size_t bytes_of(unsigned arena);
    cistern_status take(size_t bytes, Segment *&segment);
    cistern_status enter(Segment &segment);
    void abandon(Segment *segment);
    void retire(Segment *segment);
    void *lend_from(Segment &segment, size_t size, size_t alignment) const;
    [[nodiscard]] size_t lent_bits_bytes(const Segment &segment) const;

    const cistern_services &services_;
    cistern_pool *owner_;
    const cistern_provider_info &info_;
    const size_t page_bytes_;
    const size_t largest_step_bytes_;
    const size_t largest_shared_bytes_;

    kit::Lock pages_lock_;  // over the list shared_ and its pages; held for no call out
    support::List<Segment> shared_;
    support::List<Segment> lone_;
    support::List<Segment> spare_;
};

}  // namespace cistern::jemalloc
