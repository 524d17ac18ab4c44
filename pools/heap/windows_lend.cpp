// Putting a block in a window, and taking it out.
#include "pools/common/try.hpp"
#include "pools/heap/search.hpp"
#include "pools/heap/windows.hpp"

namespace cistern::heap {

// The oldest that serves, so that a program which repeats itself meets the same windows each time.
cistern_status Windows::reuse(const Holes &holes, const Request &request, const Taker &taker,
                              Span *&span) {
    span = nullptr;
    for (Window *window : windows_) {
        size_t offset = 0;
        if (window->lent != nullptr || !window->is_whole || window->extent->size < request.size ||
            !taker.can_follow(*window->lane, window->tag) ||
            !find_room(*window, holes, request, offset))
            continue;
        CISTERN_TRY(lend(*window, holes, offset, request.size, taker));
        span = window;
        break;
    }
    return CISTERN_OK;
}

cistern_status Windows::create(Holes &holes, const Request &request, const Taker &taker,
                               Span *&span) {
    CISTERN_TRY(evict_oldest());
    CISTERN_TRY(windows_.prepare(environment_.services));
    auto *window = kit::create<Window>(environment_.services);
    if (window == nullptr) return CISTERN_OUT_OF_MEMORY;
    window->lane = &vacant_;
    windows_.insert(windows_.end(), window);

    size_t offset = 0;
    cistern_status status = holes.plan(request, window->strips, offset);
    if (status == CISTERN_OK) status = open(*window);
    if (status == CISTERN_OK) status = lend(*window, holes, offset, request.size, taker);
    if (status == CISTERN_OK) span = window;
    // What cannot be unmapped now is left for the next trim.
    if (!window->is_whole) drop(window);
    return status;
}

// The first run of idle memory in the window that holds the request.
bool Windows::find_room(const Window &window, const Holes &holes, const Request &request,
                        size_t &offset) {
    uintptr_t address = window.extent->base;
    uintptr_t run_begin = 0;
    uintptr_t run_end = 0;
    for (const Strip &strip : window.strips) {
        const uintptr_t strip_end = strip.home + strip.size;
        for (const Hole *hole = holes.from(strip.home);
             hole != holes.end() && hole->begin < strip_end; ++hole) {
            const uintptr_t begin = address + (std::max(hole->begin, strip.home) - strip.home);
            if (begin != run_end) run_begin = kit::align_up(begin, request.alignment);
            run_end = address + (std::min(hole->end, strip_end) - strip.home);
            if (run_begin + request.size > run_end) continue;
            offset = run_begin - window.extent->base;
            return !window.overlaps_itself(offset, request.size);
        }
        address += strip.size;
    }
    return false;
}

// Its first page may also be its last, and a block must not have the same bytes of both.
bool Windows::Window::overlaps_itself(size_t offset, size_t bytes) const {
    const Strip &head = *strips.begin();
    const Strip &tail = strips.end()[-1];
    const size_t tail_offset = extent->size - tail.size;
    if (&head == &tail || offset >= head.size || offset + bytes <= tail_offset) return false;
    return head.home + offset < tail.home + (offset + bytes - tail_offset) &&
           tail.home < head.home + head.size;
}

cistern_status Windows::lend(Window &window, const Holes &holes, size_t offset, size_t size,
                             const Taker &taker) {
    // The window is unmapped behind one fence, so each use must follow the one before.
    Inheritance inheritance{taker};
    cistern_status status = inheritance.follow(*window.lane, window.tag);
    size_t strip_offset = 0;
    for (const Strip &strip : window.strips) {
        const size_t from = std::max(offset, strip_offset);
        const size_t to = std::min(offset + size, strip_offset + strip.size);
        if (status == CISTERN_OK && from < to) {
            const uintptr_t home = strip.home + (from - strip_offset);
            Span *part = nullptr;
            status = take(spans_, place_at(holes.from(home)->first, home), to - from, taker, part);
            if (status == CISTERN_OK) {
                part->state = SpanState::lent;
                part->next = std::exchange(window.lent, part);
                status = inheritance.follow(*part->lane, part->tag);
            }
        }
        strip_offset += strip.size;
    }
    Tag tag = 0;
    if (status == CISTERN_OK) status = inheritance.finish(tag);
    if (status != CISTERN_OK) {
        return_lent(window, nullptr, 0);
        return status;
    }
    window.base = window.extent->base + offset;
    window.size = size;
    window.lane = &taker.lane;
    window.tag = tag;
    window.needs_parking = true;
    window.last_use = ++uses_;
    return CISTERN_OK;
}

void Windows::release(Span *span, Lane &lane, Tag tag) {
    auto &window = static_cast<Window &>(*span);
    window.state = SpanState::vacant;
    window.lane = &lane;
    window.tag = tag;
    return_lent(window, &lane, tag);
}

// With no lane, each span goes back behind its own fence.
void Windows::return_lent(Window &window, Lane *lane, Tag tag) {
    while (window.lent != nullptr) {
        Span *part = std::exchange(window.lent, window.lent->next);
        spans_.release(part, SpanState::free, lane == nullptr ? *part->lane : *lane,
                       lane == nullptr ? part->tag : tag);
    }
}

}  // namespace cistern::heap
