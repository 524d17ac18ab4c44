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
    void add(uintptr_t base) { ++counts_[place_of(base)]; }
    void remove(uintptr_t base) {
        CISTERN_ASSERT(may_hold(base));
        --counts_[place_of(base)];
    }

    [[nodiscard]] bool may_hold(uintptr_t base) const {
        return counts_[place_of(base)].load(std::memory_order_relaxed) != 0;
    }

private:
    static constexpr unsigned bits = 12;

    static size_t place_of(uintptr_t base) { return support::hash_to_bits(base, bits); }

    std::array<std::atomic<uint32_t>, size_t{1} << bits> counts_{};
};

}  // namespace cistern::core
