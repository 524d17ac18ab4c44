// How far one stream has got, as far as freed memory is concerned.
//
// Memory that is freed on the stream gets a tag, and is idle once that tag has passed. Tag N stands
// for the Nth event recorded on the stream, so a tag can be given out before its event exists.
// Where the stream's handle is known to stay valid, the event is recorded only if someone else
// wants the memory, and one then serves every free so far. Any other stream may be destroyed at any
// moment, so its frees record at once. Threads contend for that in the driver, so a stream that
// keeps freeing may skip it, and then owes a record too.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <span>
#include <utility>

#include "pools/heap/base/config.hpp"
#include "pools/heap/base/locked.hpp"

namespace cistern::heap {

// record and skip_record may be called from any thread at any time. All else needs the heap's lock,
// or its lane's booth.
class Timeline {
public:
    // A timeline goes from closed to any other state, and from there only back to closed.
    //
    //   State           Its stream                          A free            Closed by
    //   lazy            stays valid until it is released    takes a tag       a release
    //   lazy_default    is the default one, and so lasts    takes a tag       a change of device
    //   eager           may be destroyed at any moment      records           a release or a sweep
    //   eager_skipping  the same, under a gentle fence      may owe a record  the same
    //   captured        is being captured into a graph      takes its one tag the graph's release
    enum class State : uint8_t { closed, lazy, lazy_default, eager, eager_skipping, captured };

    explicit Timeline(const Config &config) : config_{config} {}

    // Tags go on from where they were, so those of the stream before stay passed.
    cistern_status open(State state, void *stream);

    // No further work on the stream will matter. Nothing may be owed, but a graph's tag passes.
    void close();

    // While a capture is open, any stream may join it at any moment, and asking first would be a
    // race. So a lazy one is then touched only by the calls that are made on it.
    void hold_off(bool is_held) { hold_ = is_held ? Hold::held : Hold::none; }
    // The default stream is not touched even by those: that spoils any blocking stream's capture.
    [[nodiscard]] bool is_held_off() const { return state_ == State::lazy && hold_ == Hold::held; }

    // Every tag must have passed, and no thread may be waiting.
    void destroy_events();

    [[nodiscard]] State state() const { return state_; }
    [[nodiscard]] bool is_lazy() const {
        return state_ == State::lazy || state_ == State::lazy_default;
    }
    [[nodiscard]] bool is_eager() const { return state_ == State::eager || may_skip(); }
    [[nodiscard]] bool may_skip() const { return state_ == State::eager_skipping; }
    [[nodiscard]] Tag recorded() const { return recorded_.load(std::memory_order_relaxed); }
    [[nodiscard]] bool has_passed(Tag tag) const { return tag <= passed_; }
    [[nodiscard]] bool has_all_passed() const { return has_passed(latest_); }
    [[nodiscard]] bool has_waiters() const { return waiters_ != 0; }
    [[nodiscard]] bool has_fencers() const { return fencers_ != 0; }

    // Whether another stream can be made to wait for the tag.
    [[nodiscard]] bool can_fence(Tag tag) const { return can_record() || tag <= recorded(); }

    // Memory that a poll has asked after must not be merged with what is freed later, or on a busy
    // stream it would never be seen to pass. Nor must a skipped record hold up what has its own.
    [[nodiscard]] bool can_merge(Tag one, Tag other) const {
        if (may_skip() && can_fence(one) != can_fence(other)) [[unlikely]]
            return false;
        return are_alike_to_polls(one, other);
    }
    [[nodiscard]] bool are_alike_to_polls(Tag one, Tag other) const {
        return one == other || std::min(one, other) >= first_unpolled_ ||
               has_passed(std::max(one, other));
    }

    // Whether a tag was given out whose event is not yet recorded.
    [[nodiscard]] bool owes_record() const { return latest_ > recorded(); }

    // The tag for what was freed on the stream so far.
    Tag tag_of_frees() {
        if (may_skip()) return tag_of_skipping_frees();
        const Tag tag = is_lazy() || state_ == State::captured ? next_tag() : recorded();
        if (tag > latest_) latest_ = tag;
        return tag;
    }

    // The tag for all that is queued on the stream, when its handle is not at hand.
    Tag tag_of_queued_work();

    // stream is the caller's handle for this stream.
    cistern_status record(void *stream);

    // In place of record, for a free that goes no further than a thread's cache.
    void skip_record() {
        if (!has_skipped_) has_skipped_ = true;
        note_use();
    }
    // The same for one that goes further, and so needs its tag now.
    Tag tag_of_skipped_free() {
        note_use();
        if (is_recording_.load(std::memory_order_acquire)) [[unlikely]]
            return tag_of_queued_work();
        return latest_ = next_tag();
    }
    std::atomic<bool> is_in_use{false};  // it has skipped since the last sweep

