// The classes that the heap cuts from slabs.
#pragma once

#include <array>

#include "pools/common/size_class.hpp"

namespace cistern::heap {

using pools::class_of;
using pools::size_of;
using pools::SizeClass;

inline constexpr size_t largest_small_bytes = size_t{64} << 10;
inline constexpr SizeClass class_count = class_of(largest_small_bytes) + 1;

inline constexpr auto classes_by_size = [] {
    std::array<uint8_t, largest_small_bytes / 16> classes{};
    for (size_t step = 0; step < classes.size(); ++step)
        classes[step] = static_cast<uint8_t>(class_of(step * 16 + 1));
    return classes;
}();

// class_of(last_byte + 1) in one load, for a small block.
inline size_t class_of_last_byte(size_t last_byte) {
    return classes_by_size[last_byte / 16];
}

}  // namespace cistern::heap
