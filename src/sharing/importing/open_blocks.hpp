// The blocks that are open in one mapping. Changes need imports_lock, and look-ups no lock.
//
// A block of up to 2^N bytes is filed under N and its base / 2^N, so an interior address leads to
// it in two probes for each N in use. Entries are reused, but never unlinked before the mapping
// goes. A crowded index is copied into a larger one, and stays for the look-ups that are in it.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "src/support/immovable.hpp"

namespace cistern::sharing {

class OpenBlocks {
public:
    // Counts one open that gives pointer. generation is the block's, and grows with each export.
    void open(uintptr_t base, size_t size, uintptr_t pointer, uint64_t generation) {
        if (block_count_ > 2 * newest_->buckets.size()) [[unlikely]]
            grow();
        const unsigned level = level_of(size);
        std::atomic<Entry *> &bucket = newest_->bucket(level, base >> level);
        Entry *idle = nullptr;
        for (Entry *entry = bucket.load(std::memory_order_relaxed); entry != nullptr;
             entry = entry->next) {
            const uint64_t its_generation = entry->generation.load(std::memory_order_relaxed);
            if (its_generation == generation) return entry->pointers.add(pointer);
            if (its_generation == 0) idle = entry;
        }
        if (idle == nullptr) bucket = idle = new Entry{.next = bucket};
        levels_.store(levels_.load(std::memory_order_relaxed) | uint64_t{1} << level,
                      std::memory_order_release);
        idle->pointers.add(pointer);
        idle->base.store(base, std::memory_order_release);
        idle->size.store(size, std::memory_order_release);
        idle->generation.store(generation, std::memory_order_release);
        ++block_count_;
    }

    // False if no open gave pointer. If a freed block's did too, that one is taken to be meant.
    bool close(uintptr_t pointer) {
        Entry *oldest = nullptr;
        visit_near(pointer, [&](Entry &entry) {
            if (entry.pointers.has(pointer) &&
                (oldest == nullptr || entry.generation < oldest->generation))
                oldest = &entry;
        });
        if (oldest == nullptr) return false;
        oldest->pointers.remove(pointer);
        if (oldest->pointers.empty()) {
            oldest->generation.store(0, std::memory_order_release);
            --block_count_;
        }
        return true;
    }

    // What is open around a pointer.
    struct Opens {
        size_t of_pointer = 0;  // those that gave it
        size_t of_blocks = 0;   // those of every block that it is in
        uintptr_t base = 0;     // from the first to the last byte of these blocks
        uintptr_t end = 0;
    };

    void add_up(uintptr_t pointer, Opens &opens) const {
        visit_near<true>(pointer, [&](const Entry &entry) {
            const uintptr_t base = entry.base;
            if (entry.generation == 0 || pointer - base >= entry.size) return;
            opens.base = opens.of_blocks == 0 ? base : std::min(opens.base, base);
            opens.end = std::max(opens.end, base + entry.size);
            opens.of_pointer += entry.pointers.count(pointer);
            opens.of_blocks += entry.pointers.size();
        });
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
    // What the opens of one block gave. Most give the same, which then takes no memory.
    class Pointers {
    public:
        [[nodiscard]] bool empty() const { return size_ == 0; }
        [[nodiscard]] bool has(uintptr_t pointer) const {
            return is_first(pointer) || others_.contains(pointer);
        }

        [[nodiscard]] size_t count(uintptr_t pointer) const {
            const auto other = others_.find(pointer);
            return (is_first(pointer) ? first_count_ : 0) +
                   (other == others_.end() ? 0 : other->second);
        }
        [[nodiscard]] size_t size() const { return size_; }

        void add(uintptr_t pointer) {
            ++size_;
            if (first_count_ == 0) first_ = pointer;
            ++(first_ == pointer ? first_count_ : others_[pointer]);
        }

        void remove(uintptr_t pointer) {
            --size_;
            if (is_first(pointer)) {
                --first_count_;
            } else if (--others_.at(pointer) == 0) {
                others_.erase(pointer);
            }
        }

    private:
        [[nodiscard]] bool is_first(uintptr_t pointer) const {
            return first_count_ != 0 && first_ == pointer;
        }

        size_t size_ = 0;
        uintptr_t first_ = 0;
        size_t first_count_ = 0;
        std::map<uintptr_t, size_t> others_;
    };

    struct Entry {
        std::atomic<uint64_t> generation{0};  // 0 while it is idle; it vouches for the next two
        std::atomic<uintptr_t> base{0};
        std::atomic<size_t> size{0};
        Entry *const next;
        Pointers pointers{};

        // Several probes may meet it, since buckets are shared, but only one is for it.
        [[nodiscard]] bool is_at(unsigned level, uintptr_t place) const {
            return base >> level == place && level_of(size) == level;
        }
    };

    struct Index : private support::Immovable {
        // A power of two.
        explicit Index(size_t bucket_count) : buckets(bucket_count) {}

        ~Index() {
            for (Entry *next : buckets) {
                while (next != nullptr) delete std::exchange(next, next->next);
            }
        }

        std::atomic<Entry *> &bucket(unsigned level, uintptr_t place) {
            return buckets[(place + size_t{37} * level) & (buckets.size() - 1)];
        }

        std::vector<std::atomic<Entry *>> buckets;
        std::unique_ptr<Index> older;
    };

    static unsigned level_of(size_t size) {
        return static_cast<unsigned>(std::bit_width(size - 1));
    }

    void grow() {
        auto larger = std::make_unique<Index>(4 * newest_->buckets.size());
        for (const Entry *entry : newest_->buckets) {
            for (; entry != nullptr; entry = entry->next) {
                if (entry->generation == 0) continue;
                const unsigned level = level_of(entry->size);
                std::atomic<Entry *> &bucket = larger->bucket(level, entry->base >> level);
                bucket = new Entry{entry->generation.load(), entry->base.load(), entry->size.load(),
                                   bucket, entry->pointers};
            }
        }
        larger->older = std::move(newest_);
        newest_ = std::move(larger);
        published_ = newest_.get();
    }

    template <bool IsOnce = false, typename Visit>
    void visit_near(uintptr_t address, Visit visit) const {
        Index &index = *published_;
        for (uint64_t levels = levels_; levels != 0; levels &= levels - 1) {
            const auto level = static_cast<unsigned>(std::countr_zero(levels));
            for (const uintptr_t place : {address >> level, (address >> level) - 1}) {
                for (Entry *entry = index.bucket(level, place); entry != nullptr;
                     entry = entry->next) {
                    if (!IsOnce || entry->is_at(level, place)) visit(*entry);
                }
            }
        }
    }

    std::unique_ptr<Index> newest_ = std::make_unique<Index>(256);
    std::atomic<Index *> published_{newest_.get()};  // the same, for look-ups
    std::atomic<uint64_t> levels_{0};
    size_t block_count_ = 0;
};

}  // namespace cistern::sharing
