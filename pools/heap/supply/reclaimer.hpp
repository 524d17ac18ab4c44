// Taking memory back: blocks from the program, and idle memory for the provider.
#pragma once

#include "pools/heap/supply/parts.hpp"

namespace cistern::heap {

// self is always the calling thread's cache, or null.
class Reclaimer {
public:
    explicit Reclaimer(Parts &parts) : config_{parts.config}, parts_{parts} {}

    // The caller has found its lane. After a failure the block is still live.
    cistern_status free(const Locked &locked, const Caller &caller, const Block &block);
    cistern_status free_all(const Locked &locked);

    void drain_caches(const Locked &locked, const ThreadCache *self,
                      CacheRegistry::Claims claims = CacheRegistry::Claims::dropped);
    // The same after a request has missed, if enough have. False if it did nothing.
    bool drain_caches_if_due(const Locked &locked, const ThreadCache *self, size_t missed_bytes);

    // Learns what work has passed, and frees what waited for it.
    cistern_status collect(const Locked &locked,
                           Timeline::Wanted wanted = Timeline::Wanted::free_spans);

    // It does not wait, so memory with work pending stays, and so do segments.
    cistern_status give_back_idle(const Locked &locked, const ThreadCache *self, size_t keep_bytes,
                                  Backing::Patience patience = Backing::Patience::endless);
    cistern_status trim(Locked &locked, size_t keep_bytes);

    void check_idle_limit(Locked &locked, ThreadCache *self) {
        if (config_.idle_limit_bytes != SIZE_MAX) [[unlikely]]
            shrink_to_idle_limit(locked, self);
    }

    void free_retired_tables(const Locked &locked, const ThreadCache *self);
    void free_spare_bookkeeping(const Locked &locked, const ThreadCache *self);

private:
    cistern_status defer(const Locked &locked, const Caller &caller, const Block &block);
    void shrink_to_idle_limit(Locked &locked, ThreadCache *self);
    void discard_holes();
    cistern_status shrink_and_wait(Locked &locked, size_t keep_bytes);

    const Config &config_;
    Parts &parts_;
    size_t missed_since_drain_bytes_ = 0;
    // After a try at the idle limit that fell short, the next is worth it once used bytes are down
    // to the first of these, held bytes are above the second, or after some frees.
    size_t idle_retry_used_bytes_ = SIZE_MAX;
    size_t idle_retry_held_bytes_ = 0;
    size_t frees_until_idle_retry_ = 0;
    size_t quick_tries_ = 0;
};

}  // namespace cistern::heap
