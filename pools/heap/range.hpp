#pragma once

#include "pools/heap/block_index.hpp"
#include "pools/heap/page_table.hpp"

namespace cistern::heap {

// A reservation that is backed page by page, or one segment from the provider's alloc. It is the
// cookie in the address map. A stray free may still hold one that was given back, so the struct is
// reused but not freed while the heap is open.
struct Range {
    enum class Kind : uint8_t {
        reservation,
        segment,
        spill,    // a segment of the provider's fallback
        windows,  // a reservation for second mappings
    };
    std::atomic<size_t> size{0};  // set last and cleared first; the rest is valid only while not 0
    uintptr_t base = 0;
    BlockIndex index;

    const cistern_range *entry = nullptr;
    Span *first_span = nullptr;
    PageTable pages;
    size_t least_request_bytes = 0;  // smaller ones go elsewhere
    Kind kind = Kind::segment;
    Range *previous = nullptr;
    Range *next = nullptr;

    [[nodiscard]] bool is_segment() const { return kind == Kind::segment || kind == Kind::spill; }

    [[nodiscard]] bool contains(uintptr_t address) const {
        const size_t bytes = size.load(std::memory_order_acquire);
        return bytes != 0 && address - base < bytes;
    }
};

}  // namespace cistern::heap
