#include "src/sharing/importing/imports.hpp"

#include <cstring>

#include "src/core/base/log.hpp"
#include "src/core/block/lookup.hpp"

namespace cistern::sharing {
namespace {

using core::check;
using core::fail;

// A block that is used in place has no mapping of its own to give the importer's device access to.
void admit_in_place(const cistern_pool &importer, const Handle &handle) {
    cistern_block_info block{};
    const auto *start = reinterpret_cast<const void *>(handle.share.address + handle.block_offset);
    if (core::locate(start, block) == core::Ownership::live)
        check(cistern_pool_allow_peer(block.pool, importer.device));
}

}  // namespace

bool Imports::Import::describe(uintptr_t address, cistern_block_info &info) const {
    uintptr_t base = 0;
    if (!blocks.find(address, base, info.size)) return false;
    info.base = reinterpret_cast<void *>(base);
    info.pool = &owner.pool_;
    info.device = share.kind > CISTERN_MEMORY_PINNED ? mapping.device() : -1;
    return true;
}

// The exporter may be waiting for the marks to go, so they go last.
void Imports::Dropped::unmap() {
    core::wait_for_queries();
    for (Import &import : imports) import.mapping.close();
    Peers::Retired retired;
    const std::lock_guard lock{imports_lock};
    for (const Import &import : imports) import.peer->remove_place(import.place);
    Peers::prune(retired);
}

Imports::~Imports() {
    core::insist("an event is left over", [this] { return recorded_.wait_for_all(); });
    drop_cached();
    kit::wait_until([this] { return users_ == 0; });
    const std::lock_guard lock{imports_lock};
    Imports **link = &first_;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
}

cistern_status Imports::prepare_device_change() {
    drop_cached();
    if (check_idle() == CISTERN_OK) return CISTERN_OK;
    return core::fail(CISTERN_BUSY,
                      "the pool has open imports; close them before it changes devices");
}

void *Imports::open(cistern_pool &pool, const Handle &handle) {
    check(core::check_memory(pool));
    if (void *ptr = try_open(pool, handle)) [[likely]]
        return ptr;
    using Clock = std::chrono::steady_clock;
    using std::chrono::microseconds;
    const auto deadline = Clock::now() + std::chrono::milliseconds{std::min<uint64_t>(
                                             Limits{pool}.timeout_ms, INT32_MAX)};
    for (microseconds pause{50}; Clock::now() < deadline;
         pause = std::min(2 * pause, microseconds{20'000})) {
        std::this_thread::sleep_for(pause);
        if (void *ptr = try_open(pool, handle)) return ptr;
    }
    throw core::Error{
        CISTERN_BUSY,
        "the block's pool is in a suspend or a migration; try again, since the handle "
        "stays good if that fails"};
}

void *Imports::try_open(cistern_pool &pool, const Handle &handle) {
    Imports *self = nullptr;
    {
        Dropped dropped;
        const std::lock_guard lock{imports_lock};
        self = &pool.extensions.ensure<Imports>(pool);
        if (Import *cached = self->find(handle.share)) [[likely]]
            return self->open_block(*cached, handle, dropped);
        if (const Peer *peer = Peers::find(handle.share.endpoint);
            peer != nullptr && peer->table->lifeline.is_held()) {
            if (!peer->table->shows(handle.block)) refuse_freed_block();
            if (peer->table->at(handle.block.slot) != handle.block.generation) return nullptr;
        }
        if (!Peers::is_watching()) sweep(dropped);
    }

    if (handle.share.page_count == 0) pool.mappings.note_plain_memory();
    ImportList fresh;
    Mapping &mapping = fresh.emplace_back(*self, handle.share).mapping;
    const ExporterFiles files = mapping.open(handle, Limits{pool}.timeout_ms);
    if (mapping.is_in_place()) admit_in_place(pool, handle);

    // Another thread may have been quicker.
    Dropped dropped;
    Peers::Retired retired;
    const std::lock_guard lock{imports_lock};
    Import *import = self->find(handle.share);
    try {
        if (import == nullptr) import = &self->adopt(fresh, files);
    } catch (...) {
        Peers::prune(retired);
        throw;
    }
    void *ptr = self->open_block(*import, handle, dropped);
    if (ptr != nullptr) Peers::watch(hear_news);
    return ptr;
}

void Imports::hear_news() {
    Dropped dropped;
    const std::lock_guard lock{imports_lock};
    Peers::answer();
    sweep(dropped);
}

void Imports::sweep(Dropped &dropped) {
    for (Imports *self = first_; self != nullptr; self = self->next_) {
        for (auto next = self->idle_.begin(); next != self->idle_.end();) {
            Import &import = *next++;
            if (!import.may_be_cached()) self->drop(import, dropped);
        }
    }
}

bool Imports::drop_cached() {
    Dropped dropped;
    const std::lock_guard lock{imports_lock};
    while (!idle_.empty()) drop(idle_.front(), dropped);
    return !dropped.imports.empty();
}

Imports::Import *Imports::find(const ShareFacts &share) {
    const auto found = by_secret_.find(share.secret[0]);
    if (found == by_secret_.end() || !found->second->is_usable()) return nullptr;
    if (std::memcmp(&found->second->share, &share, sizeof share) != 0)
        check(fail(CISTERN_INVALID_ARGUMENT, "no such handle was given out"));
    return found->second;
}

// Null if the block is barred.
void *Imports::open_block(Import &import, const Handle &handle, Dropped &dropped) {
    const uintptr_t base = import.mapping.base() + handle.block_offset;
    const uintptr_t pointer = base + handle.pointer_offset;
    const auto undo = [&] {
        if (import.opens != 0) return;
        import.mark(false);
        keep_or_drop(import, dropped);
    };
    import.mark(true);
    const Table &table = *import.peer->table;
    const uint64_t shown = table.at(handle.block.slot);
    try {
        if (!table.lifeline.is_held()) refuse_gone_exporter();
        if ((shown & ~Table::barred) != handle.block.generation) refuse_freed_block();
        if (shown != handle.block.generation) {
            undo();
            return nullptr;
        }
        import.blocks.open(base, handle.block_size, pointer, handle.block.generation);
    } catch (...) {
        undo();
        throw;
    }
    if (import.opens++ == 0) {
        open_.splice(open_.end(), idle_, import.position);
        idle_bytes_ -= import.share.size;
        idle_pages_ -= import.share.part_count();
        if (import.mapping.is_in_place()) ++open_in_place_;
    }
    return reinterpret_cast<void *>(pointer);
}

// It joins the idle ones. After a failure it is still the caller's.
Imports::Import &Imports::adopt(ImportList &fresh, const ExporterFiles &files) {
    Import &import = fresh.front();
    const ShareFacts &share = import.share;
    Peer &peer = Peers::meet(share.endpoint, files);
    cistern_pool *owner = core::owner_of_imports();
    // The place is taken for good only once nothing can fail.
    peer.remove_place(peer.add_place());
    const auto entry = by_secret_.insert_or_assign(share.secret[0], &import).first;
    if (!import.mapping.is_in_place()) {
        const cistern_status status =
            core::range_insert(owner, core::lowest(*pool_.provider).is_known_reset,
                               static_cast<cistern_memory_kind>(share.kind),
                               reinterpret_cast<void *>(import.mapping.base()), share.size,
                               static_cast<core::ImportedRange *>(&import), &import.range);
        if (status != CISTERN_OK) by_secret_.erase(entry);
        check(status);
        pool_.accounting.add_imported(share.size);
    }
    import.peer = &peer;
    import.place = peer.add_place();
    import.position = fresh.begin();
    idle_.splice(idle_.end(), fresh);
    idle_bytes_ += share.size;
    idle_pages_ += share.part_count();
    return import;
}

void Imports::remove_range(Import &import) {
    if (import.range == nullptr) return;
    core::range_remove(std::exchange(import.range, nullptr));
    pool_.accounting.remove_imported(import.share.size);
}

void Imports::drop(Import &import, Dropped &dropped) {
    remove_range(import);
    if (const auto entry = by_secret_.find(import.share.secret[0]);
        entry != by_secret_.end() && entry->second == &import)
        by_secret_.erase(entry);
    idle_bytes_ -= import.share.size;
    idle_pages_ -= import.share.part_count();
    dropped.imports.splice(dropped.imports.end(), idle_, import.position);
}

}  // namespace cistern::sharing
