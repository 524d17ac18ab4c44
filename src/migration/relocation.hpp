#pragma once

#include <cistern/migration.h>

#include "src/migration/blocks.hpp"

struct cistern_relocation {
    struct Move {
        uintptr_t from;
        size_t size;
        uintptr_t to;
    };

    cistern_relocation(const cistern::migration::Blocks &blocks,
                       const std::vector<void *> &addresses);

    // That of the block which the address was in, or null.
    [[nodiscard]] const Move *around(uintptr_t address) const;

    std::vector<Move> moves;  // in order of from
};
