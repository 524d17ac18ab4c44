// What one pool has imported: mappings that are open, and a cache of those that are not.
#pragma once

#include <list>
#include <unordered_map>

#include "src/core/alloc/recorded_streams.hpp"
#include "src/core/block/imported.hpp"
#include "src/sharing/extension.hpp"
#include "src/sharing/importing/open_blocks.hpp"
#include "src/sharing/importing/peers.hpp"
#include "src/support/immovable.hpp"
#include "src/transfer/host_registration.hpp"

namespace cistern::sharing {

class Imports final : public core::Extension {
public:
    // These two throw Error. The handle is valid, and the pool usable.
    static void *open(cistern_pool &pool, const Handle &handle);
    static void close(const void *ptr);

    static constexpr core::ExtensionType &type = imports_extension;

    // It needs imports_lock.
    explicit Imports(cistern_pool &pool)
        : pool_{pool}, limits_{pool}, next_{std::exchange(first_, this)} {}
    ~Imports() override;

    bool drop_cached() override;
    cistern_status check_idle() override;
    cistern_status prepare_device_change() override;
    cistern_status record_on_import(const void *block, void *stream) override;
    cistern_status release_stream(void *stream) override;

    static void before_fork();
    static void after_fork_in_parent();
    static void after_fork_in_child();

private:
    struct Import;
    using ImportList = std::list<Import>;
    using Lock = std::unique_lock<kit::Lock>;

    // Keeps the pool from closing while another thread uses its imports with no lock.
    struct Tally : private support::Immovable {
        explicit Tally(std::atomic<size_t> &total) : count{total} { ++count; }
        ~Tally() { --count; }

        std::atomic<size_t> &count;
    };

    struct Import final : core::ImportedRange {
        Import(Imports &holder, const ShareFacts &facts)
            : tally{holder.users_}, owner{holder}, share{facts}, mapping{*holder.pool_.provider} {}

        bool describe(uintptr_t address, cistern_block_info &info) const override;
        [[nodiscard]] bool is_usable() const { return !is_spent && peer->seat.is_taken(); }
        [[nodiscard]] bool may_be_cached() const {
            return is_usable() && Peers::is_watching() && peer->table->shows(share.stamp) &&
                   peer->table->lifeline.is_held();
        }
        [[nodiscard]] bool may_have_uses() const {
            return has_streams || (share.kind == CISTERN_MEMORY_HOST && core::has_registrations());
        }
        void add_up(uintptr_t pointer, OpenBlocks::Opens &sum) const {
            if (pointer - mapping.base() < share.size) blocks.add_up(pointer, sum);
        }
        void mark(bool is_open) const {
            peer->seat.mark(place, Mark::of(share.stamp, is_open),
                            is_open ? std::memory_order_seq_cst : std::memory_order_release);
        }

        const Tally tally;
        Imports &owner;
        const ShareFacts share;
        Mapping mapping;
        ImportList::iterator position;
        Peer *peer = nullptr;
        const cistern_range *range = nullptr;  // null if the mapping is in place, or lost
        uint32_t place = 0;                    // in the peer's seat
        bool is_spent = false;                 // it serves no further open
        bool has_streams = false;              // some were recorded since it was last idle
        bool is_lent = false;                  // during a fork
        size_t opens = 0;
        OpenBlocks blocks;
    };

    // Imports that no list or map leads to any more. Declare it before the lock, which the driver
    // must not be called under.
    struct Dropped {
        ~Dropped() {
            if (!imports.empty()) [[unlikely]]
                unmap();
        }
        [[gnu::noinline]] void unmap();
        ImportList imports;
    };

    // Null while the exporter has claimed the block's pages.
    static void *try_open(cistern_pool &pool, const Handle &handle);
    static void hear_news();

    // The rest need imports_lock.

    static void sweep(Dropped &dropped);
    Import *find(const ShareFacts &share);
    Import &adopt(ImportList &fresh, const ExporterFiles &files);
    void *open_block(Import &import, const Handle &handle, Dropped &dropped);
    void remove_range(Import &import);
    void drop(Import &import, Dropped &dropped);

    // imports_close.cpp
    [[gnu::noinline]] static void close_with_care(const void *ptr, Lock &lock, Dropped &dropped);
    static Import *sole_import_at(const void *ptr);
    void set_idle(Import &import);
    void keep_or_drop(Import &import, Dropped &dropped);
    static OpenBlocks::Opens opens_around(uintptr_t pointer);
    static void end_uses(uintptr_t pointer, const OpenBlocks::Opens &opens, Lock &lock);
    static void match_closes(uintptr_t pointer, size_t count, Dropped *dropped);
    size_t close_own(uintptr_t pointer, size_t most, Dropped *dropped);
    [[nodiscard]] size_t own_opens(uintptr_t pointer) const;
    Import *open_around(uintptr_t address);

    template <typename Visit>
    static void visit_open(Visit visit) {
        for (Imports *self = first_; self != nullptr; self = self->next_) {
            for (Import &import : self->open_) visit(import);
        }
    }

    static inline constinit Imports *first_ = nullptr;
    static inline constinit size_t open_in_place_ = 0;

    cistern_pool &pool_;
    const Limits limits_;
    Imports *next_;
    std::unordered_map<uint64_t, Import *> by_secret_;
    ImportList open_;
    ImportList idle_;  // oldest first
    core::RecordedStreams recorded_{pool_.provider};
    std::atomic<bool> was_recorded_{false};
    std::atomic<size_t> users_{0};
    size_t idle_bytes_ = 0;
    size_t idle_pages_ = 0;
};

}  // namespace cistern::sharing
