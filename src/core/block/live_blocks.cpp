#include "src/core/block/live_blocks.hpp"

#include "src/core/base/abi.hpp"

namespace cistern::core {

BlockList::Shape BlockList::Shape::of(const cistern_block_record &record) {
    const uintptr_t slab_base = record.slab_size == 0
                                    ? record.slab_offset
                                    : reinterpret_cast<uintptr_t>(record.base) - record.slab_offset;
    return {record.size, record.alignment, slab_base, record.slab_size, record.is_kept_for_graph};
}

cistern_block_record BlockList::operator[](size_t index) const {
    const Item &item = items_[index];
    const Shape &shape = shapes_[item.shape];
    return {sizeof(cistern_block_record),
            reinterpret_cast<void *>(item.base),
            shape.size,
            shape.alignment,
            shape.slab_size == 0 ? shape.slab_base : item.base - shape.slab_base,
            shape.slab_size,
            shape.is_kept_for_graph};
}

void BlockList::add(const cistern_block_record &record) {
    if (const Shape shape = Shape::of(record); shapes_.empty() || shapes_.back() != shape)
        shapes_.push_back(shape);
    items_.push_back({reinterpret_cast<uintptr_t>(record.base), shapes_.size() - 1});
    bytes_ += record.size;
}

BlockList BlockList::of(cistern_pool &pool, Partitions partitions) {
    if (!is_present(pool.walk))
        throw Error{CISTERN_UNSUPPORTED,
                    std::string{"this kind of pool cannot list its blocks; use pool="} +
                        assembly::default_pool.name};
    // The pool is locked over its walk, so the room is made before it. What is not used of that is
    // not touched either.
    struct Found {
        BlockList list;
        size_t count = 0;
        size_t room = 0;
    } found;
    const auto note = [](const cistern_block_record *record, void *data) {
        auto &[list, count, room] = *static_cast<Found *>(data);
        if (++count <= room) list.add(read_struct(record));
    };
    size_t live_bytes = 0;
    pool.ops.count(pool.state, &found.count, &live_bytes);
    do {
        // Other threads may be allocating.
        found = {.room = found.count + found.count / 8 + 16};
        found.list.items_.reserve(found.room);
        found.list.shapes_.reserve(found.room);
        pool.walk.walk(pool.state, note, &found);
    } while (found.count > found.room);
    if (partitions == Partitions::live_blocks) {
        std::erase_if(found.list.items_, [&list = found.list](const Item &item) {
            const Shape &shape = list.shapes_[item.shape];
            const bool is_idle = shape.is_kept_for_graph == CISTERN_KEPT_FOR_PARTITION;
            list.bytes_ -= is_idle ? shape.size : 0;
            return is_idle;
        });
    }
    found.list.shapes_.shrink_to_fit();
    std::ranges::sort(found.list.items_, {}, &Item::base);
    return std::move(found.list);
}

}  // namespace cistern::core
