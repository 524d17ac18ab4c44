// Lets threads on different streams take and free large blocks at once.
//
// A lane whose calls find the heap's lock held gets a booth: a lock, spare spans and a tally of its
// own. In it a thread may cut and merge that lane's free spans, and nothing else. That is safe
// beside another booth since a span keeps its struct for as long as it keeps its start, so that the
// two share only Span::before at a border, and the words of the index. Whoever takes the heap's
// lock takes every open booth too, and shuts those that are no longer worth that.
#pragma once

#include "pools/heap/blocks/cache_registry.hpp"

namespace cistern::heap {

struct alignas(64) Booth {
    Booth(const cistern_services &services, Lane &its_lane) : lane{its_lane}, spans{services} {}

    kit::Lock lock;

    Lane &lane;
    Spans spans;
    LargeBlocksOf<BlockIndex::Writers::several> large{spans};
    size_t calls = 0;  // since its last review
    size_t stops = 0;
    size_t credit = 0;  // calls that no miss has been set against
    Booth *previous = nullptr;
    Booth *next = nullptr;

    size_t held_up_count = 0;  // the open booths, if the lock's holder found any in use

    // Counts one. False if too many have held up other threads.
    bool affords_miss();
};

class Booths final : public HeapLock::Guests, support::Immovable {
public:
    Booths(const Config &config, HeapLock &lock, Spans &spans, LargeBlocks &large,
           CacheRegistry &caches)
        : config_{config}, lock_{lock}, spans_{spans}, large_{large}, caches_{caches} {}
    ~Booths();

    // With no memory for one, the lane does without.
    void open(const Locked &locked, Lane &lane);

    void stop() override;
    void restart() override;

private:
    void even_out_spare(Booth &booth, size_t least, size_t most);

    const Config &config_;
    HeapLock &lock_;
    Spans &spans_;
    LargeBlocks &large_;
    CacheRegistry &caches_;
    support::List<Booth> open_;
    support::List<Booth> shut_;  // a thread may still be about to look into one
};

}  // namespace cistern::heap
