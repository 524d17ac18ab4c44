#include "src/migration/blocks.hpp"

#include <cistern/block.h>

#include "src/core/base/log.hpp"
#include "src/core/block/labels.hpp"
#include "src/core/map/address_map.hpp"
#include "src/core/open/backing.hpp"

namespace cistern::migration {

using core::check;
using core::Error;
using core::Labels;

namespace {

uintptr_t address_of(const cistern_block_record &record) {
    return reinterpret_cast<uintptr_t>(record.base);
}

std::vector<const cistern_block_record *> pointers_to(
    const std::vector<cistern_block_record> &records) {
    std::vector<const cistern_block_record *> pointers;
    pointers.reserve(records.size());
    for (const cistern_block_record &record : records) pointers.push_back(&record);
    return pointers;
}

// Calls visit on each group of blocks that must keep their distances: those that touch, and with
// them those that touch others in the same slab.
template <typename Visit>
void visit_neighbours(const Blocks &blocks, Visit visit) {
    const auto touches_next = [&](size_t index) {
        const cistern_block_record record = blocks[index];
        return index + 1 < blocks.size() &&
               address_of(record) + record.size == address_of(blocks[index + 1]);
    };
    const auto start_of = [&](size_t index) {
        return address_of(blocks[index]) - blocks[index].slab_offset;
    };
    std::vector<size_t> group;
    for (size_t index = 0; index < blocks.size(); ++index) {
        const bool follows = index != 0 && touches_next(index - 1);
        if (!follows && !touches_next(index)) continue;
        if (!follows && !group.empty() && start_of(index) != start_of(group.back())) {
            visit(group);
            group.clear();
        }
        group.push_back(index);
    }
    if (!group.empty()) visit(group);
}

}  // namespace

NamedBlocks named_blocks(cistern_pool &pool) {
    NamedBlocks blocks{Blocks::of(pool, Blocks::Partitions::live_blocks), {}};
    for (size_t index = 0; index < blocks.list.size(); ++index) {
        const cistern_block_record record = blocks.list[index];
        if (record.is_kept_for_graph != 0) {
            core::raise(core::fail(CISTERN_BUSY,
                                   "the block at %p is freed, and a captured graph may still read "
                                   "it; destroy the graph and release its capture first",
                                   record.base));
        }
        Labels::Name name = Labels::of(pool, record.base);
        if (name.handle == 0) continue;
        std::optional<size_t> used_bytes;
        if (!name.label.empty())
            pool.extensions.tell(&core::Extension::measure, record.base, &used_bytes);
        if (used_bytes) blocks.used_bytes.emplace_hint(blocks.used_bytes.end(), index, *used_bytes);
        blocks.names.emplace_hint(blocks.names.end(), index, std::move(name));
    }
    return blocks;
}

// No driver takes a copy that runs from one allocation or reservation into the next.
Layout layout_of(const Blocks &blocks, const std::vector<void *> *addresses) {
    Layout layout;
    const core::MappedRange *last = nullptr;
    for (size_t index = 0, end = 0; index < blocks.size(); ++index) {
        const cistern_block_record record = blocks[index];
        end += record.size;
        void *address = addresses == nullptr ? record.base : (*addresses)[index];
        if (address == nullptr) continue;
        const core::QueryScope scope;
        const core::MappedRange *range = core::find_range(address);
        layout.add(end - record.size, address, record.size, std::exchange(last, range) != range);
    }
    return layout;
}

NewBlocks::~NewBlocks() {
    if (pool_ != nullptr) free_all();
}

void NewBlocks::free_all() {
    const core::KeptMessage kept;
    for (void *&block : addresses_) {
        core::insist("a block that is no longer needed stays live",
                     [block] { return cistern_free(block); });
        block = nullptr;
    }
    if (pool_->ops.trim != nullptr) pool_->ops.trim(pool_->state, held_before_);
    if (is_in_place_) pool_->placement.place(pool_->state, nullptr, 0);
}

void NewBlocks::allocate(cistern_pool &pool, const Blocks &like, bool keeps_neighbours) {
    pool_ = &pool;
    held_before_ = pool.accounting.held_bytes();
    addresses_.resize(like.size());
    const auto allocate_the_rest = [&] {
        for (size_t index = 0; index < like.size(); ++index) {
            const cistern_block_record record = like[index];
            if (addresses_[index] == nullptr)
                check(cistern_alloc(&pool, record.size, record.alignment, &addresses_[index]));
        }
    };
    if (!keeps_neighbours || pool.placement.place_together == nullptr) return allocate_the_rest();
    try {
        visit_neighbours(like, [&](std::span<const size_t> group) { place_together(like, group); });
        allocate_the_rest();
    } catch (const Error &error) {
        // Apart they may take less room, and the core makes room for them.
        if (error.status != CISTERN_OUT_OF_MEMORY) throw;
        free_all();
        allocate_the_rest();
    }
}

// They stay with no address if the pool cannot lay them out so.
void NewBlocks::place_together(const Blocks &like, std::span<const size_t> group) {
    std::vector<cistern_block_record> records;
    for (const size_t index : group) {
        const cistern_block_record record = like[index];
        if ((address_of(record) | record.size) % pool_->least_alignment != 0) return;
        records.push_back(record);
    }
    check(core::check_memory(*pool_));
    uintptr_t shift = 0;
    const cistern_status status = pool_->placement.place_together(
        pool_->state, pointers_to(records).data(), records.size(), &shift);
    if (status == CISTERN_UNSUPPORTED) return;
    check(status);
    for (const size_t index : group)
        addresses_[index] = reinterpret_cast<void *>(address_of(like[index]) + shift);
}

void NewBlocks::place(cistern_pool &pool, const Blocks &like) {
    const auto refuse = [](cistern_status status, const std::string &cause) {
        throw Error{status, "cannot load at the original addresses: " + cause};
    };
    if (!pool.settings.is_paged) refuse(CISTERN_UNSUPPORTED, core::why_not_paged(pool));
    if (!core::is_present(pool.placement))
        refuse(CISTERN_UNSUPPORTED, "this kind of pool chooses its own; use pool=heap");
    // More than this is a provider's preference, which the blocks need not have followed.
    const size_t unit_bytes = std::min<size_t>(pool.least_alignment, 256);
    std::vector<cistern_block_record> records;
    std::vector<void *> addresses;
    for (const cistern_block_record record : like) {
        if ((address_of(record) | record.size) % unit_bytes != 0)
            refuse(CISTERN_UNSUPPORTED,
                   "some blocks are less aligned than " + pool.provider->name + "'s always are");
        records.push_back(record);
        addresses.push_back(record.base);
    }
    pool_ = &pool;
    held_before_ = pool.accounting.held_bytes();
    is_in_place_ = true;
    if (const cistern_status status =
            pool.placement.place(pool.state, pointers_to(records).data(), records.size());
        status != CISTERN_OK)
        refuse(status, cistern_last_error());
    addresses_ = std::move(addresses);
}

void NewBlocks::keep(const NamedBlocks &like, uint64_t first_rank) {
    for (auto [index, name] : like.names) {
        name.handle_rank += first_rank;
        name.label_rank += first_rank;
        Labels::give(addresses_[index], std::move(name));
    }
    pool_ = nullptr;
}

}  // namespace cistern::migration
