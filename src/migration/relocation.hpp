#pragma once

#include <cistern/migration.h>

#include <optional>

#include "src/migration/blocks.hpp"

struct cistern_relocation {
    struct Move {
        uintptr_t from;
        size_t size;
        uintptr_t to;
    };

    cistern_relocation(const cistern::migration::Blocks &blocks,
                       const std::vector<void *> &addresses);

    // Where the address is now, if it went with the block that the anchor was in.
    [[nodiscard]] std::optional<uintptr_t> moved(uintptr_t address, uintptr_t anchor) const;

    std::vector<Move> moves;  // in order of from
};
