// The blocks that are open in one mapping. Changes need locks::imports, and look-ups no lock.
//
// A block of up to 2^N bytes is filed under N and its base / 2^N, so an interior address leads to
// it in two probes for each N in use. Entries are reused, but never unlinked before the mapping
// goes.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <utility>

namespace cistern::sharing {

class OpenBlocks {
public:
    OpenBlocks() = default;
    OpenBlocks(const OpenBlocks &) = delete;
    OpenBlocks &operator=(const OpenBlocks &) = delete;

    ~OpenBlocks() {
        for (Entry *next : buckets_) {
            while (next != nullptr) delete std::exchange(next, next->next);
        }
    }

    // Counts one open that gives pointer. generation is the block's, and grows with each export.
    void open(uintptr_t base, size_t size, uintptr_t pointer, uint64_t generation) {
        const auto level = static_cast<unsigned>(std::bit_width(size - 1));
        std::atomic<Entry *> &bucket = buckets_[bucket_of(level, base >> level)];
        Entry *idle = nullptr;
        for (Entry *entry = bucket.load(std::memory_order_relaxed); entry != nullptr;
             entry = entry->next) {
            if (entry->opens == 0) {
                idle = entry;
            } else if (entry->pointer == pointer &&
                       entry->generation.load(std::memory_order_relaxed) == generation) {
                ++entry->opens;
                return;
            }
        }
        if (idle == nullptr) bucket = idle = new Entry{.next = bucket};
        levels_.store(levels_.load(std::memory_order_relaxed) | uint64_t{1} << level,
                      std::memory_order_release);
        idle->pointer = pointer;
        idle->opens = 1;
        idle->base.store(base, std::memory_order_release);
        idle->size.store(size, std::memory_order_release);
        idle->generation.store(generation, std::memory_order_release);
    }

    // False if no open gave pointer. If a freed block's did too, that one is taken to be meant.
    bool close(uintptr_t pointer) {
        Entry *oldest = nullptr;
        visit_near(pointer, [&](Entry &entry) {
            if (entry.opens != 0 && entry.pointer == pointer &&
                (oldest == nullptr || entry.generation < oldest->generation))
                oldest = &entry;
        });
        if (oldest != nullptr && --oldest->opens == 0)
            oldest->generation.store(0, std::memory_order_release);
        return oldest != nullptr;
    }

    // The newest open block around the address.
    bool find(uintptr_t address, uintptr_t &base, size_t &size) const {
        uint64_t newest = 0;
        visit_near(address, [&](const Entry &entry) {
            const uint64_t generation = entry.generation;
            const uintptr_t its_base = entry.base;
            const size_t its_size = entry.size;
            if (generation <= newest || address - its_base >= its_size ||
                entry.generation != generation)
                return;
            newest = generation;
            base = its_base;
            size = its_size;
        });
        return newest != 0;
    }

private:
    struct Entry {
        std::atomic<uint64_t> generation{0};  // 0 while it is idle; it vouches for the next two
        std::atomic<uintptr_t> base{0};
        std::atomic<size_t> size{0};
        uintptr_t pointer = 0;
        size_t opens = 0;
        Entry *const next;
    };

    static constexpr size_t bucket_count = 256;

    static size_t bucket_of(unsigned level, uintptr_t index) {
        return (index + size_t{37} * level) % bucket_count;
    }

    template <typename Visit>
    void visit_near(uintptr_t address, Visit visit) const {
        for (uint64_t levels = levels_; levels != 0; levels &= levels - 1) {
            const auto level = static_cast<unsigned>(std::countr_zero(levels));
            for (const uintptr_t index : {address >> level, (address >> level) - 1}) {
                for (Entry *entry = buckets_[bucket_of(level, index)]; entry != nullptr;
                     entry = entry->next)
                    visit(*entry);
            }
        }
    }

    std::atomic<uint64_t> levels_{0};
    std::array<std::atomic<Entry *>, bucket_count> buckets_{};
};

}  // namespace cistern::sharing
