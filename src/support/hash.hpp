#pragma once

#include <cstddef>
#include <cstdint>

namespace cistern::support {

// Fibonacci hashing, which spreads addresses whatever their alignment.
constexpr size_t hash_to_bits(uint64_t key, unsigned bits) {
    constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    return key * golden_ratio >> (64 - bits);
}

}  // namespace cistern::support
