// The call stacks that the process has allocated from. Each is kept once, and for good.
#pragma once

#include <array>
#include <cistern/plugin/kit.hpp>
#include <span>
#include <string>
#include <vector>

#include "src/core/base/bookkeeping.hpp"

namespace cistern::core {

inline constinit kit::Lock stacks_lock;

inline constexpr size_t most_stacks = size_t{1} << 16;

struct Stack {
    size_t number;  // from 1
    std::basic_string<char, std::char_traits<char>, BookkeepingAllocator<char>> frames;
    mutable decltype(frames) site{};  // once it has been asked for; guarded by stacks_lock
};

// Null if there is no room for another. It uses no malloc.
const Stack *current_stack();

// Each is as "f (a.c:1), called from g (a.c:9)". It may run another program, and take seconds.
// Throws std::bad_alloc.
std::vector<std::string> sites_of(std::span<const Stack *const> stacks);

// The same, but it throws nothing. Empty for null.
std::array<char, 256> site_of(const Stack *stack);

}  // namespace cistern::core
