// From any address of a range to its block, with no lock. Writers hold the heap's lock, or a
// booth.
//
// Each cell has a word. In every cell of a slab it points to the slab. In the cell where a large
// block starts it holds the block's place and size, so one load gives a whole answer, and a bitmap
// of those cells leads back to it from an address further in.
#pragma once

#include "pools/heap/base/config.hpp"
#include "pools/heap/space/slab.hpp"

namespace cistern::heap {

// A live block: a slot of a slab, or else a span. Neither, if the address was not a block's start.
struct Block {
    Slot slot;
    Span *span = nullptr;

    [[nodiscard]] bool exists() const { return slot.slab != nullptr || span != nullptr; }
    [[nodiscard]] size_t size() const {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the block exists
        return span != nullptr ? span->size : slot.slab->block_bytes;
    }

    [[nodiscard]] uintptr_t address() const {
        return span != nullptr ? span->base : slot.slab->address_of(slot.index);
    }
};

class BlockIndex {
public:
    // A large block's word. While it is hidden the block is not live, though it keeps its place.
    struct Entry {
        std::atomic<uint64_t> *word;
        uint64_t value;

        void hide() const { word->store(0, std::memory_order_relaxed); }
        void show() const { word->store(value, std::memory_order_release); }
    };

    cistern_status open(const Config &config, uintptr_t base, size_t size);
    void close(const Config &config);

    // Who else may be writing: no one, or threads in other lanes' booths.
    enum class Writers : uint8_t { one, several };

    template <Writers writers = Writers::one>
    void add_block(Span *span) {
        const size_t cell = cell_of(span->base);
        CISTERN_ASSERT(cells_[cell] == 0);
        spans_[cell] = span;
        cells_[cell].store(block_word(span->base, span->size), std::memory_order_release);
        if constexpr (writers == Writers::one) {
            if (set_bit(starts_in(cell / 64), cell) == 0)
                set_bit(summary_[cell / 64 / 64], cell / 64);
        } else {
            starts_in(cell / 64) |= bit_of(cell);
            if (Word &group = summary_[cell / 64 / 64]; (group & bit_of(cell / 64)) == 0)
                group |= bit_of(cell / 64);
        }
    }

    template <Writers writers = Writers::one>
    void remove_block(const Span *span) {
        const size_t cell = cell_of(span->base);
        CISTERN_ASSERT(spans_[cell] == span);
        cells_[cell].store(0, std::memory_order_relaxed);
        if constexpr (writers == Writers::one) {
            if (clear_bit(starts_in(cell / 64), cell) == 0)
                clear_bit(summary_[cell / 64 / 64], cell / 64);
        } else {
            starts_in(cell / 64) &= ~bit_of(cell);
        }
    }

    // slab may be null, to remove it.
    void set_slab(const Span *span, Slab *slab);

    // The slab whose span starts at address.
    [[nodiscard]] Slab *slab_at(uintptr_t address) const {
        return slab_in(cells_[cell_of(address)]);
    }

    // The slot that starts at address, live or not; no slab if there is none.
    [[nodiscard]] Slot slot_at(uintptr_t address) const {
        Slab *slab = slab_in(cells_[cell_of(address)].load(std::memory_order_acquire));
        if (slab == nullptr) return {};
        size_t index = 0;
        if (!slab->starts_at(address - slab->base.load(std::memory_order_relaxed), index))
            return {};
        return {slab, index};
    }

    // The live large block that starts at address, or null. It needs no lock.
    [[nodiscard]] Span *span_at(uintptr_t address, Entry &entry) const {
        const size_t cell = cell_of(address);
        entry = {&cells_[cell], cells_[cell].load(std::memory_order_acquire)};
        const bool starts_here =
            entry.value % (uint64_t{1} << size_shift) == block_word(address, 0) && address % 2 == 0;
        return starts_here ? spans_[cell] : nullptr;
    }

    // The live block that starts at address. The caller holds the heap's lock.
    [[nodiscard]] Block block_at(uintptr_t address) const {
        const size_t cell = cell_of(address);
        if ((cells_[cell].load(std::memory_order_relaxed) & block_bit) != 0) {
            return {{}, spans_[cell]->base == address ? spans_[cell] : nullptr};
        }
        const Slot slot = slot_at(address);
        const bool live = slot.slab != nullptr && slot.slab->state(slot.index) != SlotState::idle;
        return live ? Block{slot, nullptr} : Block{};
    }

    // The live block around address.
    bool query(uintptr_t address, uintptr_t &base, size_t &size) const;

    // The same, but it finds only small blocks.
    bool query_slot(uintptr_t address, uintptr_t &base, size_t &size) const {
        Slab *slab = slab_in(cells_[cell_of(address)].load(std::memory_order_acquire));
        if (slab == nullptr) return false;
        const uintptr_t slab_base = slab->base.load(std::memory_order_acquire);
        const size_t slot = slab->slot_at(address - slab_base);
        if (slot >= slab->slot_count || slab->state(slot) == SlotState::idle) return false;
        size = slab->block_bytes;
        base = slab_base + slot * size;
        // The slab may have been freed and set up elsewhere meanwhile.
        return slab->base.load(std::memory_order_relaxed) == slab_base;
    }

private:
    using Word = std::atomic<uint64_t>;

    // A large block's word is its size in the high bits, then its offset in its cell.
    static constexpr uint64_t block_bit = 1;
    static constexpr unsigned size_shift = 16;
    static_assert(largest_small_bytes <= size_t{1} << size_shift &&
                  span_size_bound <= size_t{1} << (64 - size_shift));

    static Slab *slab_in(uint64_t word) {
        return (word & block_bit) != 0 ? nullptr : reinterpret_cast<Slab *>(word);
    }

    static uint64_t bit_of(size_t bit) { return uint64_t{1} << (bit % 64); }

    // These return the other bits of the word.
    static uint64_t set_bit(Word &word, size_t bit) {
        const uint64_t before = word.load(std::memory_order_relaxed);
        word.store(before | bit_of(bit), std::memory_order_release);
        return before;
    }

    static uint64_t clear_bit(Word &word, size_t bit) {
        const uint64_t after = word.load(std::memory_order_relaxed) & ~bit_of(bit);
        word.store(after, std::memory_order_release);
        return after;
    }

    // Each has a cache line to itself, since neighbouring memory may be other threads'.
    static constexpr size_t line_words = 8;
    [[nodiscard]] Word &starts_in(size_t word) const { return starts_[word * line_words]; }

    [[nodiscard]] size_t cell_of(uintptr_t address) const {
        return (address - origin_) >> cell_shift_;
    }

    [[nodiscard]] uint64_t block_word(uintptr_t base, size_t size) const {
        return size << size_shift | (base & ((size_t{1} << cell_shift_) - 1)) | block_bit;
    }

    bool covers(size_t cell, uintptr_t address, uintptr_t &base, size_t &size) const;
    bool start_before(size_t &cell) const;

    uintptr_t origin_ = 0;
    unsigned cell_shift_ = 0;
    Word *cells_ = nullptr;
    Span **spans_ = nullptr;   // apart, since slabs never touch it
    Word *starts_ = nullptr;   // a bit for each cell
    Word *summary_ = nullptr;  // a bit for each word of starts_ that may have any
    size_t table_bytes_ = 0;
};

}  // namespace cistern::heap
