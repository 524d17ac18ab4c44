#pragma once

#include <atomic>

#include "pools/heap/space/size_class.hpp"
#include "pools/heap/space/span.hpp"

namespace cistern::heap {

enum class SlotState : uint8_t { idle, live, live_with_recorded_streams };

// A span cut into small blocks of one class. A state for each slot follows the struct, then a stack
// of the free slots. Queries read it without a lock, so it is reused only for the same class and
// size.
struct alignas(64) Slab {
    __extension__ using Product = unsigned __int128;

    std::atomic<uintptr_t> base{0};
    // Its free slots are behind this lane, and only this lane's caches hold its blocks.
    std::atomic<Lane *> lane{nullptr};
    uint64_t reciprocal = 0;  // 2^64 / block_bytes, rounded up
    uint32_t block_bytes = 0;
    uint32_t slot_count = 0;
    SizeClass size_class = 0;

    // Guarded by the heap's lock, and apart from what the fast path reads.
    alignas(64) Span *span = nullptr;
    Tag tag = 0;
    Slab *previous = nullptr;  // among its lane's partial slabs, or the spare ones
    Slab *next = nullptr;
    uint32_t free_count = 0;
    bool is_claimed = false;  // one cache refills from it, so no other shares its states' lines

    // slot_count or more for an address outside its blocks.
    [[nodiscard]] size_t slot_at(uintptr_t offset) const {
        return static_cast<size_t>(Product{offset} * reciprocal >> 64);
    }

    // Whether a block starts at the offset, and which. The product's low half is the fraction.
    bool starts_at(uintptr_t offset, size_t &slot) const {
        const Product product = Product{offset} * reciprocal;
        slot = static_cast<size_t>(product >> 64);
        return slot < slot_count && static_cast<uint64_t>(product) < reciprocal;
    }

    [[nodiscard]] uintptr_t address_of(size_t slot) const {
        return base.load(std::memory_order_relaxed) + slot * block_bytes;
    }

    SlotState state(size_t slot) { return states()[slot].load(std::memory_order_acquire); }

    void set_state(size_t slot, SlotState state) {
        states()[slot].store(state, std::memory_order_release);
    }

    std::atomic<SlotState> &state_of(size_t slot) { return states()[slot]; }
    uint32_t index_of(const std::atomic<SlotState> *state) {
        return static_cast<uint32_t>(state - states());
    }

    bool has_live() {
        for (uint32_t slot = 0; slot < slot_count; ++slot) {
            if (state(slot) != SlotState::idle) return true;
        }
        return false;
    }

    uint16_t *free_slots() {
        return reinterpret_cast<uint16_t *>(states() + state_bytes(slot_count));
    }

    static constexpr size_t footprint_bytes(size_t slots) {
        return sizeof(Slab) + state_bytes(slots) + slots * sizeof(uint16_t);
    }

private:
    static constexpr size_t state_bytes(size_t slots) { return slots + slots % 2; }

    std::atomic<SlotState> *states() {
        return reinterpret_cast<std::atomic<SlotState> *>(this + 1);
    }
};

struct Slot {
    Slab *slab = nullptr;
    size_t index = 0;
};

}  // namespace cistern::heap
