// Finds the memory for a block, once a thread's cache has missed.
#pragma once

#include "pools/heap/supply/grower.hpp"
#include "pools/heap/supply/replacer.hpp"

namespace cistern::heap {

class Supplier {
public:
    Supplier(Parts &parts, Reclaimer &reclaimer, Grower &grower, Replacer &replacer)
        : config_{parts.config},
          parts_{parts},
          reclaimer_{reclaimer},
          grower_{grower},
          replacer_{replacer} {}

    cistern_status alloc(Locked &locked, Caller &caller, size_t size, size_t alignment, void **ptr);

    // From the caller's own lane, or else by supply. Unless it may grow, span may stay null.
    cistern_status take_span(Locked &locked, const Caller &caller, const Request &request,
                             Span *&span, bool may_grow = true);

private:
    cistern_status reuse_or_make_way(Locked &locked, Caller &caller, size_t size, size_t alignment,
                                     void **ptr);
    cistern_status try_alloc(Locked &locked, const Caller &caller, size_t size, size_t alignment,
                             void **ptr);
    cistern_status alloc_small(Locked &locked, const Caller &caller, SizeClass size_class,
                               void **ptr);
    cistern_status adopt_slab(const Caller &caller, SizeClass size_class);
    cistern_status wait_and_retry(Locked &locked, Caller &caller, size_t size, size_t alignment,
                                  void **ptr);
    cistern_status spill(Locked &locked, const Caller &caller, size_t size, size_t alignment,
                         void **ptr);

    cistern_status supply_around_captures(Miss miss, Span *&span);
    cistern_status supply_apart(Miss miss, Span *&span);
    cistern_status supply(const Miss &miss, Span *&span);
    cistern_status find_idle(const Miss &miss, bool thorough, Fit &fit);
    cistern_status adopt_pending(const Miss &miss, size_t least_bytes, Fit &fit);
    cistern_status await_idle(const Miss &miss, Fit &fit);
    cistern_status take_from_any_range(const Miss &miss, Span *&span);
    cistern_status grow_under_pressure(const Miss &miss, Span *&span);

    const Config &config_;
    Parts &parts_;
    Reclaimer &reclaimer_;
    Grower &grower_;
    Replacer &replacer_;
};

}  // namespace cistern::heap
