#include "pools/common/try.hpp"
#include "pools/heap/heap.hpp"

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

void Heap::walk(void (*visit)(const cistern_block_record *, void *), void *data) {
    const std::lock_guard lock{lock_};
    const StoppedCaches stopped{caches_, nullptr};
    caches_.drain();
    const auto report = [&](uintptr_t base, size_t size, size_t alignment, const Span *slab) {
        const cistern_block_record block{sizeof block,
                                         reinterpret_cast<void *>(base),
                                         size,
                                         alignment,
                                         slab == nullptr ? 0 : base - slab->base,
                                         slab == nullptr ? 0 : slab->size,
                                         0};
        visit(&block, data);
    };
    const auto report_large = [&](const Span *span) {
        if (span->state == SpanState::block)
            report(span->base, span->size, size_t{1} << span->alignment_shift, nullptr);
    };
    windows_.visit_blocks(report_large);
    parking_.visit_kept_for_graphs([&](const Block &kept) {
        const cistern_block_record block{
            sizeof block, reinterpret_cast<void *>(kept.address()), kept.size(), 1, 0, 0, 1};
        visit(&block, data);
    });
    for (const Range *range : backing_.ranges()) {
        for (const Span *span = range->first_span; span != nullptr; span = span->after) {
            report_large(span);
            Slab *slab =
                span->state == SpanState::slab ? range->index.slab_at(span->base) : nullptr;
            // A small block's size was rounded to its alignment.
            for (uint32_t slot = 0; slab != nullptr && slot < slab->slot_count; ++slot) {
                if (slab->state(slot) != SlotState::idle)
                    report(slab->address_of(slot), slab->block_bytes, lowest_bit(slab->block_bytes),
                           span);
            }
        }
    }
}

int32_t Heap::keep_alignment(const cistern_range *range, void *ptr, size_t alignment) {
    const std::lock_guard lock{lock_};
    const Block block = block_at(range, ptr);
    if (block.span == nullptr) return block.exists() && block.size() % alignment == 0 ? 1 : 0;
    block.span->alignment_shift =
        std::max(block.span->alignment_shift, static_cast<uint8_t>(std::countr_zero(alignment)));
    return 1;
}

cistern_status Heap::place(const cistern_block_record *const *blocks, size_t count) {
    const std::lock_guard lock{lock_};
    // Its own reservations are the likeliest to be in the way.
    CISTERN_TRY(give_back_idle(nullptr, 0));

    free_spare_bookkeeping(nullptr);

    return place_all({blocks, count}, 0, nullptr);
}

cistern_status Heap::place_together(const cistern_block_record *const *blocks, size_t count,
                                    uintptr_t *shift) {
    const std::lock_guard lock{lock_};
    const Records all{blocks, count};
    const uintptr_t begin = start_of(*all.front());
    size_t size = 0;
    size_t alignment = environment_.spacing_bytes;
    for (const cistern_block_record *block : all) {
        CISTERN_TRY(check_cut(*block));
        const Request request = request_for(*block);
        if (environment_.has_lone_blocks || request.size != std::max(block->size, block->slab_size))
            return environment_.services.fail(CISTERN_UNSUPPORTED, "this pool sets them apart");
        size = start_of(*block) - begin + request.size;
        alignment = std::max({alignment, request.alignment, block->alignment});
    }
    const size_t lead_bytes = begin % alignment;
    if (std::max(size, alignment) > environment_.largest_block_bytes) return refuse_size(size);
    // As for a slab, the room is in no window. It is free again for the blocks to be cut from.
    Span *room = nullptr;
    CISTERN_TRY(take_span({.lane = &lanes_.host()}, {lead_bytes + size, alignment, true}, room));
    *shift = room->base + lead_bytes - begin;
    return place_all(all, *shift, spans_.release(room, SpanState::free, lanes_.host(), 0));
}

cistern_status Heap::check_cut(const cistern_block_record &block) const {
    const size_t cell_bytes = environment_.cell_bytes();
    const SizeClass size_class = class_of(std::min(block.size, cell_bytes));
    if (block.slab_size == 0
            ? start_of(block) % unit_bytes == 0
            : size_of(size_class) == block.size && start_of(block) % cell_bytes == 0 &&
                  slabs_.is_span_bytes(block.slab_size, size_class))
        return CISTERN_OK;
    return environment_.services.fail(CISTERN_UNSUPPORTED,
                                      "this pool cuts no block of %zu bytes at %p; use a heap "
                                      "with the same limit as the one that was saved",
                                      block.size, block.base);
}

// For the block, or for its slab.
Request Heap::request_for(const cistern_block_record &block) const {
    return block.slab_size == 0 ? block_request(block.size, 1)
                                : Request{block.slab_size, environment_.cell_bytes(), true};
}

