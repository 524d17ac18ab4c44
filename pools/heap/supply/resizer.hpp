// Changes the size of a large block in place, or else takes its pages to where it can grow.
#pragma once

#include "pools/heap/supply/reclaimer.hpp"

namespace cistern::heap {

// For one call. It never releases the lock.
class Resizer {
public:
    Resizer(const Locked &locked, Parts &parts, Reclaimer &reclaimer, ThreadCache *self)
        : locked_{locked},
          config_{parts.config},
          parts_{parts},
          reclaimer_{reclaimer},
          self_{self} {}

    // See cistern_pool_resizing_ops.
    cistern_status resize(Span *block, const cistern_resize &asked, void *&ptr);

private:
    // The addresses of the pages that lie wholly in a block.
    struct Inside {
        uintptr_t begin;
        uintptr_t end;
    };

    cistern_status shrink(Span *block, size_t size);
    cistern_status grow(Span *&block, size_t size, const cistern_resize &asked, bool is_pressed);
    bool has_hole_for(const Span &block, size_t size);
    cistern_status afford(const Span &block, size_t size, size_t missing_bytes);
    cistern_status extend(Span *block, size_t size, bool is_pressed);
    cistern_status find_movable(const Span &block, Inside &inside);
    cistern_status relocate(Span *&block, size_t size, Inside inside, const cistern_resize &asked);
    cistern_status back(Fit &fit, size_t size, bool is_pressed);
    cistern_status move_pages(Span *&from, Inside &inside, Span *&to, uintptr_t shift);
    [[nodiscard]] Requester host() const { return {parts_.lanes.host(), nullptr, false}; }

    const Locked &locked_;
    const Config &config_;
    Parts &parts_;
    Reclaimer &reclaimer_;
    ThreadCache *self_;
};

}  // namespace cistern::heap
