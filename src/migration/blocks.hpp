// The blocks that an operation works on.
#pragma once

#include <map>
#include <span>

#include "src/core/block/labels.hpp"
#include "src/core/block/live_blocks.hpp"
#include "src/core/pool/pool.hpp"
#include "src/migration/layout.hpp"
#include "src/support/immovable.hpp"

namespace cistern::migration {

// In order of address. Their contents, end to end, make an image.
using Blocks = core::BlockList;

struct NamedBlocks {
    Blocks list;
    std::map<size_t, core::Labels::Name> names;  // by index, of those that have a handle

    [[nodiscard]] const core::Labels::Name &name_of(size_t index) const {
        const auto found = names.find(index);
        return found == names.end() ? no_name : found->second;
    }

    [[nodiscard]] std::optional<size_t> used_bytes_of(size_t index) const {
        const auto found = used_bytes.find(index);
        return found == used_bytes.end() ? std::nullopt : std::optional{found->second};
    }

    std::map<size_t, size_t> used_bytes{};  // by index, of the labelled ones that are arrays'
    core::Labels::Name no_name{};
};

// All of these throw Error.

// With their handles and labels. It refuses if a graph still reads a freed one.
NamedBlocks named_blocks(cistern_pool &pool);

// Where the blocks are now: at their own addresses, or else at those of the list, in which null is
// nowhere.
Layout layout_of(const Blocks &blocks, const std::vector<void *> *addresses = nullptr);

// A new block for each of some others. They are freed again unless they are kept.
class NewBlocks : support::Immovable {
public:
    ~NewBlocks();

    // With keeps_neighbours, blocks that touch go on touching where the pool can do that, so that
    // one's end and the next one's start stay the same address.
    void allocate(cistern_pool &pool, const Blocks &like, bool keeps_neighbours);
    // At the very addresses of the others.
    void place(cistern_pool &pool, const Blocks &like);
    // Gives them the others' handles and labels, with this added to the ranks, and lets them stay.
    void keep(const NamedBlocks &like, uint64_t first_rank = 0);

    [[nodiscard]] const std::vector<void *> &addresses() const { return addresses_; }

private:
    void place_together(const Blocks &like, std::span<const size_t> group);
    void free_all();

    cistern_pool *pool_ = nullptr;
    size_t held_before_ = 0;
    bool is_in_place_ = false;
    std::vector<void *> addresses_;
};

}  // namespace cistern::migration
