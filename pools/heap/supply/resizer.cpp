#include "pools/heap/supply/resizer.hpp"
#include "pools/heap/pages/growth_policy.hpp"

namespace cistern::heap {

cistern_status Resizer::resize(Span *block, const cistern_resize &asked, void *&ptr) {
    if (asked.size > config_.largest_block_bytes()) return CISTERN_UNSUPPORTED;
    const Request request = block_request(config_, asked.size, asked.alignment);
    const bool is_own_span = block->range->kind == Range::Kind::reservation ||
                             block->range->kind == Range::Kind::segment;
    const bool is_better_elsewhere =
        asked.size <= config_.cell_bytes / 2 || !request.suits(*block->range, block->size);
    if (!is_own_span || block->lane->capture != nullptr || request.is_alone ||
        (is_better_elsewhere && asked.copy != nullptr) ||
        parts_.pending.is_recorded_in_graph(*block))
        return CISTERN_UNSUPPORTED;
    const size_t alignment = std::max(size_t{1} << block->alignment_shift, asked.alignment);
    const size_t old_bytes = block->size;
    cistern_status status = request.size <= old_bytes ? shrink(block, request.size)
                                                      : grow(block, request.size, asked, false);
    if (status == CISTERN_OUT_OF_MEMORY && request.size > old_bytes) {
        CISTERN_TRY(reclaimer_.give_back_idle(locked_, self_, 0));
        status = grow(block, request.size, asked, true);
    }
    reclaimer_.free_retired_tables(locked_, self_);
    CISTERN_TRY(status);
    ptr = parts_.large.hand_out(
        block, block->base == reinterpret_cast<uintptr_t>(ptr) ? alignment : asked.alignment);
    return CISTERN_OK;
}

// These leave the block withdrawn if they succeed, and else as it was.

cistern_status Resizer::shrink(Span *block, size_t size) {
    CISTERN_TRY(parts_.spans.prepare());
    parts_.large.withdraw(block);
    if (size == block->size) return CISTERN_OK;
    // The work of the owner before may still touch the rest.
    const bool is_ready = block->lane->timeline.has_passed(block->tag);
    Span *rest = parts_.spans.cut_back(block, size);
    rest->needs_slow_free = false;
    parts_.spans.release(rest, is_ready ? parts_.lanes.host() : *block->lane,
                         is_ready ? 0 : block->tag);
    return CISTERN_OK;
}

cistern_status Resizer::grow(Span *&block, size_t size, const cistern_resize &asked,
                             bool is_pressed) {
    const size_t more_bytes = size - block->size;
    const auto plan_in_place = [&] {
        return Backing::plan_at({block->after, block->end()}, more_bytes, host());
    };
    if (plan_in_place().fit.first == nullptr && !parts_.lanes.has_all_passed())
        CISTERN_TRY(reclaimer_.collect(locked_));
    if (const Backing::Plan plan = plan_in_place(); plan.fit.first != nullptr) {
        if (!is_pressed) CISTERN_TRY(afford(*block, size, plan.missing_bytes));
        return extend(block, size, is_pressed);
    }
    if (asked.copy == nullptr || asked.alignment > config_.granule_bytes ||
        (!is_pressed && has_hole_for(*block, size)))
        return CISTERN_UNSUPPORTED;
    Inside inside{};
    CISTERN_TRY(find_movable(*block, inside));
    if (!is_pressed) CISTERN_TRY(afford(*block, size, size - (inside.end - inside.begin)));
    return relocate(block, size, inside, asked);
}

// A copy into one costs less than new pages, and adds none.
bool Resizer::has_hole_for(const Span &block, size_t size) {
    const Request request{size, size_t{1} << block.alignment_shift};
    return parts_.search.best_run(request, host(), false).first != nullptr;
}

// Beyond the budget, the block goes into a hole, or else idle pages make way.
cistern_status Resizer::afford(const Span &block, size_t size, size_t missing_bytes) {
    const size_t used_bytes = parts_.large.bytes() + size - block.size;
    const size_t budget_bytes = growth::budget_bytes(config_, parts_.peak_bytes_with(used_bytes));
    if (missing_bytes == 0 || config_.held_bytes() + missing_bytes <= budget_bytes)
        return CISTERN_OK;
    if (has_hole_for(block, size)) return CISTERN_UNSUPPORTED;
    return config_.moves_pages
               ? reclaimer_.give_back_idle(locked_, self_,
                                           budget_bytes - std::min(budget_bytes, missing_bytes))
               : CISTERN_OK;
}

// Makes all of it idle memory.
cistern_status Resizer::back(Fit &fit, size_t size, bool is_pressed) {
    Backing::Plan plan = Backing::plan_at(fit, size, host());
    if (plan.fit.first == nullptr) return CISTERN_UNSUPPORTED;
    if (plan.missing_bytes != 0)
        CISTERN_TRY(
            parts_.backing.grow({size, unit_bytes}, parts_.lanes.host(), is_pressed, 0, plan));
    fit = plan.fit;
    return CISTERN_OK;
}

cistern_status Resizer::extend(Span *block, size_t size, bool is_pressed) {
    const size_t more_bytes = size - block->size;
    Fit fit{block->after, block->end()};
    CISTERN_TRY(back(fit, more_bytes, is_pressed));
    Span *more = nullptr;
    CISTERN_TRY(take(parts_.spans, fit, more_bytes, host(), more));
    parts_.large.withdraw(block);
    parts_.spans.extend(block);
    return CISTERN_OK;
}

// CISTERN_UNSUPPORTED unless they are most of the block, and nothing else maps or pins them.
cistern_status Resizer::find_movable(const Span &block, Inside &inside) {
    if (!config_.moves_pages || block.range->kind != Range::Kind::reservation ||
        config_.services.can_move_pages(config_.owner) == 0 ||
        !block.lane->timeline.has_passed(block.tag) || config_.is_pinned(block.base, block.size))
        return CISTERN_UNSUPPORTED;
    const PageTable &pages = block.range->pages;
    const Page *first = pages.first_ending_after(block.base);
    const Page *last = pages.last_within(block.base, block.end());
    if (last == nullptr) return CISTERN_UNSUPPORTED;
    if (first->address != block.base) ++first;
    inside = {first->address, last->end()};
    if (inside.end - inside.begin < block.size / 2) return CISTERN_UNSUPPORTED;
    const auto is_aliased = [&] {
        return std::any_of(first, last + 1, [](const Page &page) { return page.aliases != 0; });
    };
    if (is_aliased()) CISTERN_TRY(parts_.aliases.unmap_unused());
    return is_aliased() ? CISTERN_UNSUPPORTED : CISTERN_OK;
}

// The pages at its ends may hold its neighbours too, so its parts of those are copied.
cistern_status Resizer::relocate(Span *&block, size_t size, Inside inside,
                                 const cistern_resize &asked) {
    const uintptr_t old_base = block->base;
    const size_t old_bytes = block->size;
    const size_t head_bytes = inside.begin - old_base;
    const size_t lead_bytes = old_base % config_.granule_bytes;
    Span *room = nullptr;
    CISTERN_TRY(
        parts_.backing.find_vacant(kit::align_up(lead_bytes + size, config_.granule_bytes), room));
    const uintptr_t base = room->base + lead_bytes;
    const uintptr_t shift = base - old_base;
    const Range &range = *room->range;
    const auto fill = [&](uintptr_t from, size_t bytes, size_t copied_bytes) {
        if (bytes == 0) return CISTERN_OK;
        Fit fit = fit_at(range.first_span, from + shift);
        CISTERN_TRY(back(fit, bytes, true));
        return copied_bytes == 0 ? CISTERN_OK
                                 : asked.copy(asked.data, reinterpret_cast<void *>(from + shift),
                                              reinterpret_cast<void *>(from), copied_bytes);
    };
    CISTERN_TRY(fill(old_base, head_bytes, head_bytes));
    CISTERN_TRY(fill(inside.end, size - (inside.end - old_base), block->end() - inside.end));

    // From here on the spans that are split off merge again, so that undoing it needs no memory.
    constexpr size_t most_carves = 6;
    CISTERN_TRY(parts_.spans.prepare(most_carves));
    const size_t old_alignment = size_t{1} << block->alignment_shift;
    // The caller vouches for the streams that were recorded on it.
    parts_.pending.forget_recorded({{}, block});
    block->needs_slow_free = false;
    parts_.large.withdraw(block);
    Span *from = parts_.spans.release(block, parts_.lanes.host(), 0);
    Span *to = range.first_span;
    const uintptr_t begin = inside.begin;
    const cistern_status status = move_pages(from, inside, to, shift);
    if (status == CISTERN_OK) return take(parts_.spans, fit_at(to, base), size, host(), block);

    Inside moved{begin + shift, inside.begin + shift};
    if (!support::in_two_tries([&] { return move_pages(to, moved, from, 0 - shift); })) {
        block = nullptr;
        return config_.services.fail(
            CISTERN_CORRUPTED,
            "%s: the block at %p is lost, since its pages could be moved neither on nor back: %s",
            config_.info.name, reinterpret_cast<void *>(old_base), config_.services.last_error());
    }
    CISTERN_TRY(take(parts_.spans, fit_at(from, old_base), old_bytes, host(), block));
    parts_.large.hand_out(block, old_alignment);
    return status;
}

// `from` and `to` are any spans of the two ranges, and stay so. What is left of `inside` has not
// moved.
cistern_status Resizer::move_pages(Span *&from, Inside &inside, Span *&to, uintptr_t shift) {
    while (inside.begin != inside.end) {
        const size_t page_bytes = from->range->pages.first_ending_after(inside.begin)->size;
        from = fit_at(from, inside.begin).first;
        to = fit_at(to, inside.begin + shift).first;
        CISTERN_TRY(parts_.backing.move_page(from, inside.begin, to, inside.begin + shift));
        inside.begin += page_bytes;
    }
    return CISTERN_OK;
}

}  // namespace cistern::heap
