#include "pools/heap/pages/backing.hpp"

namespace cistern::heap {

using support::in_two_tries;

namespace {

// Calls is_of_use on the spans of at least least_bytes, while goes_on.
template <FreeBins::Way way, typename GoesOn, typename IsOfUse>
void sift(const FreeBins &bins, size_t least_bytes, Backing::Patience patience, GoesOn goes_on,
          IsOfUse is_of_use) {
    bins.visit_bins<way>([&](const FreeBins::Bin &bin) {
        size_t useless = 0;
        if (bin.first()->size < least_bytes - least_bytes / 16) return true;
        for (Span *span : bin) {
            if (!goes_on()) return false;
            useless = is_of_use(span) ? 0 : useless + 1;
            if (useless == static_cast<size_t>(patience)) break;
        }
        return true;
    });
}

}  // namespace

void Backing::close(bool is_idle) {
    in_two_tries([&] { return release_orphan(); });
    while (Range *range = ranges_.pop()) {
        config_.services.range_remove(range->entry);
        if (is_idle) give_back_whole(*range);
        for (Span *span = range->first_span; span != nullptr; span = span->after)
            spans_.recycle(span);
        retired_.push(range);
    }
    free_retired();
    while (Range *range = spare_.pop()) kit::destroy(config_.services, range);
}

void Backing::give_back_whole(Range &range) {
    const cistern_services &services = config_.services;
    const cistern_virtual_memory_ops *ops = config_.virtual_memory;
    void *provider = config_.page_provider;
    while (Page *page = range.pages.last_within(0, UINTPTR_MAX)) {
        void *address = reinterpret_cast<void *>(page->address);
        if (in_two_tries([&] { return ops->unmap(provider, address, page->handle, page->size); }) &&
            page->home_range == nullptr) {
            in_two_tries(
                [&] { return services.page_release(config_.owner, page->handle, page->size); });
        }
        range.pages.remove(page);
    }
    void *base = reinterpret_cast<void *>(range.base);
    in_two_tries([&] {
        return !range.is_segment() ? ops->unreserve(provider, base, range.size)
                                   : services.segment_free(config_.owner, base, range.size);
    });
}

cistern_status Backing::shrink(size_t keep_bytes, Patience patience) {
    cistern_status status = release_orphan();
    sift<FreeBins::Way::down>(
        host_lane_.bins, least_page_bytes_, patience,
        [&] { return status == CISTERN_OK && config_.held_bytes() > keep_bytes; },
        [&](Span *span) {
            if (last_loose_page(*span->range, span->base, span->end()) == nullptr) return false;
            status = unmap_pages(span, keep_bytes, false);
            return true;
        });
    return status;
}

cistern_status Backing::shed(size_t keep_bytes, uintptr_t from, uintptr_t to) {
    cistern_status status = release_orphan();
    sift<FreeBins::Way::up>(
        host_lane_.bins, least_page_bytes_, Patience::little,
        [&] { return status == CISTERN_OK && config_.held_bytes() > keep_bytes; },
        [&](Span *span) {
            const bool is_spared = span->base < to && from < span->end();
            if (is_spared || last_loose_page(*span->range, span->base, span->end()) == nullptr)
                return false;
            status = unmap_pages(span, keep_bytes, true);
            return true;
        });
    return status;
}

Page *Backing::last_loose_page(const Range &range, uintptr_t from, uintptr_t to) const {
    Page *page = range.pages.last_within(from, to);
    while (page != nullptr && (page->aliases != 0 || config_.is_pinned(page->address, page->size)))
        page = range.pages.last_within(from, page->address);
    return page;
}

// From the top down, so that what is left of the span is still `span`.
cistern_status Backing::unmap_pages(Span *span, size_t keep_bytes, bool is_move) {
    PageTable &pages = span->range->pages;
    const uintptr_t base = span->base;
    for (uintptr_t end = span->end(); config_.held_bytes() > keep_bytes;) {
        Page *entry = last_loose_page(*span->range, base, end);
        if (entry == nullptr) break;
        const Page page = *entry;
        end = page.address;
        CISTERN_TRY(spans_.prepare());
        CISTERN_TRY(config_.virtual_memory->unmap(
            config_.page_provider, reinterpret_cast<void *>(page.address), page.handle, page.size));
        pages.remove(entry);
        spans_.vacate(spans_.carve({span, page.address}, page.size), vacant_);
        if (is_move) count_move();
        CISTERN_TRY(release_page(page));
    }
    return CISTERN_OK;
}

cistern_status Backing::release_page(const Page &page) {
    const cistern_status status =
        config_.services.page_release(config_.owner, page.handle, page.size);
    orphan_ = status == CISTERN_OK ? Page{} : page;
    return status;
}

cistern_status Backing::release_orphan() {
    return orphan_.size == 0 ? CISTERN_OK : release_page(orphan_);
}

Range *Backing::find_idle_segment(const FreeBins &bins, Patience patience) const {
    Range *idle = nullptr;
    sift<FreeBins::Way::down>(
        bins, least_segment_bytes_, patience, [&] { return idle == nullptr; },
        [&](const Span *span) {
            if (span->range->is_segment() && span->before == nullptr && span->after == nullptr &&
                !config_.is_pinned(span->base, span->size))
                idle = span->range;
            return idle != nullptr;
        });
    return idle;
}

cistern_status Backing::free_segments(Locked &locked, FreeBins &bins, size_t keep_bytes,
                                      Patience patience) {
    const auto free_idle = [&] {
        while (config_.held_bytes() > keep_bytes) {
            Range *idle = find_idle_segment(bins, Patience::little);
            if (idle == nullptr && patience == Patience::endless)
                idle = find_idle_segment(bins, patience);
            if (idle == nullptr) break;
            CISTERN_TRY(remove_segment(locked, idle));
        }
        return CISTERN_OK;
    };
    CISTERN_TRY(free_idle());
    if (leaving_segments_ == 0) return CISTERN_OK;
    wait_for_leaving_segments(locked);
    // The provider may have refused one, which is then back.
    return free_idle();
}

cistern_status Backing::remove_segment(Locked &locked, Range *range) {
    const cistern_services &services = config_.services;
    void *base = reinterpret_cast<void *>(range->base);
    const size_t size = range->size;
    Span *span = range->first_span;
    span->bins->remove(span);
    // The provider may hand the addresses to another pool at once, so the map must let go first.
    services.range_remove(std::exchange(range->entry, nullptr));

    // Memory with no streams waits for no device, and a fork must not find it half gone.
    const auto free = [&] { return services.segment_free(config_.owner, base, size); };
    ++leaving_segments_;
    const cistern_status status = config_.streams == nullptr ? free() : locked.while_released(free);
    --leaving_segments_;
    return finish_removal(range, status);
}

cistern_status Backing::unreserve_empty() {
    for (Range *range : ranges_) {
        Span *span = range->first_span;
        if (span->state != SpanState::vacant || span->after != nullptr) continue;
        span->bins->remove(span);
        config_.services.range_remove(range->entry);
        CISTERN_TRY(finish_removal(
            range, config_.virtual_memory->unreserve(
                       config_.page_provider, reinterpret_cast<void *>(range->base), range->size)));
    }
    return CISTERN_OK;
}

cistern_status Backing::finish_removal(Range *range, cistern_status status) {
    Span *span = range->first_span;
    if (status != CISTERN_OK &&
        config_.services.range_insert(config_.owner, reinterpret_cast<void *>(range->base),
                                      range->size, range, &range->entry) == CISTERN_OK) {
        span->bins->insert(span);
        if (span->state == SpanState::free) spans_.note_change(*span->lane);
        return status;
    }
    if (span->is_for_slabs) slab_segment_bytes_ -= range->size;
    if (!span->is_for_slabs && range->kind == Range::Kind::segment) ++segments_freed_;
    range->size = 0;
    spans_.recycle(span);
    ranges_.remove(range);
    retired_.push(range);
    return status;
}

void Backing::free_retired() {
    while (Range *range = retired_.pop()) {
        range->index.close(config_);
        range->pages.close(config_.services);
        spare_.push(range);
    }
}

}  // namespace cistern::heap
