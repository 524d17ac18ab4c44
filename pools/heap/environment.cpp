#include "pools/heap/environment.hpp"

#include <algorithm>
#include <string_view>

#include "pools/common/sizing.hpp"
#include "pools/heap/size_class.hpp"

namespace cistern::heap {
namespace {

constexpr size_t kibibyte = 1024;
constexpr size_t mebibyte = kibibyte * kibibyte;
constexpr size_t gibibyte = kibibyte * mebibyte;

constexpr size_t lone_granule_bytes = 4 * kibibyte;

using pools::share_of;

}  // namespace

Environment::Environment(const cistern_pool_args &args)
    : limit_bytes{args.limit_bytes},
      services{*args.services},
      owner{args.owner},
      info{*args.provider_info},
      virtual_memory{args.virtual_memory},
      page_provider{args.virtual_memory_provider} {
    bind_streams(args);
    idle_limit_bytes = services.option_text(args.options, "idle_limit") == nullptr
                           ? SIZE_MAX
                           : services.option_number(args.options, "idle_limit");
    checks_streams = std::string_view{services.option_text(args.options, "streams")} == "checked";
    moves_pages = virtual_memory != nullptr &&
                  std::string_view{services.option_text(args.options, "backing")} == "moving";
    has_windows = moves_pages && (info.flags & CISTERN_PROVIDER_ALIASES_PAGES) != 0;
    slack_millionths = services.option_number(args.options, "slack");
    // Managed memory and a fallback may exceed the device, by as much as the host has.
    const bool is_bounded =
        info.total_bytes != 0 && info.kind != CISTERN_MEMORY_MANAGED && args.has_fallback == 0;
    largest_block_bytes =
        std::min({limit_bytes, is_bounded ? info.total_bytes : SIZE_MAX, span_size_bound / 4});
    spacing_bytes = std::max(info.block_alignment_bytes, unit_bytes);
    has_lone_blocks =
        info.kind == CISTERN_MEMORY_MANAGED && (info.flags & CISTERN_PROVIDER_MIGRATES_WHOLE) != 0;
    largest_slot_bytes = share_of(
        largest_block_bytes, 128, kibibyte,
        has_lone_blocks ? lone_granule_bytes : services.option_number(args.options, "slab_limit"));
    cell_shift = static_cast<unsigned>(std::countr_zero(largest_slot_bytes));
    largest_cache_bytes =
        share_of(std::min(limit_bytes, idle_limit_bytes), 16, unit_bytes, 256 * mebibyte);
    cache_bytes = std::min(largest_cache_bytes, 4 * mebibyte);

    granule_bytes = std::max({has_lone_blocks ? cell_bytes() : info.granularity_bytes,
                              info.alignment_bytes, unit_bytes});
    step_bytes = share_of(largest_block_bytes, 64, granule_bytes, 2 * mebibyte);
    reservation_bytes = services.option_number(args.options, "reserve");
}

void Environment::bind_streams(const cistern_pool_args &args) {
    streams = args.streams;
    stream_provider = args.stream_provider;
    captures = args.captures;
    capture_provider = args.capture_provider;
}

// A small pool gets more than its share, since moves would cost it much and save little.
size_t Environment::budget_for(size_t peak_used_bytes) const {
    constexpr size_t least_slack_bytes = 32 * mebibyte;
    const size_t slack_bytes = peak_used_bytes / 1'000'000 * slack_millionths;
    return std::min(limit_bytes, peak_used_bytes + std::max(slack_bytes, least_slack_bytes));
}

// Holes take addresses and no memory, and they merge only within a range. So ranges are roomy, and
// grow with the pool so that they stay few; but never at the cost of the program's own addresses.
size_t Environment::reservation_for(size_t request_bytes) const {
    const size_t held = held_bytes();
    const size_t address_bytes = services.address_limit_bytes();
    const size_t roomy_bytes = reservation_bytes != 0 ? std::max(reservation_bytes, held / 2)
                               : address_bytes != SIZE_MAX
                                   ? std::min(held + request_bytes, address_bytes / 64)
                                   : std::max(16 * mebibyte, 16 * (held + request_bytes));
    return std::max(request_bytes,
                    kit::align_up(std::min({roomy_bytes, 4 * largest_block_bytes, 256 * gibibyte}),
                                  step_bytes));
}

// Where addresses are scarce, one small block must not keep a great many from going back.
size_t Environment::least_request_in(size_t range_bytes) const {
    return range_bytes > services.address_limit_bytes() / 32 && reservation_bytes == 0
               ? range_bytes / 4
               : 0;
}

// A driver takes about as long over a large page as over a small one, but each hole strands part of
// one at either end. So they grow only with the request, which is the hole that it will leave. The
// kernel's are cheap, unless they can be shared: each then takes a descriptor.
size_t Environment::largest_page_for(size_t request_bytes, bool is_for_slab) const {
    if ((info.flags & CISTERN_PROVIDER_EQUAL_PAGES) != 0) return granule_bytes;
    const size_t held = held_bytes();
    if (info.kind == CISTERN_MEMORY_HOST) {
        if ((info.flags & CISTERN_PROVIDER_SHAREABLE) == 0) return step_bytes;
        return std::min(
            kit::align_up(std::max(32 * mebibyte, (held + request_bytes) / 32), step_bytes),
            share_of(limit_bytes, 16, step_bytes, 4 * gibibyte));
    }
    // Slabs are short, but fill any hole.
    const size_t share =
        is_for_slab ? held / 64 : std::min(request_bytes / 4, (held + request_bytes) / 36);
    // With no windows, not even one of those parts can be used.
    const size_t wanted = moves_pages && !has_windows ? std::max(8 * mebibyte, held / 1024)
                                                      : std::max(12 * mebibyte, share);
    return std::min(kit::align_up(wanted, granule_bytes),
                    share_of(limit_bytes, 64, granule_bytes, 256 * mebibyte));
}

}  // namespace cistern::heap
