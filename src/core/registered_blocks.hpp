// Registrations in a pool's blocks, which end with the block and follow it through a realloc.
#pragma once

#include "src/core/companions.hpp"

namespace cistern::core {

class RegisteredBlocks final : public Companion {
public:
    // Before the pool's first registration. Throws std::bad_alloc.
    static void watch(cistern_pool &pool);

    cistern_status free(const void *ptr, const Release &release) override;
    cistern_status free_all(const Release &release) override;
    cistern_status pass_on(const cistern_block_info &old, void *fresh) override;

private:
    explicit RegisteredBlocks(const cistern_pool &pool) : pool_{pool} {}

    cistern_status end_around(const void *base, size_t size, const Release &release) const;

    const cistern_pool &pool_;
};

}  // namespace cistern::core
