// The lanes of one heap, by their streams' ids.
#pragma once

#include "pools/heap/space/spans.hpp"
#include "src/support/hash_map.hpp"

namespace cistern::heap {

class Lanes : support::Immovable {
public:
    explicit Lanes(const Config &config);
    ~Lanes();

    Lane &host() { return host_; }

    // The host lane too. Lanes are only added, and at the front, so a loop may release the lock.
    [[nodiscard]] const support::List<Lane> &all() const { return all_; }

    [[nodiscard]] Lane *find(uint64_t stream_id) const { return by_id_.find(stream_id); }

    [[nodiscard]] size_t stream_count() const { return by_id_.size(); }

    // One with no stream and nothing pending.
    cistern_status find_spare(bool without_slabs, Lane *&spare);

    // A lane for a stream that has none.
    cistern_status open(const cistern_stream_info &info, void *stream, Lane *&lane);

    // A lane that stands for what a stream has queued outside captures. If the stream's own is not
    // known for sure, it is an unowned one, which only a fence over the context can pay.
    cistern_status find_for_queued_work(const StreamName &name, Lane *&lane);

    // See Timeline::hold_off. It also holds for lanes that are opened later.
    void hold_off(bool is_held);

    // For one request: see Timeline::hold_off_if_refused.
    bool hold_off_refused();
    void forget_refusals() { hold_off(is_holding_off_); }

    // Parts a lane from its stream. No cache may be left on it, and it may owe no record.
    void close(Lane &lane);

    // A stream that is destroyed sends no word, so each time the lanes have grown by half, those
    // that went unused since the time before are closed. If one was alive, it just gets a new lane,
    // and puts the next sweep off: or many streams that take turns would never all have one.
    [[nodiscard]] bool is_sweep_due() const { return by_id_.size() >= next_sweep_count_; }
    // Other threads' new streams then start none of their own while this one waits.
    void begin_sweep() { next_sweep_count_ = SIZE_MAX / 2; }
    static bool is_unused(const Lane &lane);
    void close_unused(Lane &lane);
    void finish_sweep();

    // Whether it owes a record that no call is likely to pay.
    [[nodiscard]] bool is_stranded(const Lane &lane) const;
    // Pays for all those by a fence over the context. After a failure their memory just stays
    // pending.
    void fence_stranded(Locked &locked);

    // Waits for the closed lanes and destroys their events, which may be of a context that is about
    // to go.
    cistern_status forget_released(Locked &locked);

    cistern_status poll(Timeline::Wanted wanted = Timeline::Wanted::free_spans);
    // But for graphs, which no poll can help.
    [[nodiscard]] bool has_all_passed() const;

    // Cuts the holes that owe a record down to their skipped frees, which puts the rest in reach of
    // other lanes. False if there were none.
    bool expose_recorded(Spans &spans);

    // Moves the spans whose tags have passed to the host lane, where they merge.
    void settle(Spans &spans);

private:
    static constexpr size_t least_sweep_step = 16;

    const Config &config_;
    Lane host_;
    support::List<Lane> all_;
    support::HashMap<Lane> by_id_;
    uint64_t unowned_id_ = UINT64_MAX;  // counts down, far from any stream's
    bool is_holding_off_ = false;
    bool lets_lanes_skip_ = true;
    size_t next_sweep_count_ = least_sweep_step;
    std::array<uint32_t, 1024> closed_ids_{};  // the low bits of the latest that a sweep closed
    size_t closed_count_ = 0;
};

}  // namespace cistern::heap
