#include "src/sharing/imports.hpp"

#include <cstring>

#include "src/core/block.hpp"

namespace cistern::sharing {
namespace {

using core::check;
using core::fail;
namespace locks = core::locks;

// A block that is used in place has no mapping of its own to give the importer's device access to.
void admit_in_place(const cistern_pool &importer, const Handle &handle) {
    cistern_block_info block{};
    const auto *start = reinterpret_cast<const void *>(handle.share.address + handle.block_offset);
    if (core::locate(start, block) == core::Place::live)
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

Imports::Imports(cistern_pool &pool) : pool_{pool}, next_{std::exchange(first_, this)} {}

Imports::~Imports() {
    trim();
    kit::wait_until([this] { return import_count_ == 0; });
    const std::lock_guard lock{locks::imports};
    Imports **link = &first_;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
}

Imports &Imports::of(cistern_pool &pool) {
    if (pool.companions.get(core::Role::imports) == nullptr)
        pool.companions.set(core::Role::imports, new Imports{pool});
    return static_cast<Imports &>(*pool.companions.get(core::Role::imports));
}

void *Imports::open(cistern_pool &pool, const Handle &handle) {
    check(core::check_memory(pool));
    Imports *self = nullptr;
    {
        Dropped dropped;
        const std::lock_guard lock{locks::imports};
        sweep(dropped);
        self = &of(pool);
        if (Import *cached = self->find(handle.share);
            cached != nullptr && !cached->peer->seat.is_wanted()) [[likely]]
            return self->open_block(*cached, handle);
        if (const Peer *peer = link_to(handle.share.endpoint);
            peer != nullptr && !peer->is_gone && !peer->table->shows(handle.block))
            refuse_freed_block();
    }

    if (handle.share.page_count == 0) core::take_plain_memory(pool);
    Dropped dropped;
    ImportList fresh;
    Mapping &mapping = fresh.emplace_back(*self, handle.share).mapping;
    const ExporterFiles files = mapping.open(handle, pool.sharing.timeout_ms);
    if (mapping.is_in_place()) admit_in_place(pool, handle);

    // Another thread may have been quicker.
    const std::lock_guard lock{locks::imports};
    Import *first = self->find(handle.share);
    Import &import = first != nullptr ? *first : self->adopt(fresh, files);
    try {
        if (import.peer->seat.is_wanted()) import.peer->seat.take(files.claims);
        return self->open_block(import, handle);
    } catch (...) {
        if (import.opens == 0) self->drop(import, dropped);
        throw;
    }
}

void Imports::close(const void *ptr) {
    Dropped dropped;
    const std::lock_guard lock{locks::imports};
    Import *import = close_block(ptr);
    if (import == nullptr) {
        check(fail(CISTERN_UNKNOWN_POINTER,
                   "%p is not open: it was closed already, or is not what cistern_ipc_open gave",
                   ptr));
    }
    Imports &self = import->owner;
    if (--import->opens == 0) {
        import->peer->seat.release(import->word);
        self.idle_.splice(self.idle_.end(), self.open_, import->position);
        self.idle_bytes_ += import->share.size;
        self.idle_pages_ += import->share.part_count();
        if (!import->is_wanted()) self.drop(*import, dropped);
        self.shrink(dropped);
    }
    sweep(dropped);
}

Imports::Import *Imports::close_block(const void *ptr) {
    const auto closes = [ptr](Import &import) {
        return import.blocks.close(reinterpret_cast<uintptr_t>(ptr));
    };
    {
        const core::QueryScope scope;
        const auto closes_guest = [&](core::Guest &guest) {
            return closes(static_cast<Import &>(guest));
        };
        if (core::Guest *guest = core::find_guest(core::find_range(ptr), ptr, closes_guest))
            return static_cast<Import *>(guest);
    }
    for (Imports *next = first_; next != nullptr; next = next->next_) {
        for (Import &import : next->open_) {
            if (import.mapping.is_in_place() && closes(import)) return &import;
        }
    }
    return nullptr;
}

void Imports::sweep() {
    if (!has_peers_.load(std::memory_order_relaxed)) return;
    Dropped dropped;
    const std::lock_guard lock{locks::imports};
    sweep(dropped);
}

void Imports::sweep(Dropped &dropped) {
    bool has_news = false;
    for (Peer *peer = peers_; peer != nullptr; peer = peer->next) {
        const uint64_t withdrawals = peer->table->withdrawals;
        const bool is_gone = !peer->table->lifeline.is_held();
        if (withdrawals == peer->withdrawals && is_gone == peer->is_gone) [[likely]]
            continue;
        peer->withdrawals = withdrawals;
        peer->is_gone = is_gone;
        has_news = true;
    }
    for (Imports *self = first_; has_news && self != nullptr; self = self->next_) {
        for (auto next = self->idle_.begin(); next != self->idle_.end();) {
            Import &import = *next++;
            if (!import.is_wanted()) self->drop(import, dropped);
        }
    }
}

bool Imports::trim() {
    Dropped dropped;
    const std::lock_guard lock{locks::imports};
    while (!idle_.empty()) drop(idle_.front(), dropped);
    sweep(dropped);
    return !dropped.imports.empty();
}

cistern_status Imports::check_idle() {
    const std::lock_guard lock{locks::imports};
    size_t opens = 0;
    for (const Import &import : open_) opens += import.opens;
    if (opens == 0) return CISTERN_OK;
    return fail(CISTERN_BUSY,
                "%s: cannot close the pool: it has %zu open import%s; call cistern_ipc_close first",
                pool_.provider->name.c_str(), opens, opens == 1 ? "" : "s");
}

void Imports::forked() {
    import_count_ = open_.size() + idle_.size();
    for (Peer *peer = peers_; peer != nullptr; peer = peer->next) peer->seat.forked();
}

Imports::Import *Imports::find(const ShareFacts &share) {
    const auto found = by_secret_.find(share.secret[0]);
    if (found == by_secret_.end()) return nullptr;
    if (std::memcmp(&found->second->share, &share, sizeof share) != 0)
        check(fail(CISTERN_INVALID_ARGUMENT, "no such handle was given out"));
    return found->second;
}

void Imports::claim(const Import &import, const Handle &handle) const {
    const TableView &table = import.peer->table;
    import.peer->seat.claim(import.word, import.share.stamp.generation);
    if (table->is_deciding != 0) [[unlikely]] {
        using Clock = std::chrono::steady_clock;
        const auto deadline = Clock::now() + std::chrono::milliseconds{std::min<uint64_t>(
                                                 pool_.sharing.timeout_ms, INT32_MAX)};
        kit::wait_until([&] {
            return table->is_deciding == 0 || !table->lifeline.is_held() || Clock::now() > deadline;
        });
        if (Clock::now() > deadline)
            check(fail(CISTERN_BUSY,
                       "the exporter has stopped on its way into a suspend or a migration"));
    }
    if (!table->lifeline.is_held()) refuse_gone_exporter();
    if (!table->shows(handle.block)) refuse_freed_block();
}

void *Imports::open_block(Import &import, const Handle &handle) {
    const uintptr_t base = import.mapping.base() + handle.block_offset;
    const uintptr_t pointer = base + handle.pointer_offset;
    try {
        claim(import, handle);
        import.blocks.open(base, handle.block_size, pointer, handle.block.generation);
    } catch (...) {
        if (import.opens == 0) import.peer->seat.release(import.word);
        throw;
    }
    if (import.opens++ == 0) {
        open_.splice(open_.end(), idle_, import.position);
        idle_bytes_ -= import.share.size;
        idle_pages_ -= import.share.part_count();
    }
    return reinterpret_cast<void *>(pointer);
}

// It joins the idle ones. After a failure it is still the caller's.
Imports::Import &Imports::adopt(ImportList &fresh, const ExporterFiles &files) {
    Import &import = fresh.front();
    const ShareFacts &share = import.share;
    Peer *&peer = link_to(share.endpoint);
    auto met = peer != nullptr ? nullptr : std::make_unique<Peer>(share.endpoint, files.table);
    Seat &seat = peer != nullptr ? peer->seat : met->seat;
    cistern_pool *owner = core::owner_of_guests();
    // The word is taken for good only once nothing can fail.
    seat.remove_word(seat.add_word());
    const auto entry = by_secret_.emplace(share.secret[0], &import).first;
    if (!import.mapping.is_in_place()) {
        const cistern_status status =
            core::range_insert(owner, *pool_.provider, static_cast<cistern_memory_kind>(share.kind),
                               reinterpret_cast<void *>(import.mapping.base()), share.size,
                               static_cast<core::Guest *>(&import), &import.range);
        if (status != CISTERN_OK) by_secret_.erase(entry);
        check(status);
    }
    if (peer == nullptr) peer = met.release();
    import.peer = peer;
    import.word = seat.add_word();
    ++peer->imports;
    has_peers_ = true;
    import.position = fresh.begin();
    idle_.splice(idle_.end(), fresh);
    idle_bytes_ += share.size;
    idle_pages_ += share.part_count();
    return import;
}

void Imports::drop(Import &import, Dropped &dropped) {
    if (import.range != nullptr) core::range_remove(import.range);
    by_secret_.erase(import.share.secret[0]);
    import.peer->seat.remove_word(import.word);
    idle_bytes_ -= import.share.size;
    idle_pages_ -= import.share.part_count();
    dropped.imports.splice(dropped.imports.end(), idle_, import.position);
    if (--import.peer->imports != 0) return;
    Peer *&link = link_to(import.share.endpoint);
    delete std::exchange(link, link->next);
    has_peers_ = peers_ != nullptr;
}

// One that is over a cap by itself goes first, or it would take all the others along.
void Imports::shrink(Dropped &dropped) {
    const core::SharingSettings &caps = pool_.sharing;
    while (idle_bytes_ > caps.cache_bytes || idle_pages_ > caps.cache_pages) {
        const ShareFacts &newest = idle_.back().share;
        const bool can_stay =
            newest.size <= caps.cache_bytes && newest.part_count() <= caps.cache_pages;
        drop(can_stay ? idle_.front() : idle_.back(), dropped);
    }
}

Imports::Peer *&Imports::link_to(const Token &endpoint) {
    Peer **link = &peers_;
    while (*link != nullptr && (*link)->endpoint != endpoint) link = &(*link)->next;
    return *link;
}

}  // namespace cistern::sharing
