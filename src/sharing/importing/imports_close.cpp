// Closing imported blocks, and ending what was attached to them.
//
// Several imports may have given one pointer: a driver maps a plain allocation once for all pools,
// and a block that is used in place has one address. Then a close cannot say whose open it ends. It
// stays unmatched, and all of them stay open, until the last close or a pool's own close tells.
#include "src/core/provider/resets.hpp"
#include "src/sharing/importing/imports.hpp"
#include "src/support/try.hpp"

namespace cistern::sharing {
namespace {

// By pointer. Guarded by imports_lock, and never destroyed.
using Closes = std::map<uintptr_t, size_t>;
constinit Closes *unmatched = nullptr;

size_t unmatched_between(uintptr_t first, uintptr_t end) {
    if (unmatched == nullptr) return 0;
    size_t count = 0;
    for (auto next = unmatched->lower_bound(first); next != unmatched->end() && next->first < end;
         ++next)
        count += next->second;
    return count;
}

}  // namespace

[[gnu::flatten]] void Imports::close(const void *ptr) {
    const auto pointer = reinterpret_cast<uintptr_t>(ptr);
    Dropped dropped;
    Lock lock{imports_lock};
    if (Import *import = sole_import_at(ptr);
        import != nullptr && !import->may_have_uses() && import->blocks.close(pointer)) [[likely]] {
        if (--import->opens != 0) return;
        import->owner.set_idle(*import);
        return import->owner.keep_or_drop(*import, dropped);
    }
    close_with_care(ptr, lock, dropped);
}

void Imports::close_with_care(const void *ptr, Lock &lock, Dropped &dropped) {
    const auto pointer = reinterpret_cast<uintptr_t>(ptr);
    const auto checked_opens = [&] {
        const OpenBlocks::Opens opens = opens_around(pointer);
        if (opens.of_pointer == 0) {
            core::raise(core::fail(
                CISTERN_UNKNOWN_POINTER,
                "%p is not open: it was closed already, or is not what cistern_ipc_open gave",
                ptr));
        }
        return opens;
    };
    if (const OpenBlocks::Opens opens = checked_opens();
        opens.of_blocks == unmatched_between(opens.base, opens.end) + 1) {
        end_uses(pointer, opens, lock);
        checked_opens();
    }
    match_closes(pointer, unmatched_between(pointer, pointer + 1) + 1, &dropped);
}

// Null if there is none, or there may be several.
inline Imports::Import *Imports::sole_import_at(const void *ptr) {
    if (open_in_place_ != 0) return nullptr;
    const core::QueryScope scope;
    Import *import = nullptr;
    const auto is_second = [&](core::ImportedRange &range) {
        return std::exchange(import, static_cast<Import *>(&range)) != nullptr;
    };
    return core::find_import(core::find_range(ptr), ptr, is_second) == nullptr ? import : nullptr;
}

// After its last close.
void Imports::set_idle(Import &import) {
    if (!import.is_spent) import.mark(false);
    import.has_streams = false;
    idle_.splice(idle_.end(), open_, import.position);
    idle_bytes_ += import.share.size;
    idle_pages_ += import.share.part_count();
    if (import.mapping.is_in_place()) --open_in_place_;
}

// One that is over a cap by itself goes first, or it would take all the others along.
void Imports::keep_or_drop(Import &import, Dropped &dropped) {
    if (!import.may_be_cached() || import.share.size > limits_.cache_bytes ||
        import.share.part_count() > limits_.cache_pages)
        drop(import, dropped);
    while (idle_bytes_ > limits_.cache_bytes || idle_pages_ > limits_.cache_pages)
        drop(idle_.front(), dropped);
}

OpenBlocks::Opens Imports::opens_around(uintptr_t pointer) {
    OpenBlocks::Opens opens;
    visit_open([&](const Import &import) { import.add_up(pointer, opens); });
    return opens;
}

size_t Imports::own_opens(uintptr_t pointer) const {
    OpenBlocks::Opens opens;
    for (const Import &import : open_) import.add_up(pointer, opens);
    return opens.of_pointer;
}

// One with a mapping of its own: what is attached to a block in place is its exporter's.
Imports::Import *Imports::open_around(uintptr_t address) {
    for (Import &import : open_) {
        OpenBlocks::Opens opens;
        import.add_up(address, opens);
        if (opens.of_blocks != 0 && !import.mapping.is_in_place()) return &import;
    }
    return nullptr;
}

// Before a block's last close. A failure leaves it open.
void Imports::end_uses(uintptr_t pointer, const OpenBlocks::Opens &opens, Lock &lock) {
    bool is_mapped = false;
    for (Imports *self = first_; self != nullptr; self = self->next_) {
        const Import *import = self->open_around(pointer);
        if (import == nullptr) continue;
        is_mapped = true;
        if (!import->has_streams || self->pool_.provider->inherited) continue;
        // A freed block that lay under another may have left its streams behind.
        const bool is_last = import->opens == 1;
        const uintptr_t first = is_last ? import->mapping.base() : opens.base;
        const uintptr_t end = is_last ? first + import->share.size : opens.end;
        const Tally tally{self->users_};
        lock.unlock();
        const cistern_status status = self->recorded_.wait_between(first, end - 1);
        // A reset has ended the work.
        if (status != CISTERN_OK && !core::was_reset(*self->pool_.provider)) core::raise(status);
        lock.lock();
    }
    if (!is_mapped || !core::has_registrations()) return;
    lock.unlock();
    core::end_registrations(reinterpret_cast<const void *>(opens.base), opens.end - opens.base);
    lock.lock();
}

// count is all of the pointer's closes that are not matched yet.
void Imports::match_closes(uintptr_t pointer, size_t count, Dropped *dropped) {
    size_t opens = 0;
    size_t holders = 0;
    visit_open([&](const Import &import) {
        OpenBlocks::Opens its;
        import.add_up(pointer, its);
        opens += its.of_pointer;
        holders += its.of_pointer != 0 ? 1 : 0;
    });
    if (holders > 1 && count != 0 && count < opens) {
        if (unmatched == nullptr) unmatched = new Closes;
        (*unmatched)[pointer] = count;
        return;
    }
    if (unmatched != nullptr) unmatched->erase(pointer);
    for (Imports *self = first_; self != nullptr && count != 0; self = self->next_)
        count -= self->close_own(pointer, count, dropped);
}

// How many it closed. With nowhere to drop imports, it leaves that to the thread.
size_t Imports::close_own(uintptr_t pointer, size_t most, Dropped *dropped) {
    size_t count = 0;
    for (auto next = open_.begin(); next != open_.end() && count != most;) {
        Import &import = *next++;
        for (; count != most && import.blocks.close(pointer); ++count) --import.opens;
        if (import.opens != 0) continue;
        set_idle(import);
        if (dropped != nullptr) {
            keep_or_drop(import, *dropped);
        } else {
            import.is_spent = true;
            Peers::wake();
        }
    }
    return count;
}

// Unmatched closes are taken to be this pool's, if they are enough.
cistern_status Imports::check_idle() {
    const std::lock_guard lock{imports_lock};
    size_t opens = 0;
    for (const Import &import : open_) opens += import.opens;
    if (unmatched != nullptr) {
        for (const auto &[pointer, count] : *unmatched)
            opens -= std::min(count, own_opens(pointer));
    }
    if (opens != 0) {
        return core::fail(
            CISTERN_BUSY,
            "%s: cannot close the pool: it has %zu open import%s; call cistern_ipc_close first",
            pool_.provider->name.c_str(), opens, opens == 1 ? "" : "s");
    }
    if (open_.empty() || unmatched == nullptr) return CISTERN_OK;
    for (auto next = unmatched->begin(); next != unmatched->end();) {
        const auto [pointer, count] = *next++;
        match_closes(pointer, count - close_own(pointer, count, nullptr), nullptr);
    }
    return CISTERN_OK;
}

// Any of the pools that have the block may be the last to keep it mapped.
cistern_status Imports::record_on_import(const void *block, void *stream) {
    Lock lock{imports_lock};
    for (Imports *self = first_; self != nullptr; self = self->next_) {
        Import *import = self->open_around(reinterpret_cast<uintptr_t>(block));
        if (import == nullptr || !core::is_present(self->pool_.provider->streams)) continue;
        self->was_recorded_ = import->has_streams = true;
        const Tally tally{self->users_};
        lock.unlock();
        CISTERN_TRY(self->recorded_.add(block, stream));
        lock.lock();
    }
    return CISTERN_OK;
}

cistern_status Imports::release_stream(void *stream) {
    return was_recorded_ ? recorded_.release(stream) : CISTERN_OK;
}

}  // namespace cistern::sharing
