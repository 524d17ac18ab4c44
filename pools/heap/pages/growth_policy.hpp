// How much the heap asks its provider for, and when it moves idle pages instead. These are pure
// functions of the numbers that they are given, and every ratio that tunes growth is in their file.
#pragma once

#include "pools/heap/base/config.hpp"

namespace cistern::heap::growth {

// A request that no idle memory could serve.
struct Demand {
    size_t request_bytes = 0;
    size_t missing_bytes = 0;  // that the best place for it lacks
    size_t held_bytes = 0;
    size_t peak_bytes = 0;          // the most in use so far, this request included
    size_t further_slacks = 0;      // see MoveAccount
    size_t largest_hole_bytes = 0;  // read only if depends_on_holes
    bool is_paged = false;          // that place is in a reservation
    bool is_for_slab = false;
    bool may_alias = false;
    bool is_pressed =
        false;  // the provider has refused more, so the pool takes as little as it can
};

enum class Action : uint8_t {
    grow,
    alias,  // map the pages of several holes side by side
    shed,   // give idle pages back, and then grow
};

struct Decision {
    Action action;
    size_t spare_bytes;  // how much more the pool may hold within its budget
    size_t keep_bytes;   // what to shed down to
};

bool depends_on_holes(const Config &config, const Demand &demand);
Decision decide(const Config &config, const Demand &demand);

size_t budget_bytes(const Config &config, size_t peak_bytes, size_t further_slacks = 0);

// The same for threads that are kept from each other's memory.
size_t apart_budget_bytes(const Config &config, size_t peak_bytes);

// Whether moves still pay. Each costs as much as hundreds of calls, so blocks earn them, as does a
// new peak. A pool that overdraws gets its slack once more, a few times at most.
class MoveAccount {
public:
    // Since the pool opened.
    struct Totals {
        size_t moved_pages = 0;
        size_t blocks = 0;
        size_t peak_bytes = 0;
        size_t request_bytes = 0;  // of the miss for which pages may move next
    };

    // Returns how many further slacks the budget has.
    size_t settle(const Config &config, const Totals &now);
    void excuse(size_t moved_pages) { seen_.moved_pages += moved_pages; }
    void restart() { seen_.peak_bytes = further_slacks_ = credit_ = 0; }

private:
    Totals seen_;
    size_t credit_ = 0;  // in parts of a move
    size_t further_slacks_ = 0;
};

// Whether an alias that lacks lacking_bytes is worth making in place of plain growth.
bool is_alias_worthwhile(const Demand &demand, size_t lacking_bytes);

// Whether a partition may make one more alias, though none of those can go.
bool allows_graph_alias(size_t graphs_count);

// Whether the aliases are so many that the least recently used should go.
bool are_aliases_crowded(size_t count, size_t mapped_bytes, size_t held_bytes);

// Whether the threads' caches are worth draining, after requests for so much have missed.
bool is_drain_due(size_t missed_bytes, size_t held_bytes);

// How much one of so many streams may keep from the others by skipping records.
size_t skipped_bytes(const Config &config, size_t held_bytes, size_t stream_count);

// How far the last new page may reach past its block, where the budget has spare_bytes.
size_t overshoot_bytes(size_t missing_bytes, size_t spare_bytes, size_t held_bytes);

// How much of its holes a pool could not move, in pages of the usual size.
struct Scatter {
    size_t hole_count = 0;
    size_t stranded_bytes = 0;

    void add(size_t hole_bytes);
    [[nodiscard]] bool calls_for_small_pages(size_t held_bytes) const;
};

// What the pool has seen of its pages.
enum class PageUse : uint8_t { usual, scattered, exported };

size_t largest_page_bytes(const Config &config, size_t request_bytes, bool is_for_slab,
                          size_t held_bytes, PageUse use = PageUse::usual);

// keeps_segments: the driver will not take back some that the pool has.
size_t segment_bytes(const Config &config, size_t least_bytes, size_t held_bytes,
                     bool keeps_segments);
size_t slab_segment_bytes(const Config &config, size_t least_bytes, size_t held_bytes);

// See Range::cut_shift.
uint8_t cut_shift(const Config &config, size_t segment_bytes);

// Whether a segment would take memory that others on the device are likely to need.
bool crowds_device(const Config &config, size_t segment_bytes, size_t room_bytes);

// What the pool remembers of the segments that it has replaced since its peak last rose.
struct Replacements {
    size_t peak_bytes = 0;
    size_t count = 0;
    size_t settled_bytes = 0;  // the most that it held before they became too many
};

// Whether idle segments should make way for a new one.
bool should_replace(const Config &config, const Replacements &past, const Demand &demand);
size_t replaced_bytes(const Replacements &past, const Demand &demand);
Replacements after_replacing(const Replacements &past, const Demand &demand);

// With fewer bytes in large blocks than this, the pool counts as idle; 0 if the demand is not near
// its capacity.
size_t idle_below_bytes(const Config &config, const Demand &demand);

// Counts of the segments for large blocks.
struct Turnover {
    size_t segments_taken = 0;
    size_t segments_freed = 0;
};

// Whether such a pool should forget how its segments were cut.
bool should_start_afresh(const Turnover &at_start, const Turnover &now);

// address_bytes is the process's limit, or SIZE_MAX.
size_t reservation_bytes(const Config &config, size_t request_bytes, size_t held_bytes,
                         size_t address_bytes);
size_t least_request_bytes(const Config &config, size_t range_bytes, size_t address_bytes);

}  // namespace cistern::heap::growth
