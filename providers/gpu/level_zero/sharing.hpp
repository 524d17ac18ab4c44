// What all of a process's providers share: a context for each driver, and turns at command lists.
#pragma once

#include "providers/gpu/level_zero/functions.hpp"
#include "src/support/immovable.hpp"

namespace cistern::gpu::level_zero {

// The first reference creates the context, and the last destroys it.
Result retain_shared_context(const Functions &ze, DriverHandle driver, Context &context) noexcept;
Result release_shared_context(const Functions &ze, DriverHandle driver) noexcept;

// Two threads must not append to one list at once. An append may block, so no two lists share a
// lock.
class Turn : support::Immovable {
public:
    explicit Turn(List list) noexcept;
    ~Turn();

private:
    bool try_to_take() noexcept;

    List list_;
    Turn *next_ = nullptr;
};

}  // namespace cistern::gpu::level_zero
