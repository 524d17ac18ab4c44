#pragma once

#include <vector>

#include "src/core/pool/pool.hpp"

namespace cistern::core {

// Records of blocks, in 16 bytes each where neighbours differ only in their place in a slab.
class BlockList {
public:
    [[nodiscard]] size_t size() const { return items_.size(); }
    [[nodiscard]] size_t bytes() const { return bytes_; }
    [[nodiscard]] cistern_block_record operator[](size_t index) const;

    // Throws std::bad_alloc.
    void add(const cistern_block_record &record);

    class Iterator {
    public:
        Iterator(const BlockList &list, size_t index) : list_{&list}, index_{index} {}
        cistern_block_record operator*() const { return (*list_)[index_]; }
        void operator++() { ++index_; }
        bool operator==(const Iterator &) const = default;

    private:
        const BlockList *list_;
        size_t index_;
    };

    [[nodiscard]] Iterator begin() const { return {*this, 0}; }
    [[nodiscard]] Iterator end() const { return {*this, size()}; }

    // All that the pool's walk reports, in order of address. Throws Error.
    enum class Partitions : uint8_t { whole, live_blocks };
    static BlockList of(cistern_pool &pool, Partitions partitions = Partitions::whole);

private:
    struct Shape {
        size_t size;
        size_t alignment;
        uintptr_t slab_base;  // if slab_size is not 0; else the record's slab_offset
        size_t slab_size;
        int32_t is_kept_for_graph;

        static Shape of(const cistern_block_record &record);
        bool operator==(const Shape &) const = default;
    };

    struct Item {
        uintptr_t base;
        size_t shape;
    };

    std::vector<Item> items_;
    std::vector<Shape> shapes_;
    size_t bytes_ = 0;
};

}  // namespace cistern::core
