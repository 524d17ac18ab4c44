#include "pools/heap/heap.hpp"

#include "pools/common/try.hpp"

namespace cistern::heap {

[[gnu::noinline]] cistern_status Heap::alloc_slowly(Caller caller, size_t size, size_t alignment,
                                                    void **ptr) {
    const std::lock_guard lock{lock_};
    if (size > environment_.largest_block_bytes || alignment > span_size_bound / 4)
        return refuse_size(size);
    CISTERN_TRY(find_lane(caller));
    cistern_status status = try_alloc(caller, size, alignment, ptr);
    if (status == CISTERN_OUT_OF_MEMORY) status = wait_and_retry(caller, size, alignment, ptr);
    if (status == CISTERN_OUT_OF_MEMORY) status = alloc_spilled(caller, size, alignment, ptr);
    return status == CISTERN_OK ? status : explain(status, size);
}

cistern_status Heap::try_alloc(const Caller &caller, size_t size, size_t alignment, void **ptr) {
    const size_t cell_bytes = environment_.cell_bytes();
    if (const size_t rounded = kit::align_up(size, alignment);
        rounded <= cell_bytes && !environment_.has_lone_blocks) {
        // Where there is no room for a whole slab, there may be for one cell.
        const cistern_status status = alloc_small(caller, class_of(rounded), ptr);
        if (status != CISTERN_OUT_OF_MEMORY) return status;
    }
    Span *span = nullptr;
    CISTERN_TRY(take_span(caller, block_request(size, alignment), span));
    *ptr = large_.hand_out(span, alignment);
    return CISTERN_OK;
}

Request Heap::block_request(size_t size, size_t alignment) const {
    return {.size = std::max(kit::align_up(size, environment_.spacing_bytes),
                             environment_.cell_bytes()),
            .alignment = std::max(alignment, unit_bytes),
            .is_alone = environment_.has_lone_blocks};
}

cistern_status Heap::alloc_spilled(const Caller &caller, size_t size, size_t alignment,
                                   void **ptr) {
    Span *span = nullptr;
    Request request = block_request(size, alignment);
    request.is_alone = (environment_.info.flags & CISTERN_PROVIDER_MIGRATES_WHOLE) != 0;
    cistern_status status = backing_.spill(request, span);
    if (status == CISTERN_OUT_OF_MEMORY) {
        CISTERN_TRY(backing_.free_segments(backing_.spill_lane(), 0, lock_));
        status = backing_.spill(request, span);
    }
    if (status != CISTERN_OK) return status == CISTERN_UNSUPPORTED ? CISTERN_OUT_OF_MEMORY : status;
    keep_for_graph(*span, *caller.lane);
    *ptr = large_.hand_out(span, alignment);
    return CISTERN_OK;
}

cistern_status Heap::alloc_small(const Caller &caller, SizeClass size_class, void **ptr) {
    const auto take_slot = [&]() -> void * {
        if (caller.cache != nullptr)
            return caches_.refill_and_take(*caller.thread, *caller.cache, size_class);
        Slab *slab = Slabs::claim(*caller.lane, size_class);
        if (slab == nullptr) return nullptr;
        const uint32_t slot = *slabs_.take(slab, 1);
        slab->set_state(slot, SlotState::live);
        slabs_.unclaim(slab);
        return reinterpret_cast<void *>(slab->address_of(slot));
    };
    if ((*ptr = take_slot()) != nullptr) return CISTERN_OK;

    Span *span = nullptr;
    cistern_status status = take_span(
        caller, {slabs_.span_bytes(*caller.lane, size_class), environment_.cell_bytes(), true},
        span);
    if (status == CISTERN_OK) status = slabs_.create(span, size_class, *caller.lane);
    if (status == CISTERN_OUT_OF_MEMORY) CISTERN_TRY(adopt_slab(caller, size_class));
    return (*ptr = take_slot()) != nullptr ? CISTERN_OK : status;
}

cistern_status Heap::take_span(const Caller &caller, const Request &request, Span *&span) {
    const FreeBins &bins = caller.lane->bins;
    Span *fit = bins.find(request.size);
    if (fit != nullptr && !request.fits(*fit, *fit))
        fit = bins.find(request.size + request.alignment - unit_bytes);
    if (fit == nullptr || !request.fits(*fit, *fit)) {
        CISTERN_TRY(supply(caller, request, span));
    } else if (is_part_of_hole(*fit) && caller.lane->capture == nullptr) {
        CISTERN_TRY(take(spans_, best_hole_from(fit, request), request.size, caller.taker(), span));
    } else {
        CISTERN_TRY(spans_.prepare());
        span = spans_.carve({fit, request.start_from(fit->base)}, request.size);
    }
    keep_for_graph(*span, *caller.lane);
    return CISTERN_OK;
}

[[gnu::noinline]] cistern_status Heap::free_slowly(Caller caller, const cistern_range *range,
                                                   void *ptr) {
    const std::lock_guard lock{lock_};
    CISTERN_TRY(find_lane(caller));
    const Block block = block_at(range, ptr);
    if (!block.exists()) return CISTERN_UNKNOWN_POINTER;
    if (caller.is_captured) CISTERN_TRY(prepare_free_in_capture(caller, block));
    Timeline &timeline = caller.lane->timeline;
    if (timeline.kind() == Timeline::Kind::eager) CISTERN_TRY(timeline.record(caller.stream));
    CISTERN_TRY(free_block(caller, block));
    // If this fails, the memory just stays pending until the capture ends.
    if (timeline.is_held_off() && timeline.owes_record()) timeline.record(caller.stream);
    check_idle_limit(caller.thread);
    return CISTERN_OK;
}

cistern_status Heap::free_block(const Caller &caller, const Block &block) {
    Lane &lane = *caller.lane;
    if (Span *span = block.span) {
        if (belongs_in(*span, lane) && can_rejoin(*span, lane)) {
            large_.take_back(span, lane);
            return CISTERN_OK;
        }
        const size_t size = span->size;
        CISTERN_TRY(park(caller, block));
        large_.note_gone(size);
        return CISTERN_OK;
    }
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the block exists
    Slab &slab = *block.slot.slab;
    if (slab.state(block.slot.index) != SlotState::live || slab.lane != &lane)
        return park(caller, block);
    if (caller.cache != nullptr) {
        caches_.make_room_and_put(*caller.thread, *caller.cache, block.slot);
    } else {
        slab.set_state(block.slot.index, SlotState::idle);
        slabs_.give_back(block.slot);
    }
    return CISTERN_OK;
}

cistern_status Heap::park(const Caller &caller, const Block &block) {
    // A block can still be freed after a reset of the device, when no stream can be asked.
    const cistern_status collected =
        parking_.is_collect_due() ? collect(Timeline::Wanted::tags_only) : CISTERN_OK;
    if (collected != CISTERN_UNAVAILABLE) CISTERN_TRY(collected);
    return parking_.free(block, caller.taker());
}

void *Heap::attach() {
    const std::lock_guard lock{lock_};
    return caches_.create(lanes_.host());
}

void Heap::detach(void *thread) {
    const std::lock_guard lock{lock_};
    caches_.destroy(static_cast<ThreadCache *>(thread));
}

}  // namespace cistern::heap
