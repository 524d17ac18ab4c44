// Which blocks of a segment are live, and how large: jemalloc checks no free, and cannot look up an
// interior pointer.
//
// Level N has a mark for each cell of 16^(N + 1) bytes, and takes the blocks that are from one to
// under sixteen of its cells long. So at most one starts in a cell, and one that covers an address
// starts within sixteen cells of it.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "pools/common/size_class.hpp"

namespace cistern::jemalloc {

using pools::SizeClass;

class Marks {
public:
    // 0, or 1 more than the class within its level and the block's place within its cell.
    using Mark = std::atomic<uint16_t>;

    static constexpr size_t largest_bytes = size_t{112} << 20;
    // From this size, a block must start on a multiple of the next.
    static constexpr size_t coarse_bytes = size_t{1} << 20;
    static constexpr size_t coarse_alignment = 4096;

    static size_t bytes_for(size_t size) {
        size_t count = 0;
        for (unsigned level = 0; level < level_count; ++level) count += cells(size, level);
        return count * sizeof(Mark);
    }

    // memory is zero.
    void open(void *memory, size_t size) {
        size_ = size;
        auto *next = static_cast<Mark *>(memory);
        for (unsigned level = 0; level < level_count; next += cells(size, level++))
            levels_[level] = next;
    }

    [[nodiscard]] void *memory() const { return levels_[0]; }

    void set(size_t offset, SizeClass size_class) {
        const unsigned place = size_class + first_place;
        const unsigned level = place / 16;
        const size_t within =
            (offset & ((size_t{1} << cell_shift(level)) - 1)) >> step_shift(level);
        levels_[level][offset >> cell_shift(level)].store(
            static_cast<uint16_t>(1 + (place % 16 << 12 | within)), std::memory_order_release);
    }

    // What makes a block live again, or no longer.
    struct Entry {
        Mark *mark = nullptr;  // null if there is no such block
        uint16_t value = 0;
        SizeClass size_class = 0;
    };

    static size_t size_of(SizeClass size_class) { return sizes[size_class + first_place]; }

    // Of the live block that starts there.
    [[nodiscard]] Entry entry_at(size_t offset) const {
#pragma GCC unroll 6
        for (unsigned level = 0; level < level_count; ++level) {
            const size_t cell = offset >> cell_shift(level);
            Mark &mark = levels_[level][cell];
            const uint16_t value = mark.load(std::memory_order_relaxed);
            if (value != 0 && start_of(level, cell, value) == offset)
                return {&mark, value, 16 * level + (value - 1U) / 4096 - first_place};
        }
        return {};
    }

    struct Block {
        size_t start = 0;
        size_t size = 0;  // 0 if there is none
    };

    [[nodiscard]] Block around(size_t offset) const {
        for (unsigned level = 0; level < level_count; ++level) {
            const size_t last = offset >> cell_shift(level);
            for (size_t back = 0; back <= std::min<size_t>(last, 16); ++back) {
                const Block block = read(level, last - back);
                if (offset - block.start < block.size) return block;
            }
        }
        return {};
    }

    template <typename Visit>
    void visit(Visit visit) const {
        for (unsigned level = 0; level < level_count; ++level) {
            for (size_t cell = 0; cell < cells(size_, level); ++cell) {
                if (const Block block = read(level, cell); block.size != 0) visit(block);
            }
        }
    }

private:
    static constexpr unsigned level_count = 6;
    // The first level has eleven classes, and each other one sixteen.
    static constexpr unsigned first_place = 5;

    static constexpr auto sizes = [] {
        std::array<uint32_t, size_t{16} * level_count> table{};
        for (SizeClass place = first_place; place < table.size(); ++place)
            table[place] = static_cast<uint32_t>(pools::size_of(place - first_place));
        return table;
    }();

    static constexpr unsigned cell_shift(unsigned level) {
        return 4 * level + 4;
    }
    static constexpr unsigned step_shift(unsigned level) {
        return level < 3 ? 0 : 4 * level - 8;
    }
    static size_t cells(size_t size, unsigned level) {
        return (size >> cell_shift(level)) + 1;
    }

    static size_t start_of(unsigned level, size_t cell, unsigned value) {
        return (cell << cell_shift(level)) + (size_t{(value - 1) % 4096} << step_shift(level));
    }

    [[nodiscard]] Block read(unsigned level, size_t cell) const {
        const unsigned value = levels_[level][cell].load(std::memory_order_acquire);
        if (value == 0) return {};
        return {start_of(level, cell, value), sizes[16 * level + (value - 1) / 4096]};
    }

    std::array<Mark *, level_count> levels_{};
    size_t size_ = 0;
};

}  // namespace cistern::jemalloc
