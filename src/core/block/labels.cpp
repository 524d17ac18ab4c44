#include "src/core/block/labels.hpp"

#include <cinttypes>

#include "src/core/block/lookup.hpp"
#include "src/platform/identity.hpp"

namespace cistern::core {
namespace {

// It must differ from those that other processes have saved.
uint64_t new_handle() {
    uint64_t handle = 0;
    while (handle == 0) {
        if (platform::fill_randomly(&handle, sizeof handle) != 0)
            throw Error{CISTERN_IO_ERROR, "the system gives no random bytes for a handle"};
    }
    return handle;
}

}  // namespace

Labels::Labels(cistern_pool &pool)
    : pool_{pool}, filter_{pool.watch_blocks()}, next_{std::exchange(first_, this)} {}

Labels::~Labels() {
    const std::lock_guard lock{locks::labels};
    Labels **link = &first_;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
}

Labels::Name Labels::of(const cistern_pool &pool, const void *base) {
    const std::lock_guard lock{locks::labels};
    const auto *self = pool.extensions.find<Labels>();
    if (self == nullptr) return {};
    const auto found = self->by_base_.find(reinterpret_cast<uintptr_t>(base));
    return found == self->by_base_.end() || found->second.is_leaving ? Name{} : found->second.name;
}

uint64_t Labels::ensure(const void *ptr, const char *label, const char *function) {
    const cistern_block_info block = own_block_around(ptr, function);
    const std::lock_guard lock{locks::labels};
    Labels &self = block.pool->extensions.ensure<Labels>(*block.pool);
    const auto found = self.by_base_.find(reinterpret_cast<uintptr_t>(block.base));
    const bool has_one = found != self.by_base_.end() && !found->second.is_leaving;
    Entry &entry = has_one ? found->second : self.add(block, {new_handle(), {}, ++last_serial_});
    if (label != nullptr) {
        self.relabel(entry, label);
        block.pool->extensions.tell(&Extension::labelled, block.base, label);
    }
    return entry.name.handle;
}

void Labels::give(const void *base, Name name) {
    const cistern_block_info block = own_block_around(base, "naming");
    const std::lock_guard lock{locks::labels};
    const std::string &label =
        block.pool->extensions.ensure<Labels>(*block.pool).add(block, std::move(name)).name.label;
    if (!label.empty()) block.pool->extensions.tell(&Extension::labelled, base, label.c_str());
}

uint64_t Labels::take_ranks(size_t count) {
    const std::lock_guard lock{locks::labels};
    return std::exchange(last_serial_, last_serial_ + count) + 1;
}

void Labels::sum(const cistern_pool &pool,
                 const std::function<void(std::string_view, Holding)> &visit) {
    const std::lock_guard lock{locks::labels};
    const auto *self = pool.extensions.find<Labels>();
    if (self == nullptr) return;
    const auto &index = self->by_label_;
    for (auto next = index.upper_bound({"", UINT64_MAX, UINT64_MAX}); next != index.end();) {
        const std::string_view label = std::get<0>(next->first);
        Holding holding;
        for (; next != index.end() && std::get<0>(next->first) == label; ++next) {
            if (next->second->is_leaving) continue;
            ++holding.blocks;
            holding.bytes += next->second->size;
        }
        if (holding.blocks != 0) visit(label, holding);
    }
}

template <typename Key>
Labels::Entry *Labels::newest(const cistern_pool *pool, Index<Key> Labels::*index, Key key) {
    const typename Index<Key>::value_type *best = nullptr;
    for (const Labels *labels = first_; labels != nullptr; labels = labels->next_) {
        if ((pool != nullptr && pool != &labels->pool_) || labels->pool_.mode == PoolMode::closed)
            continue;
        const Index<Key> &entries = labels->*index;
        for (auto next =
                 std::make_reverse_iterator(entries.upper_bound({key, UINT64_MAX, UINT64_MAX}));
             next != entries.rend() && std::get<0>(next->first) == key; ++next) {
            if (next->second->is_leaving) continue;
            if (best == nullptr || next->first > best->first) best = &*next;
            break;
        }
    }
    return best == nullptr ? nullptr : best->second;
}

uint64_t Labels::find(const cistern_pool *pool, std::string_view label) {
    const std::lock_guard lock{locks::labels};
    Entry *found = label.empty() ? nullptr : newest(pool, &Labels::by_label_, label);
    if (found == nullptr)
        throw Error{CISTERN_STALE, "no live block has the label \"" + std::string{label} + '"'};
    // A block that was loaded twice has one handle, which means the later copy whatever its label.
    if (newest(&found->owner.pool_, &Labels::by_handle_, found->name.handle) != found)
        found->owner.renew_handle(*found);
    if (newest(pool, &Labels::by_handle_, found->name.handle) != found) {
        throw Error{CISTERN_STALE, "the handle of the block labelled \"" + std::string{label} +
                                       "\" now means a copy in another pool; name the pool"};
    }
    return found->name.handle;
}

void *Labels::resolve(const cistern_pool *pool, uint64_t handle, size_t offset) {
    const std::lock_guard lock{locks::labels};
    const Entry *found = newest(pool, &Labels::by_handle_, handle);
    if (found == nullptr) {
        raise(fail(CISTERN_STALE,
                   "no live block%s has the handle %#" PRIx64
                   ": it was freed, or is not loaded yet",
                   pool == nullptr ? "" : " of this pool", handle));
    }
    if (offset > found->size)
        raise(fail(CISTERN_INVALID_ARGUMENT, "offset %zu is past the block's %zu bytes", offset,
                   found->size));
    return reinterpret_cast<void *>(found->base + offset);
}

cistern_status Labels::freeing(const void *ptr, const Release &release) {
    const auto base = reinterpret_cast<uintptr_t>(ptr);

    std::unique_lock lock{locks::labels};
    auto found = by_base_.find(base);
    const uint64_t serial = found == by_base_.end() ? 0 : found->second.serial;
    if (serial != 0) found->second.is_leaving = true;
    lock.unlock();
    const cistern_status status = release();
    lock.lock();
    found = by_base_.find(base);
    if (found == by_base_.end() || found->second.serial != serial) return status;
    found->second.is_leaving = false;
    if (status == CISTERN_OK) remove(found);
    return status;
}

// The entry is kept aside meanwhile, since its old address may have a new block before that
// returns.
cistern_status Labels::resizing(void *const *ptr, const Release &resize) {
    std::unique_lock lock{locks::labels};
    Entries::node_type node = by_base_.extract(reinterpret_cast<uintptr_t>(*ptr));
    if (!node.empty()) node.mapped().is_leaving = true;
    lock.unlock();
    const cistern_status status = resize();
    if (node.empty()) return status;
    cistern_block_info block{};
    locate(*ptr, block);
    lock.lock();
    Entry &entry = node.mapped();
    filter_.remove(entry.base);
    node.key() = entry.base = reinterpret_cast<uintptr_t>(*ptr);
    entry.size = block.size;
    entry.is_leaving = false;
    filter_.add(entry.base);
    if (const auto old = by_base_.find(entry.base); old != by_base_.end()) remove(old);
    by_base_.insert(std::move(node));
    if (status == CISTERN_OK && !entry.name.label.empty())
        pool_.extensions.tell(&Extension::labelled, *ptr, entry.name.label.c_str());
    return status;
}

// A reset that fails halfway leaves some of them live.
cistern_status Labels::resetting(const Release &release) {
    const cistern_status status = release();
    const std::lock_guard lock{locks::labels};
    for (auto next = by_base_.begin(); next != by_base_.end();) {
        const auto entry = next++;
        cistern_block_info block{};
        if (locate(reinterpret_cast<void *>(entry->first), block) != Ownership::live ||
            block.pool != &pool_)
            remove(entry);
    }
    return status;
}

cistern_status Labels::pass_on(const cistern_block_info &old, void *fresh) {
    return guarded([&] {
        if (Name name = of(pool_, old.base); name.handle != 0) give(fresh, std::move(name));
    });
}

Labels::Entry &Labels::add(const cistern_block_info &block, Name name) {
    const auto base = reinterpret_cast<uintptr_t>(block.base);
    if (const auto old = by_base_.find(base); old != by_base_.end()) remove(old);
    const uint64_t serial = ++last_serial_;

    const auto entry =
        by_base_.emplace(base, Entry{*this, std::move(name), base, block.size, serial}).first;
    try {
        by_handle_.emplace(entry->second.handle_key(), &entry->second);
        by_label_.emplace(entry->second.label_key(), &entry->second);
    } catch (...) {
        by_handle_.erase(entry->second.handle_key());
        by_base_.erase(entry);
        throw;
    }
    filter_.add(base);
    return entry->second;
}

void Labels::relabel(Entry &entry, std::string label) {
    auto node = by_label_.extract(entry.label_key());
    entry.name.label = std::move(label);
    entry.name.label_rank = ++last_serial_;
    node.key() = entry.label_key();
    by_label_.insert(std::move(node));
}

void Labels::renew_handle(Entry &entry) {
    const uint64_t handle = new_handle();
    auto node = by_handle_.extract(entry.handle_key());
    entry.name.handle = handle;
    node.key() = entry.handle_key();
    by_handle_.insert(std::move(node));
}

void Labels::remove(Entries::iterator entry) {
    by_handle_.erase(entry->second.handle_key());
    by_label_.erase(entry->second.label_key());
    filter_.remove(entry->first);
    by_base_.erase(entry);
}

}  // namespace cistern::core
