// The last few blocks of each size that a thread has freed. jemalloc's quick path is for its own
// arenas alone, and it caches no large block, so these are handed out again without asking it.
#pragma once

#include "pools/jemalloc/marks.hpp"

namespace cistern::jemalloc {

class RecentBlocks {
public:
    static constexpr size_t largest_bytes = size_t{2} << 20;

    explicit RecentBlocks(size_t room_bytes) : room_bytes_{room_bytes} {}

    // Makes one live again. Null if there is none at that alignment.
    void *take(SizeClass size_class, size_t alignment) {
        uint8_t &count = counts_[size_class];
        if (count == 0) return nullptr;
        const Block &block = blocks_[size_class][count - 1];
        if ((reinterpret_cast<uintptr_t>(block.address) & (alignment - 1)) != 0) return nullptr;
        --count;
        room_bytes_ += Marks::size_of(size_class);
        block.entry.mark->store(block.entry.value, std::memory_order_release);
        return block.address;
    }

    // False if there is no room.
    bool keep(void *address, Marks::Entry entry) {
        const size_t size = Marks::size_of(entry.size_class);
        if (entry.size_class >= class_count || counts_[entry.size_class] == depth ||
            size > room_bytes_)
            return false;
        room_bytes_ -= size;
        blocks_[entry.size_class][counts_[entry.size_class]++] = {address, entry};
        return true;
    }

    template <typename Release>
    void flush(Release release) {
        for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
            for (uint8_t &count = counts_[size_class]; count != 0;) {
                room_bytes_ += Marks::size_of(size_class);
                release(blocks_[size_class][--count].address, Marks::size_of(size_class));
            }
        }
    }

private:
    static constexpr size_t depth = 4;
    static constexpr SizeClass class_count = pools::class_of(largest_bytes) + 1;

    struct Block {
        void *address;
        Marks::Entry entry;
    };

    size_t room_bytes_;
    std::array<uint8_t, class_count> counts_{};
    std::array<std::array<Block, depth>, class_count> blocks_{};
};

}  // namespace cistern::jemalloc
