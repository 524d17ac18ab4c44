// Counts a set of blocks by hash, so that most frees of other blocks see with no lock that they are
// not in it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace cistern::core {

class BlockFilter {
public:
    void add(uintptr_t base) { ++counts_[place_of(base)]; }
    void remove(uintptr_t base) { --counts_[place_of(base)]; }

    [[nodiscard]] bool may_hold(uintptr_t base) const {
        return counts_[place_of(base)].load(std::memory_order_relaxed) != 0;
    }

private:
    static constexpr unsigned bits = 12;

    static size_t place_of(uintptr_t base) { return base * 0x9e3779b97f4a7c15 >> (64 - bits); }

    std::array<std::atomic<uint32_t>, size_t{1} << bits> counts_{};
};

}  // namespace cistern::core
