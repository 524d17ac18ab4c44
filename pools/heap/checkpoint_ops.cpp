#include "pools/heap/checkpoint_ops.hpp"

#include "pools/heap/partitions.hpp"
#include "pools/heap/supply/usage.hpp"

namespace cistern::heap {
namespace {

uintptr_t address_of(const cistern_block_record &block) {
    return reinterpret_cast<uintptr_t>(block.base);
}

// Of the block, or of its slab.
uintptr_t start_of(const cistern_block_record &block) {
    return address_of(block) - block.slab_offset;
}

size_t lowest_bit(size_t value) {
    return value & (~value + 1);
}

}  // namespace

void walk_blocks(const Locked & /*locked*/, Parts &parts,
                 void (*visit)(const cistern_block_record *, void *), void *data) {
    const StoppedCaches stopped{parts.caches, nullptr};
    parts.caches.drain();
    const auto report = [&](uintptr_t base, cistern_block_record block) {
        block.struct_size = sizeof block;
        block.base = reinterpret_cast<void *>(base);
        visit(&block, data);
    };
    parts.pending.visit_kept_for_graphs([&](const Block &kept) {
        report(kept.address(), {.size = kept.size(), .alignment = 1, .is_kept_for_graph = 1});
    });
    for (const Lane *lane : parts.lanes.all()) {
        if (!lane->is_partition) continue;
        visit_idle_memory(*lane, [&](uintptr_t base, size_t size) {
            report(base,
                   {.size = size, .alignment = 1, .is_kept_for_graph = CISTERN_KEPT_FOR_PARTITION});
        });
    }
    parts.visit_spans([&](const Span *span) {
        if (span->state == SpanState::block)
            report(span->base,
                   {.size = span->size, .alignment = size_t{1} << span->alignment_shift});
        if (span->state != SpanState::slab) return;
        Slab &slab = *span->range->index.slab_at(span->base);
        for (uint32_t slot = 0; slot < slab.slot_count; ++slot) {
            if (slab.state(slot) == SlotState::idle) continue;
            // A small block's size was rounded to its alignment.
            report(slab.address_of(slot), {.size = slab.block_bytes,
                                           .alignment = lowest_bit(slab.block_bytes),
                                           .slab_offset = slab.address_of(slot) - span->base,
                                           .slab_size = span->size});
        }
    });
}

cistern_status Placer::place(Records blocks) {
    // Its own reservations are the likeliest to be in the way.
    CISTERN_TRY(reclaimer_.give_back_idle(locked_, nullptr, 0));
    reclaimer_.free_spare_bookkeeping(locked_, nullptr);
    return place_all(blocks, 0, nullptr);
}

cistern_status Placer::place_together(Supplier &supplier, Records blocks, uintptr_t &shift) {
    const uintptr_t begin = start_of(*blocks.front());
    size_t size = 0;
    size_t alignment = config_.spacing_bytes;
    for (const cistern_block_record *block : blocks) {
        CISTERN_TRY(check_cut(*block));
        const Request request = request_for(*block);
        if (config_.has_lone_blocks || request.size != std::max(block->size, block->slab_size))
            return config_.services.fail(CISTERN_UNSUPPORTED, "this pool sets them apart");
        size = start_of(*block) - begin + request.size;
        alignment = std::max({alignment, request.alignment, block->alignment});
    }
    const size_t lead_bytes = begin % alignment;
    if (std::max(size, alignment) > config_.largest_block_bytes())
        return refuse_size(locked_, parts_, size);
    // As for a slab, the room is in no alias. It is free again for the blocks to be cut from.
    Span *room = nullptr;
    CISTERN_TRY(supplier.take_span(locked_, {.lane = &parts_.lanes.host()},
                                   {lead_bytes + size, alignment, true}, room));
    shift = room->base + lead_bytes - begin;
    return place_all(blocks, shift, parts_.spans.release(room, parts_.lanes.host(), 0));
}

cistern_status Placer::check_cut(const cistern_block_record &block) const {
    const size_t cell_bytes = config_.cell_bytes;
    const SizeClass size_class = class_of(std::min(block.size, cell_bytes));
    if (block.slab_size == 0
            ? start_of(block) % unit_bytes == 0
            : size_of(size_class) == block.size && start_of(block) % cell_bytes == 0 &&
                  parts_.slabs.is_span_bytes(block.slab_size, size_class))
        return CISTERN_OK;
    return config_.services.fail(CISTERN_UNSUPPORTED,
                                 "this pool cuts no block of %zu bytes at %p; use a heap "
                                 "with the same limit as the one that was saved",
                                 block.size, block.base);
}

// For the block, or for its slab.
Request Placer::request_for(const cistern_block_record &block) const {
    return block.slab_size == 0 ? block_request(config_, block.size, 1)
                                : Request{block.slab_size, config_.cell_bytes, true};
}

// last is any span that is near them, or null.
cistern_status Placer::place_all(Records blocks, uintptr_t shift, Span *last) {
    size_t placed = 0;
    cistern_status status = CISTERN_OK;
    while (status == CISTERN_OK && placed < blocks.size())
        status = place_first(blocks.subspan(placed), shift, last, placed);
    if (status == CISTERN_OK) return status;
    for (const Range *range : parts_.backing.ranges()) {
        for (const cistern_block_record *block : blocks.first(placed)) {
            if (const uintptr_t base = address_of(*block) + shift; range->contains(base))
                reclaimer_.free(locked_, {.lane = &parts_.lanes.host()},
                                range->index.block_at(base));
        }
    }
    return status;
}

// One large block, or all that are in one slab. last becomes its span.
cistern_status Placer::place_first(Records blocks, uintptr_t shift, Span *&last, size_t &placed) {
    const cistern_block_record &first = *blocks.front();
    const uintptr_t base = start_of(first);
    CISTERN_TRY(check_cut(first));
    if (first.size > config_.largest_block_bytes()) return refuse_size(locked_, parts_, first.size);
    CISTERN_TRY(take_at(base + shift, request_for(first), blocks, last));
    if (first.slab_size == 0) {
        parts_.large.hand_out(last, first.alignment);
        ++placed;
        return CISTERN_OK;
    }
    const SizeClass size_class = class_of(first.size);
    CISTERN_TRY(parts_.slabs.create(last, size_class, parts_.lanes.host()));
    Slab *slab = Slabs::claim(parts_.lanes.host(), size_class);
    const size_t before = placed;
    for (const cistern_block_record *block : blocks) {
        size_t slot = 0;
        if (block->size != first.size || address_of(*block) - base >= first.slab_size ||
            !slab->starts_at(address_of(*block) - base, slot))
            break;
        slab->set_state(slot, SlotState::live);
        ++placed;
    }
    parts_.slabs.take_live(slab);
    parts_.slabs.unclaim(slab);
    if (placed != before) return CISTERN_OK;
    return config_.services.fail(CISTERN_UNSUPPORTED, "the block at %p does not fit its slab",
                                 first.base);
}

// span starts as any span, or null. Where the addresses are not the pool's yet, it reserves
// them together with those of the later blocks that are near.
cistern_status Placer::take_at(uintptr_t base, const Request &request, Records later, Span *&span) {
    const Range *range = span != nullptr && span->range->contains(base)
                             ? span->range
                             : parts_.backing.ranges().first();
    while (range != nullptr && !range->contains(base)) range = range->next;
    if (range == nullptr) {
        constexpr size_t near_bytes = size_t{1} << 30;
        uintptr_t end = base + request.size;
        for (const cistern_block_record *block : later) {
            const uintptr_t start = start_of(*block);
            if (start > end && start - end > near_bytes) break;
            end = std::max(end,
                           start + std::max({block->size, block->slab_size, config_.cell_bytes}));
        }
        const uintptr_t start = kit::align_down(base, config_.step_bytes());
        const size_t size = kit::align_up(end - start, config_.step_bytes());
        if (size > UINTPTR_MAX - start)
            return config_.services.fail(CISTERN_BUSY, "the last page cannot be reserved");
        CISTERN_TRY(parts_.backing.reserve_at(start, size));
        range = parts_.backing.ranges().first();
    }
    const Requester requester{parts_.lanes.host(), nullptr, false};
    const Fit fit =
        fit_at(span != nullptr && span->range == range ? span : range->first_span, base);
    Backing::Plan plan = Backing::plan_at(fit, request.size, requester);
    if (range->kind == Range::Kind::aliases || range->kind == Range::Kind::spill ||
        plan.fit.first == nullptr) {
        return config_.services.fail(CISTERN_BUSY,
                                     "the pool has another use for the addresses at %p",
                                     reinterpret_cast<void *>(base));
    }
    CISTERN_TRY(parts_.backing.grow(request, requester.lane, true, 0, plan));
    return take(parts_.spans, plan.fit, request.size, requester, span);
}

}  // namespace cistern::heap
