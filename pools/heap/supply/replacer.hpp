// Keeps a pool of plain allocations tight: idle segments go back to the provider, to make way for
// one that is larger than each of them.
#pragma once

#include "pools/heap/pages/growth_policy.hpp"
#include "pools/heap/supply/reclaimer.hpp"

namespace cistern::heap {

// Where it cannot give a segment back soon, or the provider fails, the pool just grows.
class Replacer {
public:
    Replacer(Parts &parts, Reclaimer &reclaimer)
        : config_{parts.config}, parts_{parts}, reclaimer_{reclaimer} {}

    // Before the pool takes a segment. It may release the lock.
    void make_way(Locked &locked, const Caller &caller, const growth::Demand &demand);

    // After a free. Near its capacity, a pool that has become idle will start afresh, so that work
    // which fitted once is placed in the same way again.
    void check_idle(const Locked &locked, ThreadCache *self) {
        if (parts_.large.bytes() < idle_below_bytes_) [[unlikely]]
            note_idle(locked, self);
    }
    [[nodiscard]] bool awaits_idle() const { return idle_below_bytes_ != 0; }
    [[nodiscard]] bool is_stale() const { return is_stale_; }
    // Before the next allocation. It may release the lock.
    void start_afresh(Locked &locked, const Caller &caller);

private:
    [[nodiscard]] growth::Turnover turnover() const;
    void note_idle(const Locked &locked, ThreadCache *self);
    [[nodiscard]] Range *smallest_idle(size_t below_bytes) const;
    bool may_free(Locked &locked, const Caller &caller, Timeline::Deadline deadline);
    void free_smallest(Locked &locked, size_t below_bytes, size_t wanted_bytes,
                       Timeline::Deadline deadline);

    const Config &config_;
    Parts &parts_;
    Reclaimer &reclaimer_;
    size_t idle_below_bytes_ = 0;  // 0 unless it has come near its capacity
    bool is_stale_ = false;        // its next allocation is sure to take the slow path
    bool began_beside_blocks_ = false;
    // Since it last started afresh.
    growth::Replacements past_;
    growth::Turnover at_start_;
};

}  // namespace cistern::heap
