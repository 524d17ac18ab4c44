#include "pools/heap/pages/growth_policy.hpp"

#include "pools/common/sizing.hpp"

namespace cistern::heap::growth {
namespace {

using pools::share_of;

// A constant that ends in "parts" divides: 16 parts of the held bytes is a sixteenth of them.

// A small pool gets more than its share, since moves would cost it much and save little.
constexpr size_t least_slack_bytes = 32 * mebibyte;

// Blocks that grow in turn each just miss the hole that the one before has left. Moving its pages
// would only leave the next block in the same spot. One block more lets the holes merge.
constexpr size_t near_miss_request_parts = 64;
constexpr size_t near_miss_slack_halves = 5;

constexpr size_t alias_saving_request_parts = 16;
constexpr size_t alias_saving_held_parts = 256;

// A mapping costs the driver a little host memory and page table, and each alias a little time.
constexpr size_t most_aliases = 256;
constexpr size_t most_aliased_times_held = 8;

// Draining disturbs every thread, so a pool that grows in small steps does it only so often.
constexpr size_t drain_held_parts = 64;

// A pool that holds little may never need more.
constexpr size_t overshoot_held_parts = 8;

// A driver takes about as long over a large page as over a small one, but each hole strands part of
// one at either end. So they grow only with the request, which is the hole that it will leave.
// Slabs are short, but fill any hole.
constexpr size_t usual_page_bytes = 12 * mebibyte;
constexpr size_t most_page_bytes = 256 * mebibyte;
constexpr size_t page_request_parts = 4;
constexpr size_t page_held_parts = 36;
constexpr size_t slab_page_held_parts = 64;
constexpr size_t page_limit_parts = 64;
// With no aliases, not even one of those stranded parts can be used.
constexpr size_t shed_page_bytes = 8 * mebibyte;
constexpr size_t shed_page_held_parts = 1024;
// The kernel's pages are cheap, unless they can be shared: each then takes a descriptor.
constexpr size_t shared_page_bytes = 32 * mebibyte;
constexpr size_t most_shared_page_bytes = 4 * gibibyte;
constexpr size_t shared_page_held_parts = 32;
constexpr size_t shared_page_limit_parts = 16;

// Segments grow with the pool, so that there are few, and little of them is spare. Where they can
// never go back, blocks that grow in turn would each leave one behind, so they grow faster.
constexpr size_t segment_held_parts = 16;
constexpr size_t most_spare_segment_bytes = 64 * mebibyte;
constexpr size_t kept_segment_held_parts = 2;

// Holes take addresses and no memory, and they merge only within a range. So ranges are roomy, and
// grow with the pool so that they stay few; but never at the cost of the program's own addresses.
constexpr size_t least_reservation_bytes = 16 * mebibyte;
constexpr size_t most_reservation_bytes = 256 * gibibyte;
constexpr size_t reservation_times_held = 16;
constexpr size_t reservation_times_largest_block = 4;
constexpr size_t fixed_reservation_held_parts = 2;
constexpr size_t reservation_address_parts = 64;
// Where addresses are scarce, one small block must not keep a great many from going back.
constexpr size_t scarce_range_address_parts = 32;
constexpr size_t scarce_range_request_parts = 4;

size_t less(size_t whole, size_t part) {
    return whole - std::min(whole, part);
}

size_t spare_bytes(const Config &config, const Demand &demand) {
    return demand.is_pressed ? 0 : less(budget_bytes(config, demand.peak_bytes), demand.held_bytes);
}

bool passes_budget(const Config &config, const Demand &demand) {
    return config.moves_pages && demand.is_paged &&
           demand.missing_bytes > spare_bytes(config, demand);
}

}  // namespace

size_t budget_bytes(const Config &config, size_t peak_bytes) {
    const size_t slack_bytes = peak_bytes / 1'000'000 * config.slack_millionths;
    return std::min(config.limit_bytes, peak_bytes + std::max(slack_bytes, least_slack_bytes));
}

bool depends_on_holes(const Config &config, const Demand &demand) {
    const size_t slack_bytes = less(budget_bytes(config, demand.peak_bytes), demand.peak_bytes);
    return passes_budget(config, demand) && !demand.is_pressed && !demand.is_for_slab &&
           demand.held_bytes + demand.missing_bytes <=
               std::min(config.limit_bytes,
                        demand.peak_bytes + slack_bytes * near_miss_slack_halves / 2);
}

Decision decide(const Config &config, const Demand &demand) {
    const bool is_near_miss =
        depends_on_holes(config, demand) &&
        demand.largest_hole_bytes >=
            demand.request_bytes - demand.request_bytes / near_miss_request_parts;
    Action action = Action::grow;
    if (passes_budget(config, demand) && !is_near_miss) {
        if (demand.may_alias) action = Action::alias;
        if (!config.has_aliases) action = Action::shed;
    }
    return {action, spare_bytes(config, demand),
            less(budget_bytes(config, demand.peak_bytes), demand.missing_bytes)};
}

bool is_alias_worthwhile(const Demand &demand, size_t lacking_bytes) {
    const size_t least_saving_bytes = std::min(demand.request_bytes / alias_saving_request_parts,
                                               demand.held_bytes / alias_saving_held_parts);
    return demand.is_paged && lacking_bytes + least_saving_bytes < demand.missing_bytes;
}

bool are_aliases_crowded(size_t count, size_t mapped_bytes, size_t held_bytes) {
    return count > most_aliases || mapped_bytes / most_aliased_times_held > held_bytes;
}

bool is_drain_due(size_t missed_bytes, size_t held_bytes) {
    return missed_bytes >= held_bytes / drain_held_parts;
}

size_t overshoot_bytes(size_t missing_bytes, size_t spare_bytes, size_t held_bytes) {
    return std::min(less(spare_bytes, missing_bytes), held_bytes / overshoot_held_parts);
}

size_t largest_page_bytes(const Config &config, size_t request_bytes, bool is_for_slab,
                          size_t held_bytes) {
    const cistern_provider_info &info = config.info;
    if ((info.flags & CISTERN_PROVIDER_EQUAL_PAGES) != 0) return config.granule_bytes;
    const size_t after_bytes = held_bytes + request_bytes;
    if (info.kind == CISTERN_MEMORY_HOST) {
        if ((info.flags & CISTERN_PROVIDER_SHAREABLE) == 0) return config.step_bytes;
        const size_t wanted = std::max(shared_page_bytes, after_bytes / shared_page_held_parts);
        return std::min(kit::align_up(wanted, config.step_bytes),
                        share_of(config.limit_bytes, shared_page_limit_parts, config.step_bytes,
                                 most_shared_page_bytes));
    }
    const size_t share =
        is_for_slab ? held_bytes / slab_page_held_parts
                    : std::min(request_bytes / page_request_parts, after_bytes / page_held_parts);
    const size_t wanted = config.moves_pages && !config.has_aliases
                              ? std::max(shed_page_bytes, held_bytes / shed_page_held_parts)
                              : std::max(usual_page_bytes, share);
    return std::min(
        kit::align_up(wanted, config.granule_bytes),
        share_of(config.limit_bytes, page_limit_parts, config.granule_bytes, most_page_bytes));
}

size_t segment_bytes(const Config &config, size_t least_bytes, size_t held_bytes,
                     bool keeps_segments) {
    size_t bytes =
        std::max(least_bytes, std::min(held_bytes / segment_held_parts, most_spare_segment_bytes));
    if (keeps_segments) bytes += std::min(bytes, held_bytes / kept_segment_held_parts);
    return kit::align_up(bytes, config.step_bytes);
}

size_t reservation_bytes(const Config &config, size_t request_bytes, size_t held_bytes,
                         size_t address_bytes) {
    const size_t after_bytes = held_bytes + request_bytes;
    size_t bytes = std::max(least_reservation_bytes, reservation_times_held * after_bytes);
    if (address_bytes != SIZE_MAX)
        bytes = std::min(after_bytes, address_bytes / reservation_address_parts);
    if (config.reservation_bytes != 0)
        bytes = std::max(config.reservation_bytes, held_bytes / fixed_reservation_held_parts);
    bytes = std::min({bytes, reservation_times_largest_block * config.largest_block_bytes,
                      most_reservation_bytes});
    return std::max(request_bytes, kit::align_up(bytes, config.step_bytes));
}

size_t least_request_bytes(const Config &config, size_t range_bytes, size_t address_bytes) {
    return range_bytes > address_bytes / scarce_range_address_parts && config.reservation_bytes == 0
               ? range_bytes / scarce_range_request_parts
               : 0;
}

}  // namespace cistern::heap::growth
