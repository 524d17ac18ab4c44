// Blocks that fit in no hole, made from the idle pages of several.
//
// A window maps such pages side by side at new addresses, while they stay mapped at home. For as
// long as a block lives in the window, the spans behind it are lent: taken as a block's would be,
// so its owner inherits their fences, and no work has to finish first. A window outlasts its block.
// When its pages are idle again it serves another, with no call to the driver.
#pragma once

#include "pools/heap/backing.hpp"
#include "pools/heap/holes.hpp"

namespace cistern::heap {

class Windows {
public:
    Windows(const Environment &environment, Spans &spans, Backing &backing)
        : environment_{environment}, spans_{spans}, backing_{backing}, vacant_{environment} {}
    Windows(const Windows &) = delete;
    Windows &operator=(const Windows &) = delete;

    [[nodiscard]] bool empty() const { return windows_.empty(); }

    // A block's span, from a window whose pages are in the holes; null if there is none.
    cistern_status reuse(const Holes &holes, const Request &request, const Taker &taker,
                         Span *&span);

    // The same from a new window. The holes can be stitched to that size.
    cistern_status create(Holes &holes, const Request &request, const Taker &taker, Span *&span);

    // Frees the spans behind a window's block.
    void release(Span *span, Lane &lane, Tag tag);

    // Unmaps all that no block or pending work needs, so that the pages can go back to the
    // provider.
    cistern_status unmap_unused();

    // Whether enough are idle that the oldest should go, once their work is seen to have passed.
    [[nodiscard]] bool is_crowded() const;

    // Calls visit on the span of each window that holds a block, live or parked.
    template <typename Visit>
    void visit_blocks(Visit visit) const {
        for (Window *window : windows_) {
            if (window->lent != nullptr) visit(static_cast<Span *>(window));
        }
    }

    // The mappings stay unless is_idle.
    void close(bool is_idle);

private:
    // The Span is its block, and is in no range's list. While the window is idle, that span's lane
    // and tag are the last work through these addresses.
    struct Window : Span {
        Span *extent = nullptr;
        Array<Strip> strips;
        Span *lent = nullptr;  // chained by next; null while it is idle
        bool is_whole = false;
        uint64_t last_use = 0;

        [[nodiscard]] bool overlaps_itself(size_t offset, size_t bytes) const;
    };

    static bool find_room(const Window &window, const Holes &holes, const Request &request,
                          size_t &offset);
    cistern_status lend(Window &window, const Holes &holes, size_t offset, size_t size,
                        const Taker &taker);
    void return_lent(Window &window, Lane *lane, Tag tag);

    cistern_status open(Window &window);
    cistern_status map_strip(Range &range, uintptr_t address, const Strip &strip);
    cistern_status unmap_between(Window &window, uintptr_t from, uintptr_t to);
    // Whether no earlier work and no pin needs its mappings. Its own block may.
    [[nodiscard]] bool is_unused(const Window &window) const;
    cistern_status evict_oldest();
    cistern_status drop(Window *window);
    void forget(Window *window);

    const Environment &environment_;
    Spans &spans_;
    Backing &backing_;
    Lane vacant_;              // only its bins are used
    Array<Window *> windows_;  // oldest first
    size_t mapped_bytes_ = 0;
    uint64_t uses_ = 0;
};

}  // namespace cistern::heap
