// The call stacks that the process has allocated from. Each is kept once, and for good.
#pragma once

#include <array>
#include <cistern/plugin/kit.hpp>
#include <string>

#include "src/core/base/bookkeeping.hpp"

namespace cistern::core {

inline constinit kit::Lock stacks_lock;

inline constexpr size_t most_stacks = size_t{1} << 16;

struct Stack {
    size_t number;  // from 1
    std::basic_string<char, std::char_traits<char>, BookkeepingAllocator<char>> frames;
};

// Null if there is no room for another. It uses no malloc.
const Stack *current_stack();

// It may load a library and read files, so the caller holds no lock. Empty for null.
std::array<char, 256> site_of(const Stack *stack);

}  // namespace cistern::core
