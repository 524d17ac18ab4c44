// What a partition needs beyond the lane of a capture. See cistern/partition.h.
#pragma once

#include "pools/heap/supply/parts.hpp"

namespace cistern::heap {

cistern_status restore_block(const Locked &locked, Parts &parts, const Capture &partition,
                             const Range &range, uintptr_t address, size_t size, size_t alignment);

void release_partition(const Locked &locked, Parts &parts, Capture *partition);

// Calls visit(base, size) on all that a partition's lane has given out and got back.
template <typename Visit>
void visit_idle_memory(const Lane &partition, Visit visit) {
    partition.bins.visit_largest_first([&](const Span *span) {
        if (!partition.timeline.has_passed(span->tag)) visit(span->base, span->size);
        return true;
    });
    for (const support::List<Slab> &slabs : partition.partial_slabs) {
        for (Slab *slab : slabs) Slabs::visit_free_runs(*slab, visit);
    }
}

}  // namespace cistern::heap
