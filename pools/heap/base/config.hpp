// What every part of one heap works with, fixed when it opens but for a change of device or limit.
#pragma once

#include <algorithm>

#include <cistern/plugin/kit.hpp>

#include "src/support/assert.hpp"
#include "src/support/immovable.hpp"
#include "src/support/try.hpp"

namespace cistern::heap {

inline constexpr size_t kibibyte = 1024;
inline constexpr size_t mebibyte = kibibyte * kibibyte;
inline constexpr size_t gibibyte = kibibyte * mebibyte;

// Spans start and end on multiples of this.
inline constexpr size_t unit_bytes = 256;

// No span is this large.
inline constexpr size_t span_size_bound = size_t{1} << 48;
// Nor is a segment that is kept for slabs.
inline constexpr size_t slab_segment_size_bound = 256 * mebibyte;

// A place in a stream's order: see Timeline. Tag 0 has always passed.
using Tag = uint64_t;

struct Config {
    explicit Config(const cistern_pool_args &args);

    void bind_streams(const cistern_pool_args &args);

    [[nodiscard]] size_t held_bytes() const { return services.held_bytes(owner); }
    [[nodiscard]] size_t limit_bytes() const { return services.limit_bytes(owner); }
    // What its limit lets it take now.
    [[nodiscard]] size_t allowed_bytes() const {
        const size_t limit = limit_bytes();
        return limit - std::min(limit, held_bytes());
    }
    // A request for more cannot succeed, whatever is freed.
    [[nodiscard]] size_t largest_block_bytes() const {
        return std::min(limit_bytes(), source_bytes);
    }
    // Memory is taken in multiples of this, while that is possible.
    [[nodiscard]] size_t step_bytes() const;
    [[nodiscard]] bool has_gentle_fence() const {
        return (info.flags & CISTERN_PROVIDER_GENTLE_FENCE) != 0;
    }
    [[nodiscard]] bool is_pinned(uintptr_t base, size_t size) const {
        return services.is_pinned(owner, reinterpret_cast<void *>(base), size) != 0;
    }

    cistern_status describe(void *stream, cistern_stream_info &facts) const {
        facts = {sizeof facts, 0, 0};
        return streams->describe_stream(stream_provider, stream, &facts);
    }

    // Blocks up to a cell are small. A larger one, or a slab, is at least a cell long, so at most
    // one starts in each cell of the address range.
    unsigned cell_shift;
    size_t cell_bytes;     // at most the key slab_limit
    size_t spacing_bytes;  // a large block's size is a multiple of this, so the next one is aligned
    bool has_lone_blocks;  // each block has a segment to itself
    bool checks_streams;
    size_t cache_bytes;  // what one thread may keep to itself at first
    size_t largest_cache_bytes;

    // Whether idle pages are put to use elsewhere once held bytes pass the budget,
    // and whether that is by a second mapping, or else by giving them back.
    bool moves_pages;
    bool has_aliases;
    bool replaces_segments;  // whether idle ones make way for a larger, likewise
    uint64_t slack_millionths;

    size_t granule_bytes;  // memory comes and goes in multiples of this

    size_t reservation_bytes;  // 0 if they grow with the pool
    size_t initial_bytes;
    size_t idle_limit_bytes;
    size_t source_bytes;  // the most that the provider could ever give

    const cistern_services &services;
    cistern_pool *owner;
    const cistern_provider_info &info;
    const cistern_virtual_memory_ops *virtual_memory;
    void *page_provider;
    const cistern_stream_ops *streams = nullptr;
    void *stream_provider = nullptr;
    const cistern_capture_ops *captures = nullptr;
    void *capture_provider = nullptr;
};

}  // namespace cistern::heap
