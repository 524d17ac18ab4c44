// What one pool has imported: mappings that are open, and a cache of those that are not.
#pragma once

#include <list>
#include <unordered_map>

#include "src/core/guest.hpp"
#include "src/sharing/claims.hpp"
#include "src/sharing/generations.hpp"
#include "src/sharing/mapping.hpp"
#include "src/sharing/open_blocks.hpp"

namespace cistern::sharing {

class Imports final : public core::Companion {
public:
    // These two throw Error. The handle is valid, and the pool usable.
    static void *open(cistern_pool &pool, const Handle &handle);
    static void close(const void *ptr);

    // Drops what any pool has cached and its exporter has withdrawn.
    static void sweep();

    ~Imports() override;
    Imports(const Imports &) = delete;
    Imports &operator=(const Imports &) = delete;

    bool trim() override;
    cistern_status check_idle() override;
    void forked() override;

private:
    struct Import;
    using ImportList = std::list<Import>;

    // An exporting process, for as long as a pool has one of its shares.
    struct Peer {
        Peer(const Token &name, const platform::Descriptor &file) : endpoint{name}, table{file} {}

        const Token endpoint;
        const TableView table;
        Seat seat;
        size_t imports = 0;
        // As at the last sweep.
        uint64_t withdrawals = 0;
        bool is_gone = false;
        Peer *next = nullptr;
    };

    // Counts an import until its mapping has gone, which may be on a thread that another pool's
    // call has set sweeping.
    struct Tally {
        explicit Tally(std::atomic<size_t> &total) : count{total} { ++count; }
        ~Tally() { --count; }
        Tally(const Tally &) = delete;
        Tally &operator=(const Tally &) = delete;

        std::atomic<size_t> &count;
    };

    struct Import final : core::Guest {
        Import(Imports &holder, const ShareFacts &facts)
            : tally{holder.import_count_},
              owner{holder},
              share{facts},
              mapping{*holder.pool_.provider} {}

        bool describe(uintptr_t address, cistern_block_info &info) const override;
        [[nodiscard]] bool is_wanted() const {
            return peer->table->shows(share.stamp) && peer->table->lifeline.is_held();
        }

        const Tally tally;
        Imports &owner;
        const ShareFacts share;
        Mapping mapping;
        ImportList::iterator position;
        Peer *peer = nullptr;
        const cistern_range *range = nullptr;  // null if the mapping is in place
        uint32_t word = 0;                     // in the peer's seat
        size_t opens = 0;
        OpenBlocks blocks;
    };

    // Imports that no list or map leads to any more. Declare it before the lock, which the driver
    // must not be called under.
    struct Dropped {
        ~Dropped() {
            if (!imports.empty()) core::wait_for_queries();
        }
        ImportList imports;
    };

    explicit Imports(cistern_pool &pool);

    // These need locks::imports.
    static Imports &of(cistern_pool &pool);
    static void sweep(Dropped &dropped);
    static Peer *&link_to(const Token &endpoint);
    static Import *close_block(const void *ptr);
    Import *find(const ShareFacts &share);
    Import &adopt(ImportList &fresh, const ExporterFiles &files);
    void claim(const Import &import, const Handle &handle) const;
    void *open_block(Import &import, const Handle &handle);
    void drop(Import &import, Dropped &dropped);
    void shrink(Dropped &dropped);

    static inline constinit Peer *peers_ = nullptr;
    static inline constinit std::atomic<bool> has_peers_{false};  // needs no lock
    static inline constinit Imports *first_ = nullptr;

    cistern_pool &pool_;
    Imports *next_;
    std::unordered_map<uint64_t, Import *> by_secret_;
    ImportList open_;
    ImportList idle_;  // oldest first
    std::atomic<size_t> import_count_{0};
    size_t idle_bytes_ = 0;
    size_t idle_pages_ = 0;
};

}  // namespace cistern::sharing
