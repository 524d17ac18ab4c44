// The one slow path behind the entry points: an allocation and a free through a pool's ops.
#pragma once

#include "src/core/block/lookup.hpp"

namespace cistern::core {

// Keeps a pool's sums of a size, an alignment and its own rounding from wrapping.
inline constexpr size_t largest_request_bytes = SIZE_MAX / 4;

inline bool is_power_of_two_or_zero(size_t value) {
    return (value & (value - 1)) == 0;
}

// Sets *ptr to null. CISTERN_OK for a request that the pool may see, and for size 0.
cistern_status check_request(const cistern_pool *pool, size_t size, size_t alignment, void **ptr,
                             const char *function);

// Whether a call is that of cistern/block.h, which has no use for its stream, or of
// cistern/stream.h.
enum class Call : uint8_t { plain, on_stream };

template <Call call>
cistern_status alloc(cistern_pool *pool, size_t size, size_t alignment, void **ptr,
                     void *stream = nullptr);

// nearest is nearest_range(ptr).
template <Call call>
cistern_status free(void *ptr, const MappedRange *nearest, void *stream = nullptr);

// For a caller that has exclusive access, or has been admitted.
template <Call call = Call::plain>
cistern_status free_admitted(cistern_pool &pool, void *ptr, void *stream = nullptr);

}  // namespace cistern::core
