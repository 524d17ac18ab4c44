// The blocks that an operation works on.
#pragma once

#include <string>

#include "src/core/pool.hpp"
#include "src/migration/layout.hpp"

namespace cistern::migration {

struct Block {
    cistern_block_record record;
    size_t offset = 0;    // in the image
    uint64_t handle = 0;  // or none
    std::string label{};
    uint64_t rank = 0;  // see Names::Name
};

using Blocks = std::vector<Block>;  // in order of address

// All of these throw Error.

// The live ones, and the freed ones that captured graphs may still read.
Blocks needed_blocks(cistern_pool &pool);

// Without their handles and labels, and with them.
Blocks live_blocks(cistern_pool &pool);
Blocks named_blocks(cistern_pool &pool);

void lay_end_to_end(Blocks &blocks);
size_t image_bytes(const Blocks &blocks);

// Where the blocks are now: at their own addresses, or else at those of the list.
Layout layout_of(const Blocks &blocks, const std::vector<void *> *addresses = nullptr);

// A new block for each of some others. They are freed again unless they are kept.
class NewBlocks {
public:
    NewBlocks() = default;
    ~NewBlocks();
    NewBlocks(const NewBlocks &) = delete;
    NewBlocks &operator=(const NewBlocks &) = delete;

    void allocate(cistern_pool &pool, const Blocks &like);
    // At the very addresses of the others.
    void place(cistern_pool &pool, const Blocks &like);
    // Gives them the others' handles and labels.
    void name(const Blocks &like) const;

    [[nodiscard]] const std::vector<void *> &addresses() const { return addresses_; }
    void keep() { pool_ = nullptr; }

private:
    cistern_pool *pool_ = nullptr;
    size_t held_before_ = 0;
    bool is_in_place_ = false;
    std::vector<void *> addresses_;
};

}  // namespace cistern::migration
