// Blocks that more than one stream has used. Once freed, such a block belongs in no one lane, so it
// is parked until all its streams have passed, or until a stream takes it behind them all.
#pragma once

#include "pools/heap/hash_map.hpp"
#include "pools/heap/slabs.hpp"
#include "pools/heap/windows.hpp"

namespace cistern::heap {

class Parking {
public:
    Parking(const Environment &environment, Spans &spans, Slabs &slabs, Windows &windows,
            Lane &host_lane, Lane &spill_lane)
        : environment_{environment},
          spans_{spans},
          slabs_{slabs},
          windows_{windows},
          host_lane_{host_lane},
          spill_lane_{spill_lane},
          recorded_{environment.services} {}
    Parking(const Parking &) = delete;
    Parking &operator=(const Parking &) = delete;

    // Notes that the live block is also used on the lane's stream.
    cistern_status record(const Block &block, Lane &lane);

    // Frees a live block on the taker's lane. After a failure it is still live.
    cistern_status free(const Block &block, const Taker &freer);

    // Frees the parked blocks whose streams have passed.
    void collect();

    // Whether the parked blocks have doubled since the last collect.
    [[nodiscard]] bool is_collect_due() const { return blocks_ >= next_collect_count_; }

    // Moves the smallest parked large block of at least least_bytes to the taker's lane, if it can
    // follow one.
    cistern_status adopt(const Taker &taker, size_t least_bytes, bool &adopted);

    // Frees every parked block whatever it waits for, as the heap closes.
    void abandon();

    // Calls visit on each block that waits for a graph's release.
    template <typename Visit>
    void visit_kept_for_graphs(Visit visit) const {
        for (const Parked *parked : parked_) {
            if (waits_for_graph(*parked)) visit(parked->block);
        }
    }

    // Of the blocks that wait for the lane, among others.
    [[nodiscard]] size_t bytes_behind(const Lane &lane) const;

    // Of the large blocks that wait for a graph's release.
    [[nodiscard]] size_t large_graph_bytes() const;

    [[nodiscard]] size_t bytes() const { return bytes_; }
    [[nodiscard]] size_t small_blocks() const { return small_blocks_; }
    [[nodiscard]] size_t small_bytes() const { return small_bytes_; }

private:
    static constexpr size_t least_collect_count = 64;

    struct Dependency {
        Lane *lane;
        Tag tag;
        Dependency *next;
    };

    struct Parked {
        Block block;
        Dependency *dependencies = nullptr;
        Parked *previous = nullptr;
        Parked *next = nullptr;
    };

    static bool waits_for_graph(const Parked &parked);
    cistern_status depend(Dependency *&list, Lane &lane, Tag tag);
    cistern_status gather(const Block &block, const Taker &freer, Dependency *&list);
    void forget_recorded(const Block &block);
    void drop_passed(Dependency *&list);
    void drop_all(Dependency *list);
    void unpark(Parked *parked, Lane &lane, Tag tag);

    const Environment &environment_;
    Spans &spans_;
    Slabs &slabs_;
    Windows &windows_;
    Lane &host_lane_;
    Lane &spill_lane_;
    HashMap<Dependency> recorded_;  // by the address of a live block; the tags are not used
    pools::List<Parked> parked_;
    size_t blocks_ = 0;
    size_t bytes_ = 0;
    size_t small_blocks_ = 0;
    size_t small_bytes_ = 0;
    size_t next_collect_count_ = least_collect_count;
};

}  // namespace cistern::heap
