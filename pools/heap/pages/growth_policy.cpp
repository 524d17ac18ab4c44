#include "pools/heap/pages/growth_policy.hpp"

#include "pools/common/sizing.hpp"

namespace cistern::heap::growth {
namespace {

using pools::share_of;

// A constant that ends in "parts" divides: 16 parts of the held bytes is a sixteenth of them.

// A small pool gets more than its share, since moves would cost it much and save little.
// Aliases cost the least, since they serve again.
constexpr size_t least_slack_bytes = 32 * mebibyte;
constexpr size_t least_aliasing_slack_bytes = 16 * mebibyte;

// A block earns a part of a move: more where the alias that it makes may serve again, and less once
// the account has been overdrawn. Each granule of a new peak earns two, up to the most that can be
// saved; a part of that is advanced with each further slack.
constexpr size_t move_parts = 512;
constexpr size_t aliasing_block_parts = 12;
constexpr size_t shedding_block_parts = 2;
constexpr size_t overdrawn_block_parts = 1;
constexpr size_t granule_moves = 2;
constexpr size_t most_aliasing_moves = 4096;
constexpr size_t most_shedding_moves = 256;
constexpr size_t advanced_parts = 16;
constexpr size_t most_further_slacks = 5;
// A move for a request that is a speck of the pool saves little and scatters much, so it costs
// more.
constexpr size_t least_saving_peak_parts = 512;

// Lanes that share nothing each need room for their own peak.
constexpr size_t apart_further_slacks = 15;

// Blocks that grow in turn each just miss the hole that the one before has left. Moving its pages
// would only leave the next block in the same spot. One block more lets the holes merge.
constexpr size_t near_miss_request_parts = 64;
constexpr size_t near_miss_slack_halves = 5;

constexpr size_t alias_saving_request_parts = 16;
constexpr size_t alias_saving_held_parts = 256;

// A mapping costs the driver a little host memory and page table, and each alias a little time.
constexpr size_t most_aliases = 256;
constexpr size_t most_aliased_times_held = 8;
constexpr size_t most_graph_aliases = 1024;

// Draining disturbs every thread, so a pool that grows in small steps does it only so often.
constexpr size_t drain_held_parts = 64;

// On average a quarter of this is out of reach, which is within the usual slack. A pool with
// no room to grow around it would have to wait for the whole device, and so skips less.
constexpr size_t skipped_held_parts = 16;

// A pool that holds little may never need more.
constexpr size_t overshoot_held_parts = 8;

// A driver takes about as long over a large page as over a small one, but each hole strands part of
// one at either end. So they grow only with the request, which is the hole that it will leave.
// Slabs are short, but fill any hole.
constexpr size_t usual_page_bytes = 12 * mebibyte;
constexpr size_t most_page_bytes = 256 * mebibyte;
constexpr size_t page_request_parts = 8;
constexpr size_t page_held_parts = 36;
constexpr size_t slab_page_held_parts = 64;
constexpr size_t page_limit_parts = 64;
// Where blocks die in no order, holes are many, and small pages are worth their calls.
constexpr size_t least_scattered_holes = 8;
constexpr size_t scattered_held_parts = 16;
constexpr size_t scattered_page_request_parts = 16;
// With no aliases, not even one of those stranded parts can be used.
constexpr size_t shed_page_bytes = 8 * mebibyte;
constexpr size_t shed_page_held_parts = 1024;
// The kernel's pages are cheap, unless they can be shared: each then takes a descriptor.
constexpr size_t shared_page_bytes = 32 * mebibyte;
constexpr size_t most_shared_page_bytes = 4 * gibibyte;
constexpr size_t shared_page_held_parts = 32;
constexpr size_t shared_page_limit_parts = 16;

// Only a segment that is wholly idle can go back, so a large block has one to itself. Smaller ones
// share, more of them as the pool grows, so that the driver's calls stay few. Where segments can
// never go back, blocks that grow in turn would each leave one behind, so they grow faster.
constexpr size_t segment_held_parts = 128;
constexpr size_t small_segment_held_parts = 16;
constexpr size_t small_segment_bytes = 8 * mebibyte;
constexpr size_t most_shared_segment_bytes = 64 * mebibyte;
constexpr size_t kept_segment_held_parts = 2;

// A block that lives on keeps its whole segment, so it takes no hole of a thousand times its size.
// The bar is higher in a segment of over a quarter of the pool's capacity, and far higher in one of
// over half, which could not be taken a second time.
constexpr uint8_t usual_cut_shift = 10;
constexpr uint8_t quarter_cut_shift = 8;
constexpr uint8_t half_cut_shift = 2;
constexpr size_t others_device_parts = 16;

// Giving back no more than is taken would leave segments that have been outgrown, and giving back
// all would upset the next step.
constexpr size_t replaced_times_missing = 2;

// A program that repeats itself must stop calling the driver. So after a few replacements at one
// peak, each further one lets the pool hold a little more.
constexpr size_t new_peak_parts = 100;
constexpr size_t free_replacements = 4;
constexpr size_t replacement_peak_parts = 64;
constexpr size_t most_rewarded_replacements = 8;

// Work that runs again meets the segments that it left, and may need some percent more in them.
// That is unlikely if they are few or none has gone back, and starting afresh would be most of such
// work. Under a limit, a little may stay live throughout.
constexpr size_t near_capacity_parts = 8;
constexpr size_t least_segments_to_forget = 4;
constexpr size_t idle_limit_parts = 64;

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

size_t budget_for(const Config &config, const Demand &demand) {
    return budget_bytes(config, demand.peak_bytes, demand.further_slacks);
}

size_t spare_bytes(const Config &config, const Demand &demand) {
    return demand.is_pressed ? 0 : less(budget_bytes(config, demand.peak_bytes), demand.held_bytes);
}

bool passes_budget(const Config &config, const Demand &demand) {
    return config.moves_pages && demand.is_paged &&
           (demand.is_pressed ||
            demand.held_bytes + demand.missing_bytes > budget_for(config, demand));
}

bool is_new_peak(const Replacements &past, size_t peak_bytes) {
    return peak_bytes < past.peak_bytes - past.peak_bytes / new_peak_parts ||
           peak_bytes > past.peak_bytes + past.peak_bytes / new_peak_parts;
}

}  // namespace

size_t budget_bytes(const Config &config, size_t peak_bytes, size_t further_slacks) {
    const size_t slack_bytes =
        peak_bytes / 1'000'000 * config.slack_millionths * (1 + further_slacks);
    const size_t least_bytes = config.has_aliases ? least_aliasing_slack_bytes : least_slack_bytes;
    return std::min(
        config.limit_bytes(),
        std::max(config.initial_bytes, peak_bytes + std::max(slack_bytes, least_bytes)));
}

size_t apart_budget_bytes(const Config &config, size_t peak_bytes) {
    return budget_bytes(config, peak_bytes, apart_further_slacks);
}

size_t MoveAccount::settle(const Config &config, const Totals &now) {
    const auto earned_by_peak = [&](size_t peak_bytes) {
        return std::min(peak_bytes / config.step_bytes() * granule_moves,
                        config.has_aliases ? most_aliasing_moves : most_shedding_moves) *
               move_parts;
    };
    size_t block_parts = config.has_aliases ? aliasing_block_parts : shedding_block_parts;
    if (further_slacks_ != 0) block_parts = overdrawn_block_parts;
    const size_t most_credit = earned_by_peak(now.peak_bytes);
    const size_t weight = std::max<size_t>(1, seen_.peak_bytes / least_saving_peak_parts /
                                                  std::max(seen_.request_bytes, config.cell_bytes));
    const size_t spent = (now.moved_pages - seen_.moved_pages) * move_parts * weight * weight;
    credit_ += (now.blocks - seen_.blocks) * block_parts +
               earned_by_peak(less(now.peak_bytes, seen_.peak_bytes));
    if (spent > credit_) {
        further_slacks_ = std::min(further_slacks_ + 1, most_further_slacks);
        credit_ = most_credit / advanced_parts;
    } else {
        credit_ = std::min(credit_ - spent, most_credit);
    }
    seen_ = {now.moved_pages, now.blocks,
             std::max(seen_.peak_bytes, kit::align_down(now.peak_bytes, config.step_bytes())),
             now.request_bytes};
    return further_slacks_;
}

bool depends_on_holes(const Config &config, const Demand &demand) {
    const size_t slack_bytes = less(budget_bytes(config, demand.peak_bytes), demand.peak_bytes);
    return passes_budget(config, demand) && !demand.is_pressed && !demand.is_for_slab &&
           demand.held_bytes + demand.missing_bytes <=
               std::min(config.limit_bytes(),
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
            less(budget_for(config, demand), demand.missing_bytes)};
}

bool is_alias_worthwhile(const Demand &demand, size_t lacking_bytes) {
    const size_t least_saving_bytes = std::min(demand.request_bytes / alias_saving_request_parts,
                                               demand.held_bytes / alias_saving_held_parts);
    return demand.is_paged && lacking_bytes + least_saving_bytes < demand.missing_bytes;
}

bool allows_graph_alias(size_t graphs_count) {
    return graphs_count < most_graph_aliases;
}

bool are_aliases_crowded(size_t count, size_t mapped_bytes, size_t held_bytes) {
    return count > most_aliases || mapped_bytes / most_aliased_times_held > held_bytes;
}

bool is_drain_due(size_t missed_bytes, size_t held_bytes) {
    return missed_bytes >= held_bytes / drain_held_parts;
}

size_t skipped_bytes(const Config &config, size_t held_bytes, size_t stream_count) {
    const size_t room_bytes = less(config.largest_block_bytes(), held_bytes);
    return std::min(held_bytes, room_bytes) / skipped_held_parts /
           std::max<size_t>(stream_count, 1);
}

size_t overshoot_bytes(size_t missing_bytes, size_t spare_bytes, size_t held_bytes) {
    return std::min(less(spare_bytes, missing_bytes), held_bytes / overshoot_held_parts);
}

void Scatter::add(size_t hole_bytes) {
    ++hole_count;
    stranded_bytes += std::min(hole_bytes, usual_page_bytes);
}

bool Scatter::calls_for_small_pages(size_t held_bytes) const {
    return hole_count >= least_scattered_holes &&
           stranded_bytes > held_bytes / scattered_held_parts;
}

size_t largest_page_bytes(const Config &config, size_t request_bytes, bool is_for_slab,
                          size_t held_bytes, PageUse use) {
    const cistern_provider_info &info = config.info;
    if ((info.flags & CISTERN_PROVIDER_EQUAL_PAGES) != 0) return config.granule_bytes;
    const size_t after_bytes = held_bytes + request_bytes;
    if (info.kind == CISTERN_MEMORY_HOST) {
        if ((info.flags & CISTERN_PROVIDER_SHAREABLE) == 0) return config.step_bytes();
        const size_t wanted = std::max(shared_page_bytes, after_bytes / shared_page_held_parts);
        return std::min(kit::align_up(wanted, config.step_bytes()),
                        share_of(config.limit_bytes(), shared_page_limit_parts, config.step_bytes(),
                                 most_shared_page_bytes));
    }
    const size_t share =
        is_for_slab ? held_bytes / slab_page_held_parts
                    : std::min(request_bytes / page_request_parts, after_bytes / page_held_parts);
    size_t wanted = config.moves_pages && !config.has_aliases
                        ? std::max(shed_page_bytes, held_bytes / shed_page_held_parts)
                        : std::max(usual_page_bytes, share);
    // Each page is exported, imported and mapped by itself.
    if (use == PageUse::exported) wanted = std::max(wanted, request_bytes);
    if (use == PageUse::scattered)
        wanted = std::min(wanted, request_bytes / scattered_page_request_parts + 1);
    return std::min(
        kit::align_up(wanted, config.granule_bytes),
        share_of(config.limit_bytes(), page_limit_parts, config.granule_bytes, most_page_bytes));
}

size_t segment_bytes(const Config &config, size_t least_bytes, size_t held_bytes,
                     bool keeps_segments) {
    const size_t share =
        std::clamp(held_bytes / segment_held_parts,
                   std::min(held_bytes / small_segment_held_parts, small_segment_bytes),
                   most_shared_segment_bytes);
    // A program that wants one block of a size is likely to want more.
    size_t bytes = std::max(least_bytes, share - share % least_bytes);
    if (keeps_segments) bytes += std::min(bytes, held_bytes / kept_segment_held_parts);
    return kit::align_up(bytes, config.step_bytes());
}

size_t slab_segment_bytes(const Config &config, size_t least_bytes, size_t held_bytes) {
    const size_t share = std::min(held_bytes / small_segment_held_parts, most_shared_segment_bytes);
    return kit::align_up(std::max(least_bytes, share), config.step_bytes());
}

uint8_t cut_shift(const Config &config, size_t segment_bytes) {
    const size_t capacity_bytes = config.largest_block_bytes();
    if (segment_bytes > capacity_bytes / 2) return half_cut_shift;
    return segment_bytes > capacity_bytes / 4 ? quarter_cut_shift : usual_cut_shift;
}

bool crowds_device(const Config &config, size_t segment_bytes, size_t room_bytes) {
    return less(room_bytes, segment_bytes) < config.info.total_bytes / others_device_parts;
}

bool should_replace(const Config &config, const Replacements &past, const Demand &demand) {
    size_t most_bytes = budget_bytes(config, demand.peak_bytes);
    if (past.count >= free_replacements && !is_new_peak(past, demand.peak_bytes)) {
        const size_t rewarded =
            std::min(past.count - free_replacements + 1, most_rewarded_replacements);
        const size_t settled_bytes =
            past.settled_bytes + demand.peak_bytes / replacement_peak_parts * rewarded;
        most_bytes = std::max(most_bytes, std::min(settled_bytes, config.limit_bytes()));
    }
    return demand.held_bytes + demand.missing_bytes > most_bytes;
}

size_t replaced_bytes(const Replacements &past, const Demand &demand) {
    return (past.count < free_replacements ? replaced_times_missing : 1) * demand.missing_bytes;
}

Replacements after_replacing(const Replacements &past, const Demand &demand) {
    if (is_new_peak(past, demand.peak_bytes)) return {demand.peak_bytes, 0, demand.held_bytes};
    return {past.peak_bytes, past.count + 1,
            past.count < free_replacements ? std::max(past.settled_bytes, demand.held_bytes)
                                           : past.settled_bytes};
}

size_t idle_below_bytes(const Config &config, const Demand &demand) {
    const size_t capacity_bytes = config.largest_block_bytes();
    if (config.initial_bytes != 0 || demand.held_bytes + demand.missing_bytes <=
                                         capacity_bytes - capacity_bytes / near_capacity_parts)
        return 0;
    // A thread's cache may keep the last few.
    const bool is_limited = capacity_bytes < config.source_bytes;
    return std::max(config.cache_bytes + 1, is_limited ? capacity_bytes / idle_limit_parts : 0);
}

bool should_start_afresh(const Turnover &at_start, const Turnover &now) {
    return now.segments_freed != at_start.segments_freed &&
           now.segments_taken - at_start.segments_taken >= least_segments_to_forget;
}

size_t reservation_bytes(const Config &config, size_t request_bytes, size_t held_bytes,
                         size_t address_bytes) {
    const size_t after_bytes = held_bytes + request_bytes;
    size_t bytes = std::max(least_reservation_bytes, reservation_times_held * after_bytes);
    if (address_bytes != SIZE_MAX)
        bytes = std::min(after_bytes, address_bytes / reservation_address_parts);
    if (config.reservation_bytes != 0)
        bytes = std::max(config.reservation_bytes, held_bytes / fixed_reservation_held_parts);
    bytes = std::min({bytes, reservation_times_largest_block * config.largest_block_bytes(),
                      most_reservation_bytes});
    return std::max(request_bytes, kit::align_up(bytes, config.step_bytes()));
}

size_t least_request_bytes(const Config &config, size_t range_bytes, size_t address_bytes) {
    return range_bytes > address_bytes / scarce_range_address_parts && config.reservation_bytes == 0
               ? range_bytes / scarce_range_request_parts
               : 0;
}

}  // namespace cistern::heap::growth
