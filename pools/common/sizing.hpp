// How much a pool asks its provider for.
#pragma once

#include <algorithm>
#include <bit>
#include <cistern/plugin/kit.hpp>

namespace cistern::pools {

// A power of two near limit / parts, so that pages and caches shrink to fit a small limit.
inline size_t share_of(size_t limit, size_t parts, size_t least, size_t most) {
    return std::max(least, std::min(std::bit_floor(limit / parts), most));
}

// The most that a pool of plain allocations can expect to hold.
inline size_t room_of(const cistern_pool_args &args) {
    const size_t total_bytes = args.provider_info->total_bytes;
    return std::min(args.limit_bytes, total_bytes == 0 ? SIZE_MAX : total_bytes);
}

// Of a plain allocation that has room for one such block. Drivers pack small allocations together,
// and round large ones up to their granularity. An importer would see all that is packed with one.
inline size_t segment_bytes_for(const cistern_provider_info &info, size_t size, size_t alignment) {
    const size_t least_bytes = size + alignment - std::min(alignment, info.alignment_bytes);
    const bool is_packed =
        least_bytes <= info.granularity_bytes / 2 && (info.flags & CISTERN_PROVIDER_SHAREABLE) == 0;
    return kit::align_up(least_bytes,
                         std::max(info.alignment_bytes, is_packed ? 1 : info.granularity_bytes));
}

}  // namespace cistern::pools
