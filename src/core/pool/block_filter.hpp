// Counts a set of blocks by hash, so that most frees of other blocks see with no lock that they are
// not in it.
#pragma once

#include <array>
#include <atomic>

#include "src/support/assert.hpp"
#include "src/support/hash.hpp"

namespace cistern::core {

class BlockFilter {
public:
    // Blocks of one neighbourhood are of one group, so that work on neighbours stays in the cache.
    static constexpr unsigned neighbourhood_bits = 14;
    static constexpr unsigned group_bits = 5;

    static size_t group_of(uintptr_t base) {
        return support::hash_to_bits(base >> neighbourhood_bits, group_bits);
    }

    void add(uintptr_t base) { ++counts_[place_of(base)].shared; }
    void remove(uintptr_t base) {
        CISTERN_ASSERT(may_hold(base));
        --counts_[place_of(base)].shared;
    }

    // The same with no atomic step, for the one user that has a lock for each group.
    void change_under_lock(uintptr_t base, int32_t change) {
        std::atomic<int32_t> &count = counts_[place_of(base)].locked;
        count.store(count.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
    }

    [[nodiscard]] bool may_hold(uintptr_t base) const {
        const Counts &counts = counts_[place_of(base)];
        return (counts.shared.load(std::memory_order_relaxed) |
                counts.locked.load(std::memory_order_relaxed)) != 0;
    }

private:
    static constexpr unsigned bits = 12;

    static size_t place_of(uintptr_t base) {
        return group_of(base) << (bits - group_bits) |
               support::hash_to_bits(base, bits - group_bits);
    }

    struct Counts {
        std::atomic<int32_t> shared;
        std::atomic<int32_t> locked;
    };

    std::array<Counts, size_t{1} << bits> counts_{};
};

}  // namespace cistern::core
