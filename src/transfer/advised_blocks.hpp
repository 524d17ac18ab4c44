// The advice on a pool's live blocks, which must not pass on to their next owners.
#pragma once

#include <cistern/block.h>

#include <map>
#include <tuple>

#include "src/core/pool/pool.hpp"

namespace cistern::core {

class AdvisedBlocks final : public Extension {
public:
    static inline constinit ExtensionType type{};

    explicit AdvisedBlocks(cistern_pool &pool)
        : provider_{pool.provider}, filter_{pool.watch_blocks()} {}

    // Notes advice that was set on a part of the block. Throws Error.
    void add(const cistern_block_info &block, cistern_advice advice, int32_t device);

    cistern_status freeing(const void *ptr, const Release &release) override;
    bool needs_free(const void * /*base*/) override { return true; }
    cistern_status resetting(const Release &release) override;

private:
    using Key = std::tuple<uintptr_t, cistern_advice, int32_t>;  // a block, and what to unset

    // Advice affects speed alone, so a failure to unset it is only logged.
    void undo_between(uintptr_t first, uintptr_t last);

    const PoolProvider &provider_;
    BlockFilter &filter_;
    std::map<Key, size_t> sizes_;  // guarded by locks::tables
};

}  // namespace cistern::core
