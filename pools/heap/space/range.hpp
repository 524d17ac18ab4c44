#pragma once

#include "pools/heap/space/block_index.hpp"
#include "pools/heap/space/page_table.hpp"

namespace cistern::heap {

// A reservation that is backed page by page, or one segment from the provider's alloc. It is the
// cookie in the address map. A stray free may still hold one that was given back, so the struct is
// reused but not freed while the heap is open.
struct Range {
    enum class Kind : uint8_t {
        reservation,
        segment,
        spill,    // a segment of the provider's fallback
        aliases,  // a reservation for second mappings
    };
    static constexpr uint8_t any_cut = 63;

    std::atomic<size_t> size{0};  // set last and cleared first; the rest is valid only while not 0
    uintptr_t base = 0;
    BlockIndex index;

    const cistern_range *entry = nullptr;  // null while a thread is giving it back
    Span *first_span = nullptr;
    PageTable pages;
    size_t least_request_bytes = 0;  // smaller ones go elsewhere
    uint8_t cut_shift = any_cut;     // a block is at least its hole's size, shifted down by this
    bool takes_slabs = true;
    Kind kind = Kind::segment;
    Range *previous = nullptr;
    Range *next = nullptr;

    [[nodiscard]] bool is_segment() const { return kind == Kind::segment || kind == Kind::spill; }

    [[nodiscard]] bool takes_block(size_t block_bytes, size_t hole_bytes) const {
        return block_bytes >= std::max(least_request_bytes, hole_bytes >> cut_shift);
    }

    // For a range that is kept for other requests, once one has had nowhere else to go.
    void admit(size_t block_bytes, bool is_slab) {
        takes_slabs = takes_slabs || is_slab;
        least_request_bytes = 0;
        while (!is_slab && !takes_block(block_bytes, size)) ++cut_shift;
    }

    void open_to_all() {
        least_request_bytes = 0;
        cut_shift = any_cut;
        takes_slabs = true;
    }

    [[nodiscard]] bool contains(uintptr_t address) const {
        const size_t bytes = size.load(std::memory_order_acquire);
        return bytes != 0 && address - base < bytes;
    }
};

// The live block that starts at ptr. The caller holds the heap's lock.
inline Block block_at(const cistern_range *entry, const void *ptr) {
    const Range &range = *static_cast<const Range *>(entry->cookie);
    const auto address = reinterpret_cast<uintptr_t>(ptr);
    return range.contains(address) ? range.index.block_at(address) : Block{};
}

}  // namespace cistern::heap
