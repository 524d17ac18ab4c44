// Putting a block in an alias, and taking it out.
#include "pools/heap/pages/aliases.hpp"
#include "pools/heap/space/search.hpp"

namespace cistern::heap {

// The oldest that serves, so that a program which repeats itself meets the same aliases each time.
cistern_status Aliases::reuse(const Holes &holes, const Request &request,
                              const Requester &requester, Span *&span) {
    span = nullptr;
    for (Alias *alias : aliases_) {
        size_t offset = 0;
        if (alias->lent != nullptr || !alias->is_whole || alias->extent->size < request.size ||
            !requester.can_follow(*alias->lane, alias->tag) ||
            !find_room(*alias, holes, request, offset))
            continue;
        CISTERN_TRY(lend(*alias, &holes, offset, request.size, requester));
        span = alias;
        break;
    }
    return CISTERN_OK;
}

cistern_status Aliases::create(Holes &holes, const Request &request, const Requester &requester,
                               Span *&span) {
    CISTERN_TRY(evict_oldest());
    CISTERN_TRY(aliases_.prepare(config_.services));
    auto *alias = kit::create<Alias>(config_.services);
    if (alias == nullptr) return CISTERN_OUT_OF_MEMORY;
    alias->lane = &requester.lane;
    aliases_.insert(aliases_.end(), alias);

    size_t offset = 0;
    cistern_status status = holes.plan(request, alias->strips, offset);
    if (status == CISTERN_OK) status = open(*alias);
    if (status == CISTERN_OK) status = lend(*alias, &holes, offset, request.size, requester);
    if (status == CISTERN_OK) span = alias;
    // What cannot be unmapped now is left for the next trim.
    if (!alias->is_whole) drop(alias);
    return status;
}

cistern_status Aliases::restore(uintptr_t address, size_t size, const Requester &requester,
                                Span *&span) {
    for (Alias *alias : aliases_) {
        if (alias->lent != nullptr || !alias->is_whole || alias->lane != &requester.lane) continue;
        const size_t offset = address - alias->extent->base;
        if (offset >= alias->extent->size || size > alias->extent->size - offset ||
            alias->overlaps_itself(offset, size))
            continue;
        span = alias;
        return lend(*alias, nullptr, offset, size, requester);
    }
    return CISTERN_BUSY;
}

// The first run of idle memory in the alias that holds the request.
bool Aliases::find_room(const Alias &alias, const Holes &holes, const Request &request,
                        size_t &offset) {
    uintptr_t address = alias.extent->base;
    uintptr_t run_begin = 0;
    uintptr_t run_end = 0;
    for (const Strip &strip : alias.strips) {
        const uintptr_t strip_end = strip.home + strip.size;
        for (const Hole *hole = holes.from(strip.home);
             hole != holes.end() && hole->begin < strip_end; ++hole) {
            const uintptr_t begin = address + (std::max(hole->begin, strip.home) - strip.home);
            if (begin != run_end) run_begin = kit::align_up(begin, request.alignment);
            run_end = address + (std::min(hole->end, strip_end) - strip.home);
            if (run_begin + request.size > run_end) continue;
            offset = run_begin - alias.extent->base;
            return !alias.overlaps_itself(offset, request.size);
        }
        address += strip.size;
    }
    return false;
}

// Its first page may also be its last, and a block must not have the same bytes of both.
bool Aliases::Alias::overlaps_itself(size_t offset, size_t bytes) const {
    const Strip &head = *strips.begin();
    const Strip &tail = strips.end()[-1];
    const size_t tail_offset = extent->size - tail.size;
    if (&head == &tail || offset >= head.size || offset + bytes <= tail_offset) return false;
    return head.home + offset < tail.home + (offset + bytes - tail_offset) &&
           tail.home < head.home + head.size;
}

cistern_status Aliases::lend(Alias &alias, const Holes *holes, size_t offset, size_t size,
                             const Requester &requester) {
    // The alias is unmapped behind one fence, so each use must follow the one before.
    FenceJoin join = requester.join();
    cistern_status status = join.follow(alias.lane->timeline, alias.tag);
    size_t strip_offset = 0;
    for (const Strip &strip : alias.strips) {
        const size_t from = std::max(offset, strip_offset);
        const size_t to = std::min(offset + size, strip_offset + strip.size);
        if (status == CISTERN_OK && from < to) {
            const uintptr_t home = strip.home + (from - strip_offset);
            Span *part = nullptr;
            const Fit fit = holes != nullptr ? fit_at(holes->from(home)->first, home)
                                             : fit_in(requester.lane, home, to - from);
            status =
                fit.first == nullptr ? CISTERN_BUSY : take(spans_, fit, to - from, requester, part);
            if (status == CISTERN_OK) {
                part->state = SpanState::lent;
                part->next = std::exchange(alias.lent, part);
                status = join.follow(part->lane->timeline, part->tag);
            }
        }
        strip_offset += strip.size;
    }
    Tag tag = 0;
    if (status == CISTERN_OK) status = join.finish(tag);
    if (status != CISTERN_OK) {
        return_lent(alias, nullptr, 0);
        return status;
    }
    CISTERN_ASSERT(!alias.overlaps_itself(offset, size));
    alias.base = alias.extent->base + offset;
    alias.size = size;
    alias.lane = &requester.lane;
    alias.tag = tag;
    alias.needs_slow_free = true;
    alias.last_use = ++uses_;
    return CISTERN_OK;
}

void Aliases::release(Span *span, Lane &lane, Tag tag) {
    auto &alias = static_cast<Alias &>(*span);
    alias.state = SpanState::vacant;
    alias.lane = &lane;
    alias.tag = tag;
    return_lent(alias, &lane, tag);
}

// With no lane, each span goes back behind its own fence.
void Aliases::return_lent(Alias &alias, Lane *lane, Tag tag) {
    while (alias.lent != nullptr) {
        Span *part = std::exchange(alias.lent, alias.lent->next);
        spans_.release(part, lane == nullptr ? *part->lane : *lane,
                       lane == nullptr ? part->tag : tag);
    }
}

}  // namespace cistern::heap
