#include "pools/heap/pages/backing.hpp"
#include "pools/heap/pages/growth_policy.hpp"

namespace cistern::heap {

cistern_status Backing::plan(const Request &request, const Requester &requester, Plan &plan,
                             bool thorough) {
    plan = {{}, request.size};
    if (config_.virtual_memory == nullptr) return CISTERN_OK;
    if (const Plan found = cheapest_plan(request, requester, thorough);
        found.fit.first != nullptr) {
        plan = found;
        return CISTERN_OK;
    }
    const size_t slack = request.alignment > config_.granule_bytes ? request.alignment : 0;
    size_t size = kit::align_up(request.size + slack, config_.granule_bytes);
    void *base = nullptr;
    const cistern_status status = take_addresses(size, base);
    if (status == CISTERN_OK) {
        // A lack of bookkeeping is no reason for plain allocations, which cannot be suspended.
        CISTERN_TRY(add_reservation(base, size, Range::Kind::reservation, vacant_));
        plan = cheapest_plan(request, requester, thorough);
    }
    return status == CISTERN_OUT_OF_MEMORY || status == CISTERN_UNSUPPORTED ? CISTERN_OK : status;
}

cistern_status Backing::grow(const Request &request, Lane &lane, bool exact, size_t spare_bytes,
                             Plan &plan) {
    CISTERN_TRY(release_orphan());
    if (plan.fit.first == nullptr) return add_segment(request, lane, lane.bins, exact, plan.fit);
    CISTERN_TRY(check_room(plan.missing_bytes));
    const size_t extra_bytes =
        growth::overshoot_bytes(plan.missing_bytes, spare_bytes, config_.held_bytes());
    return back(plan.fit, request, SIZE_MAX, exact ? config_.granule_bytes : config_.step_bytes(),
                extra_bytes, lane);
}

cistern_status Backing::grow_by(size_t bytes, const Request &request, Lane &lane, Plan plan) {
    CISTERN_TRY(release_orphan());
    CISTERN_TRY(check_room(bytes));
    return back(plan.fit, request, bytes, config_.granule_bytes, 0, lane);
}

cistern_status Backing::spill(const Request &request, Span *&span) {
    Fit fit{spilled_.find(request.size + request.alignment - unit_bytes)};
    if (fit.first != nullptr && request.fits(*fit.first, *fit.first)) {
        fit.start = request.start_from(fit.first->base);
    } else if (const cistern_status status = add_segment(request, host_lane_, spilled_, false, fit);
               status != CISTERN_OK) {
        CISTERN_TRY(status == CISTERN_OUT_OF_MEMORY
                        ? add_segment(request, host_lane_, spilled_, true, fit)
                        : status);
    }
    CISTERN_TRY(spans_.prepare());
    span = spans_.carve(fit, request.size);
    span->needs_slow_free = true;
    return CISTERN_OK;
}

// A request that cannot succeed must not first take, page by page, all that the device has left.
cistern_status Backing::check_room(size_t bytes) const {
    using kit::SizeText;
    const cistern_services &services = config_.services;
    if (bytes > config_.allowed_bytes()) {
        return services.fail(CISTERN_OUT_OF_MEMORY, "%s more would pass the limit of %s",
                             SizeText{bytes}.c_str(), SizeText{config_.limit_bytes()}.c_str());
    }
    constexpr size_t least_checked_bytes = size_t{128} << 20;
    if (bytes < least_checked_bytes) return CISTERN_OK;
    const size_t room_bytes = services.room_bytes(config_.owner);
    if (bytes <= room_bytes) return CISTERN_OK;
    return services.fail(CISTERN_OUT_OF_MEMORY, "it takes %s more, with %s free on the device",
                         SizeText{bytes}.c_str(), SizeText{room_bytes}.c_str());
}

// The idle memory on either side of a vacant span counts towards the request.
Backing::Plan Backing::cheapest_plan(const Request &request, const Requester &requester,
                                     bool thorough) const {
    constexpr size_t spans_tried = 128;
    size_t tried = 0;
    Plan best;
    vacant_.visit_largest_first([&](Span *vacant) {
        if (!request.suits(*vacant->range, vacant->size)) return true;
        Span *first = vacant;
        while (requester.can_take(first->before)) first = first->before;
        if (!request.fits(first->base, first->range->base + first->range->size)) return true;
        const Plan plan =
            plan_at(fit_at(first, request.start_from(first->base)), request.size, requester);
        // Of equals the last is in the smallest hole.
        if (plan.fit.first != nullptr && plan.missing_bytes <= best.missing_bytes) best = plan;
        return thorough || best.fit.first == nullptr || ++tried < spans_tried;
    });
    return best;
}

Backing::Plan Backing::plan_at(Fit fit, size_t size, const Requester &requester) {
    size_t missing_bytes = 0;
    for (const Span *span = fit.first; span != nullptr; span = span->after) {
        const bool is_vacant = span->state == SpanState::vacant;
        if (!is_vacant && !requester.can_take(span)) break;
        const size_t reached = std::min(span->end() - fit.start, size);
        if (is_vacant) missing_bytes += reached - (std::max(span->base, fit.start) - fit.start);
        if (reached == size) return {fit, missing_bytes};
    }
    return {};
}

cistern_status Backing::find_vacant(size_t least_bytes, Range::Kind kind, FreeBins &vacant,
                                    Span *&span) {
    if (vacant.find(least_bytes) == nullptr) {
        size_t size = least_bytes;
        void *base = nullptr;
        CISTERN_TRY(take_addresses(size, base));
        CISTERN_TRY(add_reservation(base, size, kind, vacant));
    }
    span = vacant.find(least_bytes);
    return CISTERN_OK;
}

// size is the least that will do, and becomes what was reserved. The ranges that are empty were too
// small, so they go first.
cistern_status Backing::take_addresses(size_t &size, void *&base) {
    CISTERN_TRY(unreserve_empty());
    const cistern_virtual_memory_ops &ops = *config_.virtual_memory;
    const size_t least_bytes = size;
    const size_t wanted = growth::reservation_bytes(config_, least_bytes, config_.held_bytes(),
                                                    config_.services.address_limit_bytes());
    for (size = wanted;;) {
        const cistern_status status = ops.reserve(config_.page_provider, size, &base);
        if (status == CISTERN_OK) break;
        if (size == least_bytes) return status;
        size = std::max(least_bytes, kit::align_down(size / 2, config_.granule_bytes));
    }
    if (size < wanted) {
        config_.services.log(CISTERN_LOG_WARNING,
                             "%s: address space is short, so the pool uses smaller ranges",
                             config_.info.name);
    }
    return CISTERN_OK;
}

cistern_status Backing::reserve_at(uintptr_t base, size_t size) {
    void *start = reinterpret_cast<void *>(base);
    CISTERN_TRY(config_.virtual_memory->reserve_at(config_.page_provider, start, size));
    return add_reservation(start, size, Range::Kind::reservation, vacant_);
}

cistern_status Backing::add_reservation(void *base, size_t size, Range::Kind kind,
                                        FreeBins &vacant) {
    Span *span = nullptr;
    const cistern_status status = add_range(base, size, kind, span);
    if (status == CISTERN_OK) {
        spans_.vacate(span, vacant);
    } else {
        config_.virtual_memory->unreserve(config_.page_provider, base, size);
    }
    return status;
}

// It stops once it has added most_bytes. Its last page may reach extra_bytes past the block.
cistern_status Backing::back(Fit &fit, const Request &request, size_t most_bytes,
                             size_t rounding_bytes, size_t extra_bytes, Lane &lane) {
    const uintptr_t end = fit.start + request.size;
    // A partition keeps each page that it touches.
    growth::PageUse use =
        is_scattered || lane.is_partition ? growth::PageUse::scattered : growth::PageUse::usual;
    if (use == growth::PageUse::usual && (config_.info.flags & CISTERN_PROVIDER_SHAREABLE) != 0 &&
        config_.services.has_exported(config_.owner) != 0)
        use = growth::PageUse::exported;
    Span *span = fit.first;
    for (uintptr_t address = fit.start; address < end && most_bytes != 0; address = span->end()) {
        span = fit_at(span, address).first;
        if (span->state != SpanState::vacant) continue;
        address = kit::align_down(address, config_.granule_bytes);
        const size_t needed_bytes =
            kit::align_up(std::min(end - address, most_bytes), rounding_bytes);
        const size_t page_bytes = std::min(
            {needed_bytes + kit::align_down(extra_bytes, rounding_bytes), span->end() - address,
             growth::largest_page_bytes(config_, request.size, request.is_for_slab,
                                        config_.held_bytes(), use)});
        CISTERN_TRY(map_page(span, address, page_bytes, lane));
        most_bytes -= std::min(most_bytes, page_bytes);
    }
    fit = fit_at(span, fit.start);
    return CISTERN_OK;
}

// span is the vacant one around the page, and becomes the free one.
cistern_status Backing::map_page(Span *&span, uintptr_t address, size_t size, Lane &lane) {
    PageTable &pages = span->range->pages;
    CISTERN_TRY(spans_.prepare());
    CISTERN_TRY(pages.prepare(config_.services));
    Page page{address, size, 0};
    CISTERN_TRY(config_.services.page_create(config_.owner, size, &page.handle));
    const cistern_status status = config_.virtual_memory->map(
        config_.page_provider, reinterpret_cast<void *>(address), page.handle, size);
    if (status != CISTERN_OK) {
        release_page(page);
        return status;
    }
    pages.insert(page);
    least_page_bytes_ = std::min(least_page_bytes_, size);
    span = spans_.release(spans_.carve({span, address}, size), lane, 0);
    return CISTERN_OK;
}

cistern_status Backing::move_page(Span *&free, uintptr_t from, Span *&vacant, uintptr_t to) {
    PageTable &old_pages = free->range->pages;
    PageTable &new_pages = vacant->range->pages;
    CISTERN_TRY(new_pages.prepare(config_.services));
    Page *entry = old_pages.first_ending_after(from);
    const Page page{to, entry->size, entry->handle};
    CISTERN_TRY(config_.services.page_move(config_.owner, page.handle,
                                           reinterpret_cast<void *>(from),
                                           reinterpret_cast<void *>(to), page.size));
    old_pages.remove(entry);
    new_pages.insert(page);
    // Until they merge, the two carved spans stay what they are.
    Span *source = spans_.carve({free, from}, page.size);
    Span *target = spans_.carve({vacant, to}, page.size);
    source->state = target->state = SpanState::pending;
    vacant = spans_.release(target, host_lane_, 0);
    free = spans_.vacate(source, vacant_);
    return CISTERN_OK;
}

size_t Backing::least_segment_bytes(const Request &request) const {
    const size_t given = config_.info.alignment_bytes;
    return request.size + (request.alignment > given ? request.alignment - given : 0);
}

// Whether several segments are idle and too small, one of them by less than half.
bool Backing::keeps_outgrowing(size_t least_bytes) const {
    size_t count = 0;
    size_t largest_bytes = 0;
    for (const Range *range : ranges()) {
        const Span *only = range->first_span;
        if (range->size >= least_bytes || only == nullptr || only->after != nullptr ||
            only->state != SpanState::free)
            continue;
        ++count;
        largest_bytes = std::max(largest_bytes, only->size);
    }
    return count > 1 && largest_bytes >= least_bytes / 2;
}

size_t Backing::segment_bytes(const Request &request) const {
    const size_t size = least_segment_bytes(request);
    if (request.is_alone) return kit::align_up(size, config_.info.alignment_bytes);
    if (request.wants_slab_segment)
        return growth::slab_segment_bytes(config_, size, slab_segment_bytes_);
    const bool keeps_segments = ((config_.info.flags & CISTERN_PROVIDER_KEEPS_EXPORTS) != 0 &&
                                 config_.is_pinned(0, SIZE_MAX)) ||
                                (!config_.replaces_segments && keeps_outgrowing(size));
    return growth::segment_bytes(config_, size, config_.held_bytes(), keeps_segments);
}

// Slabs and large blocks live apart, since a thread's cache may keep a slab for good.
void Backing::reserve_for(const Request &request, Range &range) const {
    const size_t size = range.size;
    range.takes_slabs = request.wants_slab_segment;
    if (request.wants_slab_segment) {
        range.first_span->is_for_slabs = size < slab_segment_size_bound;
        return;
    }
    range.cut_shift = growth::cut_shift(config_, size);
}

cistern_status Backing::add_segment(const Request &request, Lane &lane, FreeBins &bins, bool exact,
                                    Fit &fit) {
    const size_t size = exact && !request.is_alone
                            ? kit::align_up(least_segment_bytes(request), config_.granule_bytes)
                            : segment_bytes(request);
    const bool spills = &bins == &spilled_;
    const Range::Kind kind = spills ? Range::Kind::spill : Range::Kind::segment;
    void *base = nullptr;
    CISTERN_TRY(config_.services.segment_alloc(
        config_.owner, size, spills ? CISTERN_SOURCE_FALLBACK : CISTERN_SOURCE_OWN, &base));
    Span *span = nullptr;
    if (const cistern_status status = add_range(base, size, kind, span); status != CISTERN_OK) {
        config_.services.segment_free(config_.owner, base, size);
        return status;
    }
    if (!spills && config_.virtual_memory != nullptr) {
        config_.services.log(CISTERN_LOG_WARNING,
                             "%s: cannot reserve address space, so the pool uses plain allocations",
                             config_.info.name);
    }
    if (!spills && config_.virtual_memory == nullptr) reserve_for(request, *span->range);
    least_segment_bytes_ = std::min(least_segment_bytes_, span->size);
    if (span->is_for_slabs) slab_segment_bytes_ += size;
    if (!span->is_for_slabs) ++segments_taken_;
    spans_.release(span, lane, 0, bins);
    fit = {span, request.start_from(span->base)};
    return CISTERN_OK;
}

cistern_status Backing::add_range(void *base, size_t size, Range::Kind kind, Span *&span) {
    const cistern_services &services = config_.services;
    CISTERN_TRY(spans_.prepare());
    if (spare_.empty()) {
        auto *fresh = kit::create<Range>(services);
        if (fresh == nullptr) return CISTERN_OUT_OF_MEMORY;
        spare_.push(fresh);
    }
    Range *range = spare_.first();
    range->base = reinterpret_cast<uintptr_t>(base);
    CISTERN_TRY(range->index.open(config_, range->base, size));
    const cistern_status status =
        services.range_insert(config_.owner, base, size, range, &range->entry);
    if (status != CISTERN_OK) {
        range->index.close(config_);
        return status;
    }
    ranges_.push(spare_.pop());
    const uintptr_t start = kit::align_up(range->base, unit_bytes);
    span = spans_.create(range, start, kit::align_down(range->base + size, unit_bytes) - start);
    range->first_span = span;
    range->kind = kind;
    range->open_to_all();
    range->least_request_bytes =
        kind == Range::Kind::reservation
            ? growth::least_request_bytes(config_, size, services.address_limit_bytes())
            : 0;
    range->size.store(size, std::memory_order_release);
    return CISTERN_OK;
}

}  // namespace cistern::heap