    // Makes another stream wait for the tag, which can be fenced.
    cistern_status order_before(Tag tag, void *stream);

    // Makes its own stream, of which the caller has the handle, wait for another timeline's tag.
    cistern_status order_after(Timeline &other, Tag tag, void *stream);

    // Holds it off if a capture has just kept order_before from its stream. False if that is no
    // news.
    bool hold_off_if_refused() {
        if (hold_ != Hold::refused) return false;
        hold_ = Hold::held;
        return true;
    }

    // Whether the free spans are wanted once they have passed. If so, they stop merging with later
    // frees, which fragments the lane.
    enum class Wanted : uint8_t { free_spans, tags_only };

    // Learns what has passed. It never waits.
    cistern_status poll(Wanted wanted = Wanted::free_spans);

    // Waits on the host for every tag given out so far. It is
    // CISTERN_UNSUPPORTED if a capture keeps it from some: then it has waited for the others. A
    // gentle fence needs no permission.
    cistern_status wait(Locked &locked, bool may_fence_context);

    // The same, but what a capture keeps it from just stays pending.
    cistern_status wait_if_possible(Locked &locked, bool may_fence_context) {
        const cistern_status status = wait(locked, may_fence_context);
        return status == CISTERN_UNSUPPORTED ? CISTERN_OK : status;
    }

    using Deadline = std::chrono::steady_clock::time_point;

    // Polls until the tag has passed. If it has not by the deadline, the timeline is overdue until
    // it does, and meanwhile this does not wait.
    bool passes_by(Locked &locked, Tag tag, Deadline deadline);
    [[nodiscard]] bool is_overdue() const { return !has_passed(overdue_); }

    // As wait, for a pool that is closing, and would have to leave what is pending mapped for good.
    cistern_status finish(Locked &locked);

    // The parts of wait, so that many timelines can share one fence over the context. The lock must
    // be held from plan_fence until carry_out.
    struct Wait {
        Timeline *timeline = nullptr;
        Tag tag = 0;
        void *event = nullptr;
        bool needs_fence = false;
    };
    cistern_status plan_fence(const Locked &locked, Wait &wait);
    static cistern_status carry_out(std::span<const Wait> waits, Locked &locked);

private:
    // hold_off goes to either end. order_before goes between the first two, and hold_off_if_refused
    // on.
    enum class Hold : uint8_t { none, refused, held };

    struct Fence {
        void *event = nullptr;
        Tag tag = 0;
    };

    [[nodiscard]] bool can_record() const { return is_lazy() && hold_ != Hold::held; }

    void note_use() {
        if (!is_in_use.load(std::memory_order_relaxed))
            is_in_use.store(true, std::memory_order_relaxed);
    }

    [[nodiscard]] Tag next_tag() const { return std::max(recorded(), fenced_) + 1; }
    Tag tag_of_skipping_frees();

    template <typename Record>
    cistern_status add_fence(Record record);
    template <typename Use>
    cistern_status borrow(Use use) const;
    cistern_status pass_or_record();
    cistern_status wait_for_latest(Locked &locked, bool may_fence_context);
    cistern_status event_for(Tag tag, void *&event);
    Fence &fence(size_t position) { return fences_[(first_ + position) % fences_.size()]; }
    Fence &existing_fence();
    void mark_passed(Tag tag);

    const Config &config_;
    State state_ = State::closed;
    Hold hold_ = Hold::none;
    void *stream_ = nullptr;  // only a lazy timeline keeps it
    Tag passed_ = 0;
    Tag latest_ = 0;  // the highest tag given out
    Tag first_unpolled_ = 0;
    Tag overdue_ = 0;
    size_t waiters_ = 0;
    size_t fencers_ = 0;  // the waiters that fence the whole context first

    // The fences that have not been seen to pass, oldest first. The newest is recorded again and
    // again, until a poll finds it pending: from then on it must be left to pass.
    kit::Lock lock_;
    std::atomic<Tag> recorded_{0};
    std::atomic<bool> is_recording_{false};
    std::atomic<bool> has_skipped_{false};  // since the last record or tag
    Tag skipped_ = 0;                       // the tag that was last given out for that
    Tag fenced_ = 0;  // a fence over the context has begun for it, so later work needs a later one
    std::array<Fence, 4> fences_{};
    size_t first_ = 0;
    size_t count_ = 0;
    bool newest_is_awaited_ = false;
};

}  // namespace cistern::heap
