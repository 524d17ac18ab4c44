// The guard bytes around a block and the poison in it, on any kind of memory, and what a memory
// checker is told of them. The caller has claimed the block.
#pragma once

#include "src/debug/ledger.hpp"
#include "src/platform/checker.hpp"
#include "src/transfer/copier.hpp"

namespace cistern::debug {

// Some bytes that the program should not have written.
struct Damage {
    ptrdiff_t first_offset = 0;  // from the block's base
    size_t bytes = 0;
};

class Marks {
public:
    // Without writes, only the checker guards the blocks.
    Marks(const cistern_pool &pool, bool writes) : pool_{pool}, writes_{writes} {}

    [[nodiscard]] bool writes() const { return writes_; }

    // These touch the memory, and throw Error if the driver fails or there is no way to.
    void mark_new(Block &block) const;
    void mark_guards(Block &block) const;
    void mark_freed(Block &block) const;
    [[nodiscard]] Damage find_damage(const Block &block) const;

    // The memory is about to be the pool's again.
    void lift(Block &block) const;

private:
    [[nodiscard]] core::Copier copier_for(const Block &block) const;
    [[nodiscard]] bool is_watched(const Block &block) const;

    const cistern_pool &pool_;
    const bool writes_;
    const bool has_checker_ = platform::checker::name() != nullptr;
};

}  // namespace cistern::debug
