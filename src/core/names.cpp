#include "src/core/names.hpp"

#include <cinttypes>

#include "src/core/block.hpp"
#include "src/core/layer.hpp"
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

Names::Names(cistern_pool &pool)
    : pool_{pool}, filter_{pool.companions.filter()}, next_{std::exchange(first_, this)} {}

Names::~Names() {
    const std::lock_guard lock{locks::names};
    Names **link = &first_;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
}

Names &Names::in(cistern_pool &pool) {
    if (pool.companions.get(Role::names) == nullptr) {
        pool.companions.set(Role::names, new Names{pool});
        announce_frees(pool);
    }
    return static_cast<Names &>(*pool.companions.get(Role::names));
}

Names::Name Names::of(const cistern_pool &pool, const void *base) {
    const std::lock_guard lock{locks::names};
    const auto *self = static_cast<Names *>(pool.companions.get(Role::names));
    if (self == nullptr) return {};
    const auto found = self->by_base_.find(reinterpret_cast<uintptr_t>(base));
    return found == self->by_base_.end() || found->second.is_leaving ? Name{} : found->second.name;
}

uint64_t Names::ensure(const void *ptr, const char *label, const char *function) {
    const cistern_block_info block = own_block_around(ptr, function);
    const std::lock_guard lock{locks::names};
    Names &self = in(*block.pool);
    const auto found = self.by_base_.find(reinterpret_cast<uintptr_t>(block.base));
    const bool has_one = found != self.by_base_.end() && !found->second.is_leaving;
    Entry &entry = has_one ? found->second : self.add(block, {new_handle(), {}, ++last_serial_});
    if (label != nullptr) {
        self.relabel(entry, label);
        tell_layers(*block.pool, &Layer::labelled, block.base, label);
    }
    return entry.name.handle;
}

void Names::give(const void *base, Name name) {
    const cistern_block_info block = own_block_around(base, "naming");
    const std::lock_guard lock{locks::names};
    const std::string &label = in(*block.pool).add(block, std::move(name)).name.label;
    if (!label.empty()) tell_layers(*block.pool, &Layer::labelled, base, label.c_str());
}

uint64_t Names::take_ranks(size_t count) {
    const std::lock_guard lock{locks::names};
    return std::exchange(last_serial_, last_serial_ + count) + 1;
}

void Names::sum(const cistern_pool &pool,
                const std::function<void(std::string_view, Holding)> &visit) {
    const std::lock_guard lock{locks::names};
    const auto *self = static_cast<Names *>(pool.companions.get(Role::names));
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
Names::Entry *Names::newest(const cistern_pool *pool, Index<Key> Names::*index, Key key) {
    const typename Index<Key>::value_type *best = nullptr;
    for (const Names *names = first_; names != nullptr; names = names->next_) {
        if ((pool != nullptr && pool != &names->pool_) || names->pool_.mode == PoolMode::closed)
            continue;
        const Index<Key> &entries = names->*index;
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

uint64_t Names::find(const cistern_pool *pool, std::string_view label) {
    const std::lock_guard lock{locks::names};
    Entry *found = label.empty() ? nullptr : newest(pool, &Names::by_label_, label);
    if (found == nullptr)
        throw Error{CISTERN_STALE, "no live block has the label \"" + std::string{label} + '"'};
    // A block that was loaded twice has one handle, which means the later copy whatever its label.
    if (newest(&found->owner.pool_, &Names::by_handle_, found->name.handle) != found)
        found->owner.renew_handle(*found);
    if (newest(pool, &Names::by_handle_, found->name.handle) != found) {
        throw Error{CISTERN_STALE, "the handle of the block labelled \"" + std::string{label} +
                                       "\" now means a copy in another pool; name the pool"};
    }
    return found->name.handle;
}

void *Names::resolve(const cistern_pool *pool, uint64_t handle, size_t offset) {
    const std::lock_guard lock{locks::names};
    const Entry *found = newest(pool, &Names::by_handle_, handle);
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

cistern_status Names::free(const void *ptr, const Release &release) {
    const auto base = reinterpret_cast<uintptr_t>(ptr);

    std::unique_lock lock{locks::names};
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

// A reset that fails halfway leaves some of them live.
cistern_status Names::free_all(const Release &release) {
    const cistern_status status = release();
    const std::lock_guard lock{locks::names};
    for (auto next = by_base_.begin(); next != by_base_.end();) {
        const auto entry = next++;
        cistern_block_info block{};
        if (locate(reinterpret_cast<void *>(entry->first), block) != Place::live ||
            block.pool != &pool_)
            remove(entry);
    }
    return status;
}

cistern_status Names::pass_on(const cistern_block_info &old, void *fresh) {
    return guarded([&] {
        if (Name name = of(pool_, old.base); name.handle != 0) give(fresh, std::move(name));
    });
}

Names::Entry &Names::add(const cistern_block_info &block, Name name) {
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

void Names::relabel(Entry &entry, std::string label) {
    auto node = by_label_.extract(entry.label_key());
    entry.name.label = std::move(label);
    entry.name.label_rank = ++last_serial_;
    node.key() = entry.label_key();
    by_label_.insert(std::move(node));
}

void Names::renew_handle(Entry &entry) {
    const uint64_t handle = new_handle();
    auto node = by_handle_.extract(entry.handle_key());
    entry.name.handle = handle;
    node.key() = entry.handle_key();
    by_handle_.insert(std::move(node));
}

void Names::remove(Entries::iterator entry) {
    by_handle_.erase(entry->second.handle_key());
    by_label_.erase(entry->second.label_key());
    filter_.remove(entry->first);
    by_base_.erase(entry);
}

}  // namespace cistern::core
