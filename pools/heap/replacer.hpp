// Keeps a pool of plain allocations tight: idle segments go back to the provider, to make way for
// one that is larger than each of them.
#pragma once

#include "pools/heap/pages/growth_policy.hpp"
#include "pools/heap/reclaimer.hpp"

namespace cistern::heap {

class Replacer {
public:
    Replacer(Parts &parts, Reclaimer &reclaimer)
        : config_{parts.config}, parts_{parts}, reclaimer_{reclaimer} {}

    // Before the pool takes a segment. It may release the lock, and does nothing if work that it
    // knows of does not end soon.
    cistern_status make_way(Locked &locked, const Caller &caller, const growth::Demand &demand);

    // Before an allocation, likewise.
    cistern_status start_afresh(Locked &locked, const Caller &caller);
    [[nodiscard]] bool is_stale() const { return is_stale_; }

    // After a free. Near its capacity, a pool that has become idle will start afresh, so that work
    // which fitted once is placed in the same way again.
    void check_idle(const Locked &locked, ThreadCache *self) {
        // A thread's cache may keep the last few.
        if (is_near_capacity_ && parts_.large.bytes() <= config_.cache_bytes) [[unlikely]]
            note_idle(locked, self);
    }

private:
    void note_idle(const Locked &locked, ThreadCache *self);
    [[nodiscard]] Range *smallest_idle(size_t below_bytes) const;
    cistern_status await_streams(Locked &locked, const Caller &caller, bool &are_idle);

    const Config &config_;
    Parts &parts_;
    Reclaimer &reclaimer_;
    growth::Replacements past_;

    // Since it last started afresh.
    size_t most_wanted_bytes_ = 0;
    size_t segments_at_start_ = 0;
    bool is_near_capacity_ = false;
    bool is_stale_ = false;  // the next allocation is sure to take the slow path
};

}  // namespace cistern::heap
