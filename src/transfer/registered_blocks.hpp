// Registrations in a pool's blocks, which end with the block and follow it through a realloc.
#pragma once

#include "src/core/pool/pool.hpp"
#include "src/transfer/host_registration.hpp"

namespace cistern::core {

// Throws Error.
void register_host(cistern_provider &provider, void *ptr, size_t size);

class RegisteredBlocks final : public Extension {
public:
    static inline constinit ExtensionType type{};

    explicit RegisteredBlocks(cistern_pool &pool) : pool_{pool} { pool.watch_blocks(); }

    cistern_status freeing(const void *ptr, const Release &release) override;
    bool needs_free(const void * /*base*/) override { return true; }
    cistern_status resetting(const Release &release) override;
    cistern_status pass_on(const cistern_block_info &old, void *fresh) override;
    cistern_status await(const cistern_block_info &block, void *stream) override {
        return wait_for_registrar(block.base, block.size, stream);
    }

private:
    cistern_status end_around(const void *base, size_t size, const Release &release) const;

    const cistern_pool &pool_;
};

}  // namespace cistern::core
