#include "pools/heap/base/config.hpp"

#include <algorithm>
#include <string_view>

#include "pools/common/sizing.hpp"

namespace cistern::heap {
namespace {

constexpr size_t lone_granule_bytes = 4 * kibibyte;

using pools::share_of;

}  // namespace

Config::Config(const cistern_pool_args &args)
    : services{*args.services},
      owner{args.owner},
      info{*args.provider_info},
      virtual_memory{args.virtual_memory},
      page_provider{args.virtual_memory_provider} {
    bind_streams(args);
    idle_limit_bytes = services.option_text(args.options, "idle_limit") == nullptr
                           ? SIZE_MAX
                           : services.option_number(args.options, "idle_limit");
    checks_streams = std::string_view{services.option_text(args.options, "streams")} == "checked";
    const std::string_view backing = services.option_text(args.options, "backing");
    moves_pages = virtual_memory != nullptr && backing == "moving";
    replaces_segments = virtual_memory == nullptr && backing != "stable" &&
                        services.option_number(args.options, "replace") != 0;
    has_aliases = moves_pages && (info.flags & CISTERN_PROVIDER_ALIASES_PAGES) != 0;
    slack_millionths = services.option_number(args.options, "slack");
    // Managed memory and a fallback may exceed the device, by as much as the host has.
    const bool is_bounded =
        info.total_bytes != 0 && info.kind != CISTERN_MEMORY_MANAGED && args.has_fallback == 0;
    source_bytes = std::min(is_bounded ? info.total_bytes : SIZE_MAX, span_size_bound / 4);
    const size_t capacity_bytes = std::min(args.limit_bytes, source_bytes);
    spacing_bytes = std::max(info.block_alignment_bytes, unit_bytes);
    has_lone_blocks = services.option_number(args.options, "split") == 0 ||
                      (info.kind == CISTERN_MEMORY_MANAGED &&
                       (info.flags & CISTERN_PROVIDER_MIGRATES_WHOLE) != 0);
    cell_bytes = share_of(
        capacity_bytes, 128, kibibyte,
        has_lone_blocks ? lone_granule_bytes : services.option_number(args.options, "slab_limit"));
    cell_shift = static_cast<unsigned>(std::countr_zero(cell_bytes));
    largest_cache_bytes =
        share_of(std::min(args.limit_bytes, idle_limit_bytes), 16, unit_bytes, 256 * mebibyte);
    cache_bytes = std::min(largest_cache_bytes, 4 * mebibyte);

    granule_bytes = std::max(
        {has_lone_blocks ? cell_bytes : info.granularity_bytes, info.alignment_bytes, unit_bytes});

    initial_bytes = services.option_number(args.options, "initial");
    reservation_bytes = services.option_number(args.options, "reserve");
}

size_t Config::step_bytes() const {
    return share_of(largest_block_bytes(), 64, granule_bytes, 2 * mebibyte);
}

void Config::bind_streams(const cistern_pool_args &args) {
    streams = args.streams;
    stream_provider = args.stream_provider;
    captures = args.captures;
    capture_provider = args.capture_provider;
}

}  // namespace cistern::heap
