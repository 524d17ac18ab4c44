// The advice on a pool's live blocks, which must not pass on to their next owners.
#pragma once

#include <cistern/block.h>

#include <map>
#include <tuple>

#include "src/core/provider.hpp"

namespace cistern::core {

class AdvisedBlocks {
public:
    // Notes advice that was set on a part of the block. Throws Error.
    void add(const cistern_block_info &block, cistern_advice advice, int32_t device);

    // Unsets the block's advice. Advice affects speed alone, so a failure is only logged.
    void undo(const cistern_provider &provider, const void *block);
    void undo_all(const cistern_provider &provider);

private:
    using Key = std::tuple<uintptr_t, cistern_advice, int32_t>;  // a block, and what to unset

    void undo_between(const cistern_provider &provider, uintptr_t first, uintptr_t last);

    std::map<Key, size_t> sizes_;   // guarded by locks::tables
    std::atomic<size_t> count_{0};  // of sizes_, so that most frees take no lock
};

}  // namespace cistern::core
