// What a save, a load and a migration need of the heap: its live blocks, and blocks at given
// places.
#pragma once

#include <span>

#include "pools/heap/supply/supplier.hpp"

namespace cistern::heap {

void walk_blocks(const Locked &locked, Parts &parts,
                 void (*visit)(const cistern_block_record *, void *), void *data);

// It lasts for one call. After a failure, none of the blocks is left.
class Placer {
public:
    using Records = std::span<const cistern_block_record *const>;

    Placer(Locked &locked, Parts &parts, Reclaimer &reclaimer)
        : locked_{locked}, config_{parts.config}, parts_{parts}, reclaimer_{reclaimer} {}

    // At their own addresses.
    cistern_status place(Records blocks);
    // All moved by one shift, which it chooses.
    cistern_status place_together(Supplier &supplier, Records blocks, uintptr_t &shift);

private:
    [[nodiscard]] cistern_status check_cut(const cistern_block_record &block) const;
    [[nodiscard]] Request request_for(const cistern_block_record &block) const;
    cistern_status place_all(Records blocks, uintptr_t shift, Span *last);
    cistern_status place_first(Records blocks, uintptr_t shift, Span *&last, size_t &placed);
    cistern_status take_at(uintptr_t base, const Request &request, Records later, Span *&span);

    Locked &locked_;
    const Config &config_;
    Parts &parts_;
    Reclaimer &reclaimer_;
};

}  // namespace cistern::heap
