#include "src/sharing/exporting/exports.hpp"

#include "src/core/block/lookup.hpp"

namespace cistern::sharing {
namespace {

constexpr size_t most_idle_shares = 1024;

}  // namespace

void Exports::get_handle(const cistern_block_info &block, const void *ptr,
                         cistern_ipc_handle &handle) {
    const std::lock_guard lock{exports_lock};
    Exports &self = block.pool->extensions.ensure<Exports>(*block.pool);
    const auto base = reinterpret_cast<uintptr_t>(block.base);
    const size_t offset = reinterpret_cast<uintptr_t>(ptr) - base;
    const auto found = self.blocks_.find(base);
    if (found != self.blocks_.end() && found->second.handle.block_size == block.size) [[likely]]
        return write_handle(found->second.handle, offset, handle);
    // An export that raced its block's free has left this behind.
    if (found != self.blocks_.end()) self.remove_block(found);
    // An operation that has begun meanwhile may be past claim_pages.
    core::check(block.pool->access.admit_alloc("no handle can be made"));
    write_handle(self.add_block(base, block.size).handle, offset, handle);
}

Exports::~Exports() {
    retract_all();
    std::unique_lock lock{exports_lock};
    const std::unique_ptr<Exporter> last = Exporter::release();
    lock.unlock();
}

// The handle goes stale first, since the address may be given out again before release() returns.
cistern_status Exports::freeing(const void *ptr, const Release &release) {
    const auto base = reinterpret_cast<uintptr_t>(ptr);

    std::unique_lock lock{exports_lock};
    const auto found = blocks_.find(base);
    Blocks::node_type leaving;
    if (found != blocks_.end()) {
        withhold(*found);
        leaving = blocks_.extract(found);
    }
    lock.unlock();
    const cistern_status status = release();
    if (leaving.empty()) return status;
    lock.lock();
    settle(std::move(leaving), status);
    return status;
}

bool Exports::needs_free(const void *base) {
    const std::lock_guard lock{exports_lock};
    return blocks_.contains(reinterpret_cast<uintptr_t>(base));
}

cistern_status Exports::resetting(const Release &release) {
    std::unique_lock lock{exports_lock};
    Blocks leaving = std::exchange(blocks_, {});
    for (const auto &block : leaving) withhold(block);
    lock.unlock();
    const cistern_status status = release();
    lock.lock();
    while (!leaving.empty()) settle(leaving.extract(leaving.begin()), status);
    return status;
}

void Exports::unmapping(uintptr_t base, size_t size) {
    std::unique_lock lock{exports_lock};
    const size_t share_count = shares_.size();
    auto next = shares_.lower_bound({base - std::min(base, longest_share_bytes_), 0});
    while (next != shares_.end() && next->first.first < base + size) {
        const auto share = (next++)->second;
        if (share->facts.address + share->facts.size > base) remove_share(share);
    }
    const bool was_shared = shares_.size() != share_count;
    lock.unlock();
    exporter_.wait_for_thread(base, size);
    if (was_shared) exporter_.importers().recall(Limits{pool_}.timeout_ms);
}

cistern_status Exports::claim_pages() {
    const std::lock_guard lock{exports_lock};
    set_claimed(true);
    return core::guarded([&] {
        const std::set<uint64_t> open = exporter_.importers().read_opens();
        for (const Share &share : used_shares_) {
            if (!open.contains(Mark::of(share.facts.stamp, true))) continue;
            core::raise(core::fail(CISTERN_BUSY,
                                   "an exported block in the region at %p is open; its importer "
                                   "must call cistern_ipc_close first",
                                   reinterpret_cast<void *>(share.facts.address)));
        }
    });
}

void Exports::settle_pages(bool are_going) {
    if (are_going) retract_all();
    const std::lock_guard lock{exports_lock};
    set_claimed(false);
}

void Exports::retract_all() {
    std::unique_lock lock{exports_lock};
    while (!blocks_.empty()) remove_block(blocks_.begin());
    while (!shares_.empty()) remove_share(shares_.begin()->second);
    lock.unlock();
    exporter_.wait_for_thread(0, SIZE_MAX);
    exporter_.importers().recall(Limits{pool_}.timeout_ms);
}

void Exports::set_claimed(bool is_claimed) {
    is_claimed_ = is_claimed;
    for (const auto &block : blocks_)
        exporter_.generations().show(block.second.handle.block, is_claimed);
}

const Exports::Block &Exports::add_block(uintptr_t base, size_t size) {
    while (idle_shares_.size() > most_idle_shares) remove_share(idle_shares_.begin());
    const auto share = share_around(base, size);
    const Stamp stamp = exporter_.generations().take();
    const Handle handle = make_handle(share->facts, stamp, base - share->facts.address, size);
    const auto &block = *blocks_.emplace(base, Block{handle, share}).first;
    offer(block);
    return block.second;
}

Exports::Blocks::iterator Exports::remove_block(Blocks::iterator block) {
    withhold(*block);
    exporter_.generations().give_back(block->second.handle.block);
    return blocks_.erase(block);
}

void Exports::offer(const Blocks::value_type &block) {
    const auto share = block.second.share;
    if (share->blocks++ == 0) {
        used_shares_.splice(used_shares_.end(), idle_shares_, share);
        exporter_.set_wanted(*share, true);
    }
    exporter_.generations().show(block.second.handle.block, is_claimed_);
    filter_.add(block.first);
}

// It undoes offer. The block keeps its slot in the table, and its share may go.
void Exports::withhold(const Blocks::value_type &block) {
    const auto share = block.second.share;
    exporter_.generations().hide(block.second.handle.block);
    filter_.remove(block.first);
    if (--share->blocks == 0) {
        idle_shares_.splice(idle_shares_.end(), used_shares_, share);
        if (pool_.settings.moves_pages) exporter_.set_wanted(*share, false);
    }
}

// A block that outlives a failed free is offered again, under the same handle.
void Exports::settle(Blocks::node_type withheld, cistern_status outcome) {
    const Handle &handle = withheld.mapped().handle;
    const Stamp stamp = handle.block;
    const auto is_as_it_was = [&] {
        const auto *base = reinterpret_cast<const void *>(withheld.key());
        const auto share = shares_.find({handle.share.address, handle.share.size});
        cistern_block_info block{};
        return share != shares_.end() &&
               share->second->facts.stamp.generation == handle.share.stamp.generation &&
               !blocks_.contains(withheld.key()) &&
               core::locate(base, block) == core::Ownership::live && block.base == base;
    };
    if (outcome != CISTERN_OK && is_as_it_was()) {
        const core::KeptMessage kept;
        if (core::guarded([&] { offer(*blocks_.insert(std::move(withheld)).position); }) ==
            CISTERN_OK)
            return;
    }
    exporter_.generations().give_back(stamp);
}

Exports::ShareList::iterator Exports::share_around(uintptr_t base, size_t size) {
    const core::Run run = pool_.mappings.regions.run_under(base, size);
    const Extent extent{run.base, run.size};
    if (const auto found = shares_.find(extent); found != shares_.end()) return found->second;

    pool_.mappings.regions.has_exported = true;
    const cistern_provider &provider = *pool_.provider;
    ShareList fresh{Share{{}, &provider, &pool_.mappings.regions, {}}};
    Share &share = fresh.front();
    pool_.mappings.regions.run_under(base, size, &share.parts);
    share.facts.family = std::to_array(provider.sharing_info.family);
    share.facts.device_uuid = provider.device_uuid;
    share.facts.address = run.base;
    share.facts.size = run.size;
    share.facts.kind = provider.info.kind;
    share.facts.page_count =
        share.parts.front().page != nullptr ? static_cast<uint32_t>(run.count) : 0;
    const auto entry = shares_.emplace(extent, fresh.begin()).first;
    try {
        exporter_.publish(share);
    } catch (...) {
        shares_.erase(entry);
        throw;
    }
    idle_shares_.splice(idle_shares_.end(), fresh);
    longest_share_bytes_ = std::max(longest_share_bytes_, run.size);
    return entry->second;
}

void Exports::remove_share(ShareList::iterator share) {
    for (auto block = blocks_.begin(); share->blocks != 0;)
        block = block->second.share == share ? remove_block(block) : std::next(block);
    exporter_.retract(*share);
    shares_.erase({share->facts.address, share->facts.size});
    idle_shares_.erase(share);
}

}  // namespace cistern::sharing
