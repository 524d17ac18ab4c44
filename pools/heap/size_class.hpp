// The sizes of small blocks: steps of 16 bytes up to 128, then four for each doubling.
//
// A size that is a multiple of a power of two falls in a class that is a multiple of it too, so
// rounding the size up to the alignment is all that an aligned request needs.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace cistern::heap {

using SizeClass = uint32_t;

inline constexpr size_t largest_small_bytes = size_t{64} << 10;

constexpr SizeClass class_of(size_t size) {
    const size_t last = size - 1;
    const auto shift = static_cast<unsigned>(61 - std::countl_zero(last | 64));
    return static_cast<SizeClass>((last >> shift) + size_t{shift - 4} * 4);
}

constexpr size_t size_of(SizeClass size_class) {
    if (size_class < 8) return (size_t{size_class} + 1) * 16;
    return (size_t{size_class % 4} + 5) << (size_class / 4 + 3);
}

inline constexpr SizeClass class_count = class_of(largest_small_bytes) + 1;

inline constexpr auto classes_by_size = [] {
    std::array<uint8_t, largest_small_bytes / 16> classes{};
    for (size_t step = 0; step < classes.size(); ++step)
        classes[step] = static_cast<uint8_t>(class_of(step * 16 + 1));
    return classes;
}();

// class_of(last + 1) in one load, for a small block.
inline size_t class_of_last(size_t last) {
    return classes_by_size[last / 16];
}

}  // namespace cistern::heap
