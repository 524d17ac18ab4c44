// Blocks that more than one stream has used. Once freed, such a block belongs in no one lane, so it
// is pending here until all its streams have passed, or until a stream takes it behind them all.
#pragma once

#include "pools/heap/blocks/slabs.hpp"
#include "pools/heap/pages/aliases.hpp"
#include "src/support/hash_map.hpp"

namespace cistern::heap {

class PendingBlocks : support::Immovable {
public:
    PendingBlocks(const Config &config, Spans &spans, Slabs &slabs, Aliases &aliases,
                  Lane &host_lane, FreeBins &spilled)
        : config_{config},
          spans_{spans},
          slabs_{slabs},
          aliases_{aliases},
          host_lane_{host_lane},
          spilled_{spilled},
          recorded_{config.services} {}

    // Notes that the live block is also used on the lane's stream.
    cistern_status record(const Block &block, Lane &lane);

    void forget_recorded(const Block &block);
    [[nodiscard]] bool is_recorded_in_graph(const Span &block) const;

    // Frees a live block on the requester's lane. After a failure it is still live.
    cistern_status free(const Block &block, const Requester &freer);

    // Frees the pending blocks whose streams have passed.
    void collect();

    // Whether the pending blocks have doubled since the last collect.
    [[nodiscard]] bool is_collect_due() const { return blocks_ >= next_collect_count_; }

    // Moves the smallest pending large block of at least least_bytes to the requester's lane, if it
    // can follow one.
    cistern_status adopt(const Requester &requester, size_t least_bytes, bool &adopted);

    // No two graphs of a capture run at once. So the large blocks that one took, and that wait for
    // nothing else, go back to their lanes for the next.
    void return_to_graph(const Capture &capture);

    // Frees every pending block whatever it waits for, as the heap closes.
    void abandon();

    // Calls visit on each block that waits for a graph's release.
    template <typename Visit>
    void visit_kept_for_graphs(Visit visit) const {
        for (const Entry *entry : entries_) {
            if (waits_for_graph(*entry)) visit(entry->block);
        }
    }

    // Of the blocks that wait for the lane, among others.
    [[nodiscard]] size_t bytes_behind(const Lane &lane) const;

    // Of the large blocks that wait for a graph's release.
    [[nodiscard]] size_t large_graph_bytes() const;

    [[nodiscard]] size_t bytes() const { return bytes_; }
    [[nodiscard]] size_t small_blocks() const { return small_blocks_; }
    [[nodiscard]] size_t small_bytes() const { return slabs_.pending_bytes; }

private:
    static constexpr size_t least_collect_count = 64;

    struct Dependency {
        Lane *lane;
        Tag tag;
        Dependency *next;
    };

    struct Entry {
        Block block;
        Dependency *dependencies = nullptr;
        Entry *previous = nullptr;
        Entry *next = nullptr;
    };

    static bool waits_for_graph(const Entry &entry);
    cistern_status depend(Dependency *&list, Lane &lane, Tag tag);
    cistern_status gather(const Block &block, const Requester &freer, Dependency *&list);

    void drop_passed(Dependency *&list);
    void drop_all(Dependency *list);
    void finish(Entry *entry, Lane &lane, Tag tag);

    const Config &config_;
    Spans &spans_;
    Slabs &slabs_;
    Aliases &aliases_;
    Lane &host_lane_;
    FreeBins &spilled_;
    support::HashMap<Dependency>
        recorded_;  // by the address of a live block; the tags are not used
    support::List<Entry> entries_;
    size_t blocks_ = 0;
    size_t bytes_ = 0;
    size_t small_blocks_ = 0;

    size_t next_collect_count_ = least_collect_count;
};

}  // namespace cistern::heap
