#include "src/migration/blocks.hpp"

#include <cistern/block.h>

#include "src/core/address_map.hpp"
#include "src/core/backing.hpp"
#include "src/core/live_blocks.hpp"
#include "src/core/log.hpp"
#include "src/core/names.hpp"

namespace cistern::migration {

using core::check;
using core::Error;
using core::Names;

Blocks needed_blocks(cistern_pool &pool) {
    Blocks blocks;
    for (const cistern_block_record &record : core::list_blocks(pool)) blocks.push_back({record});
    lay_end_to_end(blocks);
    return blocks;
}

Blocks live_blocks(cistern_pool &pool) {
    Blocks blocks = needed_blocks(pool);
    std::erase_if(blocks, [](const Block &block) { return block.record.is_kept_for_graph != 0; });
    lay_end_to_end(blocks);
    return blocks;
}

void lay_end_to_end(Blocks &blocks) {
    size_t offset = 0;
    for (Block &block : blocks) block.offset = std::exchange(offset, offset + block.record.size);
}

Blocks named_blocks(cistern_pool &pool) {
    Blocks blocks = live_blocks(pool);
    for (Block &block : blocks) {
        Names::Name name = Names::of(pool, block.record.base);
        block.handle = name.handle;
        block.rank = name.rank;
        block.label = std::move(name.label);
    }
    return blocks;
}

size_t image_bytes(const Blocks &blocks) {
    return blocks.empty() ? 0 : blocks.back().offset + blocks.back().record.size;
}

// No driver takes a copy that runs from one allocation or reservation into the next.
Layout layout_of(const Blocks &blocks, const std::vector<void *> *addresses) {
    Layout layout;
    const core::MappedRange *last = nullptr;
    for (size_t index = 0; index < blocks.size(); ++index) {
        const Block &block = blocks[index];
        void *address = addresses == nullptr ? block.record.base : (*addresses)[index];
        const core::QueryScope scope;
        const core::MappedRange *range = core::find_range(address);
        layout.add(block.offset, address, block.record.size, std::exchange(last, range) != range);
    }
    return layout;
}

NewBlocks::~NewBlocks() {
    if (pool_ == nullptr) return;
    const core::KeptMessage kept;
    for (void *block : addresses_)
        core::insist("a block that is no longer needed stays live",
                     [block] { return cistern_free(block); });
    if (pool_->ops.trim != nullptr) pool_->ops.trim(pool_->state, held_before_);
    if (is_in_place_) pool_->placement.place(pool_->state, nullptr, 0);
}

void NewBlocks::allocate(cistern_pool &pool, const Blocks &like) {
    pool_ = &pool;
    held_before_ = pool.held_bytes;
    addresses_.reserve(like.size());
    for (const Block &block : like) {
        void *address = nullptr;
        check(cistern_alloc(&pool, block.record.size, block.record.alignment, &address));
        addresses_.push_back(address);
    }
}

void NewBlocks::place(cistern_pool &pool, const Blocks &like) {
    const auto refuse = [](cistern_status status, const std::string &cause) {
        throw Error{status, "cannot load at the original addresses: " + cause};
    };
    if (!pool.is_paged) refuse(CISTERN_UNSUPPORTED, core::why_not_paged(pool));
    if (!core::is_present(pool.placement))
        refuse(CISTERN_UNSUPPORTED, "this kind of pool chooses its own; use pool=heap");
    // More than this is a provider's preference, which the blocks need not have followed.
    const size_t unit_bytes = std::min<size_t>(pool.least_alignment, 256);
    std::vector<const cistern_block_record *> records;
    std::vector<void *> addresses;
    for (const Block &block : like) {
        if ((reinterpret_cast<uintptr_t>(block.record.base) | block.record.size) % unit_bytes != 0)
            refuse(CISTERN_UNSUPPORTED,
                   "some blocks are less aligned than " + pool.provider->name + "'s always are");
        records.push_back(&block.record);
        addresses.push_back(block.record.base);
    }
    pool_ = &pool;
    held_before_ = pool.held_bytes;
    is_in_place_ = true;
    if (const cistern_status status =
            pool.placement.place(pool.state, records.data(), records.size());
        status != CISTERN_OK)
        refuse(status, cistern_last_error());
    addresses_ = std::move(addresses);
}

void NewBlocks::name(const Blocks &like) const {
    for (size_t index = 0; index < like.size(); ++index) {
        if (like[index].handle != 0)
            Names::give(addresses_[index],
                        {like[index].handle, like[index].label, like[index].rank});
    }
}

}  // namespace cistern::migration
