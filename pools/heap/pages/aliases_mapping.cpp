// Mapping and unmapping aliases.
#include <functional>
#include "pools/heap/pages/aliases.hpp"
#include "pools/heap/pages/growth_policy.hpp"

namespace cistern::heap {

cistern_status Aliases::open(Alias &alias) {
    size_t size = 0;
    for (const Strip &strip : alias.strips) size += strip.size;
    Span *room = nullptr;
    CISTERN_TRY(backing_.find_vacant(size, Range::Kind::aliases, vacant_, room));
    CISTERN_TRY(spans_.prepare());
    alias.extent = spans_.carve_front(room, size);
    alias.extent->state = SpanState::alias;
    alias.range = alias.extent->range;

    uintptr_t address = alias.extent->base;
    for (const Strip &strip : alias.strips) {
        CISTERN_TRY(map_strip(*alias.range, address, strip));
        address += strip.size;
    }
    alias.is_whole = true;
    return CISTERN_OK;
}

cistern_status Aliases::map_strip(Range &range, uintptr_t address, const Strip &strip) {
    Page *page = strip.range->pages.first_ending_after(strip.home);
    for (size_t done = 0; done < strip.size; done += page->size, ++page) {
        CISTERN_TRY(range.pages.prepare(config_.services));
        CISTERN_TRY(config_.virtual_memory->map(config_.page_provider,
                                                reinterpret_cast<void *>(address + done),
                                                page->handle, page->size));
        range.pages.insert(
            {address + done, page->size, page->handle, 0, strip.range, page->address});
        ++page->aliases;
        backing_.count_move();
    }
    return CISTERN_OK;
}

cistern_status Aliases::unmap_between(Alias &alias, uintptr_t from, uintptr_t to) {
    PageTable &pages = alias.range->pages;
    while (Page *page = pages.last_within(from, to)) {
        CISTERN_TRY(config_.virtual_memory->unmap(config_.page_provider,
                                                  reinterpret_cast<void *>(page->address),
                                                  page->handle, page->size));
        alias.is_whole = false;
        --page->home_range->pages.first_ending_after(page->home)->aliases;
        pages.remove(page);
    }
    return CISTERN_OK;
}

cistern_status Aliases::drop(Alias *alias) {
    if (const Span *extent = alias->extent)
        CISTERN_TRY(unmap_between(*alias, extent->base, extent->end()));
    forget(alias);
    return CISTERN_OK;
}

void Aliases::forget(Alias *alias) {
    if (alias->extent != nullptr) spans_.vacate(alias->extent, vacant_);
    aliases_.remove(std::find(aliases_.begin(), aliases_.end(), alias));
    alias->strips.close(config_.services);
    kit::destroy(config_.services, alias);
}

// A graph's cannot go, and would only push all others out.
bool Aliases::is_crowded() const {
    size_t count = 0;
    size_t mapped_bytes = 0;
    for (const Alias *alias : aliases_) {
        if (alias->is_graphs() || alias->extent == nullptr) continue;
        ++count;
        mapped_bytes += alias->extent->size;
    }
    return growth::are_aliases_crowded(count, mapped_bytes, config_.held_bytes());
}

size_t Aliases::graphs_count() const {
    return static_cast<size_t>(
        std::count_if(aliases_.begin(), aliases_.end(), std::mem_fn(&Alias::is_graphs)));
}

bool Aliases::is_unused(const Alias &alias) const {
    const Span *extent = alias.extent;
    return alias.lane->timeline.has_passed(alias.tag) &&
           (extent == nullptr || !config_.is_pinned(extent->base, extent->size));
}

cistern_status Aliases::evict_oldest() {
    while (is_crowded()) {
        Alias *oldest = nullptr;
        for (Alias *alias : aliases_) {
            if (alias->lent != nullptr || !is_unused(*alias)) continue;
            if (oldest == nullptr || alias->last_use < oldest->last_use) oldest = alias;
        }
        if (oldest == nullptr) break;
        CISTERN_TRY(drop(oldest));
    }
    return CISTERN_OK;
}

cistern_status Aliases::unmap_unused() {
    for (Alias **next = aliases_.end(); next != aliases_.begin();) {
        Alias &alias = **--next;
        if (!is_unused(alias)) continue;
        if (alias.lent == nullptr) {
            CISTERN_TRY(drop(&alias));
            continue;
        }
        CISTERN_TRY(unmap_between(alias, alias.extent->base, alias.base));
        CISTERN_TRY(unmap_between(alias, alias.end(), alias.extent->end()));
    }
    return CISTERN_OK;
}

void Aliases::close(bool is_idle) {
    while (!aliases_.empty()) {
        Alias *alias = aliases_.end()[-1];
        if (!is_idle || !support::in_two_tries([&] { return drop(alias); })) forget(alias);
    }
    aliases_.close(config_.services);
}

}  // namespace cistern::heap
