#include "pools/heap/environment.hpp"

#include <algorithm>
#include <string_view>

#include "pools/heap/size_class.hpp"

namespace cistern::heap {
namespace {

constexpr size_t kibibyte = 1024;
constexpr size_t mebibyte = kibibyte * kibibyte;
constexpr size_t gibibyte = kibibyte * mebibyte;

// A power of two near limit / parts, so that pages and caches shrink to fit a small limit.
size_t share_of(size_t limit, size_t parts, size_t least, size_t most) {
    return std::max(least, std::min(std::bit_floor(limit / parts), most));
}

}  // namespace

Environment::Environment(const cistern_pool_args &args)
    : limit_bytes{args.limit_bytes},
      services{*args.services},
      owner{args.owner},
      info{*args.provider_info},
      virtual_memory{args.virtual_memory},
      page_provider{args.virtual_memory_provider},
      streams{args.streams},
      stream_provider{args.stream_provider} {
    checks_streams = std::string_view{services.option_text(args.options, "streams")} == "checked";
    cell_shift = static_cast<unsigned>(
        std::countr_zero(share_of(limit_bytes, 128, kibibyte, largest_small_bytes)));
    cache_bytes = share_of(limit_bytes, 16, unit_bytes, 4 * mebibyte);

    granule_bytes = std::max({info.granularity_bytes, info.alignment_bytes, unit_bytes});
    step_bytes = share_of(limit_bytes, 64, granule_bytes, 2 * mebibyte);
    // A driver takes about as long over a large page as over a small one. The kernel's are cheap.
    largest_page_bytes = info.kind == CISTERN_MEMORY_HOST
                             ? step_bytes
                             : share_of(limit_bytes, 64, granule_bytes, 32 * mebibyte);

    // Managed memory may exceed the device, by as much as the host has.
    const bool is_bounded = info.total_bytes != 0 && info.kind != CISTERN_MEMORY_MANAGED;
    largest_block_bytes =
        std::min({limit_bytes, is_bounded ? info.total_bytes : SIZE_MAX, span_size_bound / 4});
    // Holes take addresses and no memory. The cap leaves room for hundreds of pools in a process.
    reservation_bytes =
        kit::align_up(std::min(4 * largest_block_bytes, 256 * gibibyte), step_bytes);
}

}  // namespace cistern::heap