// last is any span that is near them, or null.
cistern_status Heap::place_all(Records blocks, uintptr_t shift, Span *last) {
    size_t placed = 0;
    cistern_status status = CISTERN_OK;
    while (status == CISTERN_OK && placed < blocks.size())
        status = place_first(blocks.subspan(placed), shift, last, placed);
    if (status == CISTERN_OK) return status;
    for (const Range *range : backing_.ranges()) {
        for (const cistern_block_record *block : blocks.first(placed)) {
            if (const uintptr_t base = address_of(*block) + shift; range->contains(base))
                free_block({.lane = &lanes_.host()}, range->index.block_at(base));
        }
    }
    return status;
}

// One large block, or all that are in one slab. last becomes its span.
cistern_status Heap::place_first(Records blocks, uintptr_t shift, Span *&last, size_t &placed) {
    const cistern_block_record &first = *blocks.front();
    const uintptr_t base = start_of(first);
    CISTERN_TRY(check_cut(first));
    if (first.size > environment_.largest_block_bytes) return refuse_size(first.size);
    CISTERN_TRY(take_at(base + shift, request_for(first), blocks, last));
    if (first.slab_size == 0) {
        large_.hand_out(last, first.alignment);
        ++placed;
        return CISTERN_OK;
    }
    const SizeClass size_class = class_of(first.size);
    CISTERN_TRY(slabs_.create(last, size_class, lanes_.host()));
    Slab *slab = Slabs::claim(lanes_.host(), size_class);
    const size_t before = placed;
    for (const cistern_block_record *block : blocks) {
        size_t slot = 0;
        if (block->size != first.size || address_of(*block) - base >= first.slab_size ||
            !slab->starts_at(address_of(*block) - base, slot))
            break;
        slab->set_state(slot, SlotState::live);
        ++placed;
    }
    slabs_.take_live(slab);
    slabs_.unclaim(slab);
    if (placed != before) return CISTERN_OK;
    return environment_.services.fail(CISTERN_UNSUPPORTED, "the block at %p does not fit its slab",
                                      first.base);
}

// span starts as any span, or null. Where the addresses are not the pool's yet, it reserves
// them together with those of the later blocks that are near.
cistern_status Heap::take_at(uintptr_t base, const Request &request, Records later, Span *&span) {
    const Range *range =
        span != nullptr && span->range->contains(base) ? span->range : backing_.ranges().first();
    while (range != nullptr && !range->contains(base)) range = range->next;
    if (range == nullptr) {
        constexpr size_t near_bytes = size_t{1} << 30;
        uintptr_t end = base + request.size;
        for (const cistern_block_record *block : later) {
            const uintptr_t start = start_of(*block);
            if (start > end && start - end > near_bytes) break;
            end = std::max(
                end, start + std::max({block->size, block->slab_size, environment_.cell_bytes()}));
        }
        const uintptr_t start = kit::align_down(base, environment_.step_bytes);
        const size_t size = kit::align_up(end - start, environment_.step_bytes);
        if (size > UINTPTR_MAX - start)
            return environment_.services.fail(CISTERN_BUSY, "the last page cannot be reserved");
        CISTERN_TRY(backing_.reserve_at(start, size));
        range = backing_.ranges().first();
    }
    const Taker taker{lanes_.host(), nullptr, false};
    Backing::Plan plan{
        place_at(span != nullptr && span->range == range ? span : range->first_span, base), 0};
    for (const Span *part = plan.place.first;; part = part->after) {
        if (range->kind == Range::Kind::windows || range->kind == Range::Kind::spill ||
            part == nullptr || (part->state != SpanState::vacant && !taker.can_take(part))) {
            return environment_.services.fail(CISTERN_BUSY,
                                              "the pool has another use for the addresses at %p",
                                              reinterpret_cast<void *>(base));
        }
        if (request.fits(base, part->end())) break;
    }
    CISTERN_TRY(backing_.grow(request, taker.lane, true, 0, plan));
    return take(spans_, plan.place, request.size, taker, span);
}

// A lane's events belong to the old device, and so does what the default stream meant.
cistern_status Heap::rebind(const cistern_pool_args *args) {
    const std::lock_guard lock{lock_};
    const auto is_streams = [this](const Lane *lane) {
        return lane != &lanes_.host() && lane->capture == nullptr;
    };
    {
        const StoppedCaches stopped{caches_, nullptr};
        for (const Lane *lane : lanes_.all()) {
            if (is_streams(lane)) caches_.remove_lane(*lane);
        }
    }
    for (Lane *lane : lanes_.all()) {
        if (!is_streams(lane)) continue;
        lane->timeline.tag_of_frees();
        CISTERN_TRY(lane->timeline.wait(lock_, true));
    }
    for (Lane *lane : lanes_.all()) {
        if (!is_streams(lane)) continue;
        if (lane->has_stream()) lanes_.close(*lane);
        lane->timeline.destroy_events();
    }
    environment_.bind_streams(*args);
    return CISTERN_OK;
}

}  // namespace cistern::heap
