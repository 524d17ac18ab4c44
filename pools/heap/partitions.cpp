#include "pools/heap/partitions.hpp"

namespace cistern::heap {
namespace {

// CISTERN_BUSY has no message yet.
cistern_status restore_span(Parts &parts, Lane &partition, const Range &range, uintptr_t address,
                            size_t size, size_t alignment) {
    const Request request = block_request(parts.config, size, alignment);
    if (request.lead_from(address) != 0) return CISTERN_BUSY;
    const Requester requester{partition, nullptr, false};
    Span *span = nullptr;
    if (range.kind == Range::Kind::aliases) {
        CISTERN_TRY(parts.aliases.restore(address, request.size, requester, span));
    } else {
        const Fit fit = fit_in(partition, address, request.size);
        if (fit.first == nullptr) return CISTERN_BUSY;
        CISTERN_TRY(take(parts.spans, fit, request.size, requester, span));
    }
    keep_for_graph(*span, partition);
    parts.large.hand_out(span, alignment);
    return CISTERN_OK;
}

}  // namespace

cistern_status restore_block(const Locked & /*locked*/, Parts &parts, const Capture &partition,
                             const Range &range, uintptr_t address, size_t size, size_t alignment) {
    const Slot slot = range.contains(address) ? range.index.slot_at(address) : Slot{};
    cistern_status status = CISTERN_BUSY;
    if (slot.slab == nullptr) {
        status = restore_span(parts, *partition.origin, range, address, size, alignment);
    } else if (slot.slab->lane == partition.slab_lane && size <= slot.slab->block_bytes &&
               address % alignment == 0 && parts.slabs.restore(slot)) {
        status = CISTERN_OK;
    }
    if (status != CISTERN_BUSY) return status;
    return parts.config.services.fail(
        status, "%s: the partition has no idle block of %zu bytes at %p", parts.config.info.name,
        size, reinterpret_cast<void *>(address));
}

void release_partition(const Locked & /*locked*/, Parts &parts, Capture *partition) {
    const Lane &slab_lane = *partition->slab_lane;
    parts.captures.release(partition);
    for (const support::List<Slab> &slabs : slab_lane.partial_slabs) {
        for (Slab *slab : slabs) parts.slabs.dissolve_if_due(slab);
    }
    parts.pending.collect();
}

}  // namespace cistern::heap
