// One segment, in which blocks follow each other. Changes need the pool's lock, and find none.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cistern/plugin/kit.hpp>

namespace cistern::arena {

class Chunk {
public:
    // A bit of each for 64 units. A block ends at the next edge.
    struct Marks {
        std::atomic<uint64_t> edges;
        std::atomic<uint64_t> live;
    };

    static size_t marks_bytes(size_t size, unsigned unit_shift) {
        return ((size >> unit_shift) / 64 + 1) * sizeof(Marks);
    }

    // marks are zero. Without them it holds one block at a time, of any length.
    void open(void *segment, size_t size, unsigned unit_shift, Marks *marks) {
        base_ = reinterpret_cast<uintptr_t>(segment);
        size_ = size;
        unit_shift_ = unit_shift;
        marks_ = marks;
    }

    [[nodiscard]] void *segment() const { return reinterpret_cast<void *>(base_); }
    [[nodiscard]] size_t size() const { return size_; }
    [[nodiscard]] Marks *marks() const { return marks_; }
    [[nodiscard]] bool is_empty() const { return live_count_ == 0; }

    // Null if it does not fit. size and alignment are multiples of the unit.
    void *take(size_t size, size_t alignment) {
        const size_t start = kit::align_up(base_ + top_, alignment) - base_;
        if (start > size_ || size > size_ - start) return nullptr;
        top_ = start + size;
        note_alignment(alignment);
        ++live_count_;
        if (marks_ == nullptr) {
            lone_start_ = start;
            lone_size_ = size;
        } else {
            set(&Marks::edges, top_, true);
            set(&Marks::edges, start, true);
            set(&Marks::live, start, true);
        }
        return reinterpret_cast<void *>(base_ + start);
    }

    // A walk gives each block as much of the largest as its address has.
    void note_alignment(size_t alignment) {
        largest_alignment_ = std::max(largest_alignment_, alignment);
    }

    // For a live block's start.
    void put_back(const void *block) {
        if (marks_ == nullptr || --live_count_ == 0) return clear();
        set(&Marks::live, reinterpret_cast<uintptr_t>(block) - base_, false);
    }

    void clear() {
        for (size_t word = 0; marks_ != nullptr && word <= (top_ >> unit_shift_) / 64; ++word) {
            marks_[word].live.store(0, std::memory_order_release);
            marks_[word].edges.store(0, std::memory_order_release);
        }
        lone_size_ = 0;
        top_ = live_count_ = largest_alignment_ = 0;
    }

    // The live block around an address of the segment.
    bool find(const void *ptr, void *&base, size_t &size) const {
        const size_t offset = reinterpret_cast<uintptr_t>(ptr) - base_;
        size_t start = lone_start_;
        size = lone_size_;
        if (marks_ != nullptr) {
            const size_t first = edge_at_or_before(offset >> unit_shift_);
            if (!is_live(first)) return false;
            start = first << unit_shift_;
            size = (edge_after(first) - first) << unit_shift_;
            // A free that has cleared its end meanwhile has cleared this before.
            if (!is_live(first)) return false;
        }
        base = reinterpret_cast<void *>(base_ + start);
        return offset - start < size;
    }

    template <typename Visit>
    void walk(Visit visit) const {
        const auto report = [&](size_t start) {
            cistern_block_record record{sizeof record, nullptr, 0, 0, 0, 0, 0};
            if (!find(reinterpret_cast<void *>(base_ + start), record.base, record.size)) return;
            record.alignment = size_t{1} << std::countr_zero((base_ + start) | largest_alignment_);
            visit(record);
        };
        if (marks_ == nullptr) return report(lone_start_);
        for (size_t unit = 0; unit << unit_shift_ < top_; unit = edge_after(unit))
            report(unit << unit_shift_);
    }

    const cistern_range *range = nullptr;  // null once it has gone back
    Chunk *previous = nullptr;
    Chunk *next = nullptr;

private:
    void set(std::atomic<uint64_t> Marks::*kind, size_t offset, bool value) {
        const size_t unit = offset >> unit_shift_;
        std::atomic<uint64_t> &word = marks_[unit / 64].*kind;
        const uint64_t bit = uint64_t{1} << unit % 64;
        const uint64_t before = word.load(std::memory_order_relaxed);
        word.store(value ? before | bit : before & ~bit, std::memory_order_release);
    }

    [[nodiscard]] bool is_live(size_t unit) const {
        return (marks_[unit / 64].live >> unit % 64 & 1) != 0;
    }

    [[nodiscard]] size_t edge_at_or_before(size_t unit) const {
        size_t word = unit / 64;
        uint64_t edges = marks_[word].edges & (~uint64_t{0} >> (63 - unit % 64));
        while (edges == 0 && word != 0) edges = marks_[--word].edges;
        return word * 64 + std::bit_width(edges | 1) - 1;
    }

    // The same unit if there is none, as when a free races the look-up.
    [[nodiscard]] size_t edge_after(size_t unit) const {
        const size_t end = size_ >> unit_shift_;
        size_t word = unit / 64;
        uint64_t edges = marks_[word].edges & (~uint64_t{1} << unit % 64);
        while (edges == 0 && word != end / 64) edges = marks_[++word].edges;
        return edges == 0 ? unit : word * 64 + static_cast<size_t>(std::countr_zero(edges));
    }

    uintptr_t base_ = 0;
    size_t size_ = 0;
    unsigned unit_shift_ = 0;
    Marks *marks_ = nullptr;
    std::atomic<size_t> lone_start_{0};
    std::atomic<size_t> lone_size_{0};
    size_t top_ = 0;
    size_t live_count_ = 0;
    size_t largest_alignment_ = 0;
};

}  // namespace cistern::arena
