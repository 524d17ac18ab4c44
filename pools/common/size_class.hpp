// Sizes of blocks: steps of 16 bytes up to 128, then four for each doubling, as in jemalloc.
//
// A size that is a multiple of a power of two falls in a class that is a multiple of it too, so
// rounding the size up to the alignment is all that an aligned request needs.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace cistern::pools {

using SizeClass = uint32_t;

constexpr SizeClass class_of(size_t size) {
    const size_t last = size - 1;
    const auto shift = static_cast<unsigned>(61 - std::countl_zero(last | 64));
    return static_cast<SizeClass>((last >> shift) + size_t{shift - 4} * 4);
}

constexpr size_t size_of(SizeClass size_class) {
    if (size_class < 8) return (size_t{size_class} + 1) * 16;
    return (size_t{size_class % 4} + 5) << (size_class / 4 + 3);
}

}  // namespace cistern::pools
