// Which pool owns an address: a radix tree that is read without a lock.
//
// A slot is empty, or points to a node of finer slots, or points to the innermost range that
// touches it, which need not cover it. So a node exists only where two ranges share a slot, and a
// pool's large reservation is usually found in one step. A node whose slots have come to agree is
// taken out, and serves again at the same level; none is freed, since a reader may still be in it.
#pragma once

#include <cistern/plugin/services.h>
#include <cistern/provider.h>

#include <array>
#include <atomic>

namespace cistern::core {

struct MappedRange {
    cistern_range range;  // first, so that a pointer to it is a pointer to this
    cistern_pool *owner;
    MappedRange *outer;  // the range that this one hides a part of; see find_import
    cistern_memory_kind kind;
    const std::atomic<bool> *is_void = nullptr;  // true once its device is known to be reset

    [[nodiscard]] uintptr_t begin() const { return reinterpret_cast<uintptr_t>(range.base); }
    [[nodiscard]] uintptr_t end() const { return begin() + range.size; }
    [[nodiscard]] bool overlaps(const MappedRange &other) const {
        return begin() < other.end() && other.begin() < end();
    }
    [[nodiscard]] bool contains(const void *ptr) const {
        return reinterpret_cast<uintptr_t>(ptr) - begin() < range.size;
    }
};

namespace address_map {

using Slot = std::atomic<uintptr_t>;

inline constexpr uintptr_t node_bit = 1;

// A slot at level N stands for 2^shifts[N + 1] bytes.
inline constexpr std::array<unsigned, 7> shifts{64, 48, 32, 21, 12, 4, 0};

constexpr size_t slot_count(size_t level) {
    return size_t{1} << (shifts[level] - shifts[level + 1]);
}

constexpr size_t slot_index(uintptr_t address, size_t level) {
    return (address >> shifts[level + 1]) & (slot_count(level) - 1);
}

// Nearly all addresses are below 2^48, so their node at level 1 is a root of its own.
inline constinit std::array<Slot, slot_count(0)> high_root{};
inline constinit std::array<Slot, slot_count(1)> low_root{};

// How many nodes have been taken out.
alignas(64) inline constinit std::atomic<uint64_t> removed_nodes{0};

// The word that stands for the address, from a node of this level down.
template <size_t level>
inline uintptr_t descend(const Slot *node, uintptr_t address) {
    const uintptr_t word = node[slot_index(address, level)].load(std::memory_order_acquire);
    if constexpr (level + 2 < shifts.size()) {
        if ((word & node_bit) != 0) [[unlikely]]
            return descend<level + 1>(reinterpret_cast<const Slot *>(word - node_bit), address);
    }
    return word;
}

}  // namespace address_map

// The only range that can be the answer of find_range, or null.
inline const MappedRange *nearest_range(const void *ptr) {
    using namespace address_map;
    const auto address = reinterpret_cast<uintptr_t>(ptr);
    const bool is_low = slot_index(address, 0) == 0;
    uintptr_t word = node_bit;
    if (is_low) [[likely]]
        word = low_root[slot_index(address, 1)].load(std::memory_order_acquire);
    // A node that was taken out meanwhile may have stood for other addresses.
    while ((word & node_bit) != 0) [[unlikely]] {
            const uint64_t before = removed_nodes.load(std::memory_order_acquire);
            word = is_low ? descend<1>(low_root.data(), address)
                          : descend<0>(high_root.data(), address);
            if (removed_nodes.load(std::memory_order_acquire) != before) word = node_bit;
        }
    return reinterpret_cast<const MappedRange *>(word);
}

// The innermost range around ptr, or null. Unless ptr is in a live block, the caller needs a
// QueryScope to keep the answer from being freed.
inline const MappedRange *find_range(const void *ptr) {
    const MappedRange *found = nearest_range(ptr);
    return found != nullptr && found->contains(ptr) ? found : nullptr;
}

cistern_status range_insert(cistern_pool *owner, const std::atomic<bool> &is_void,
                            cistern_memory_kind kind, void *base, size_t size, void *cookie,
                            const cistern_range **range);
void range_remove(const cistern_range *range);

// In a forked child. A driver may keep mappings out of one, and the system would then put new
// memory at addresses that are still a pool's here.
void reserve_driver_ranges();

// For a live block of the pool's: whether another pool has a range in it.
bool holds_other_range(const cistern_pool &pool, void *base, size_t size);

// Whether there is any range there, and whether there is one that is known to be void.
bool overlaps_range(void *base, size_t size);
bool overlaps_void_range(void *base, size_t size);

}  // namespace cistern::core
