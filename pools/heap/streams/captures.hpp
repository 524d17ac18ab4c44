// Graph captures. Each captured stream gets a lane of its own, whose one tag passes only when the
// graph's memory is released. So all that keeps a stream's memory from others keeps a graph's too.
#pragma once

#include "pools/heap/streams/lanes.hpp"

namespace cistern::heap {

struct Capture {
    // Set by the driver, on any thread and perhaps after the pool has closed.
    struct Watch {
        const cistern_services &services;
        std::atomic<int> holders{2};

        static void let_go(void *watch);
    };

    uint64_t id = 0;  // the driver's; 0 while that of a bracket is not known
    bool is_bracketed = false;
    bool is_open = false;
    Lane *origin = nullptr;  // of the stream that it was first seen on
    // A partition's slabs stay, and so must not be cut from what its other blocks have had.
    Lane *slab_lane = nullptr;
    Watch *watch = nullptr;
    Capture *previous = nullptr;
    Capture *next = nullptr;
};

// All but has_brackets and looks_out_for needs the heap's lock.
class Captures : support::Immovable {
public:
    Captures(const Config &config, Lanes &lanes) : config_{config}, lanes_{lanes} {}

    // capture is null for a new one, or else one that has ended.
    cistern_status begin(void *stream, const cistern_stream_info &info, Capture *&capture);
    void end(Capture &capture);
    void release(Capture *capture);

    // A capture that no stream is ever in.
    cistern_status create_partition(Capture *&capture);

    // The lane for a call on the stream; null if it is in no capture. For a spoiled one, whose work
    // will never run, it is the host lane. It refuses one whose memory nothing would release.
    cistern_status find_lane(void *stream, const cistern_stream_info &info, Lane *&lane);

    // Releases those whose graphs the driver has reported gone.
    void release_finished();
    void release_all();

    [[nodiscard]] bool empty() const { return captures_.empty(); }
    [[nodiscard]] bool has_brackets() const {
        return open_brackets_.load(std::memory_order_relaxed) != 0;
    }

    [[nodiscard]] const std::atomic<size_t> &open_brackets() const { return open_brackets_; }

    // A capture with no bracket counts as running until its stream is seen outside it.
    [[nodiscard]] bool may_be_running() const {
        return has_brackets() || running_stream_ != nullptr;
    }
    [[nodiscard]] bool allows_fence() const {
        return config_.has_gentle_fence() || !may_be_running();
    }
    [[nodiscard]] bool may_be_running_on(const StreamName &name) const;

    // Whether find_lane must hear of a call on the stream that is outside any capture.
    [[nodiscard]] bool looks_out_for(void *stream) const {
        return running_stream_.load(std::memory_order_relaxed) == stream && stream != nullptr;
    }

private:
    [[nodiscard]] Capture *find_open(const StreamName &name) const;
    [[nodiscard]] Lane *lane_in(const Capture &capture, const StreamName &name) const;
    void note_outside(const StreamName &name);
    void choose_running_stream();
    cistern_status ask_id(void *stream, uint64_t &id) const;
    Capture *find_by_id(uint64_t id);
    cistern_status create(const StreamName &name, uint64_t id, Capture *&capture);
    cistern_status add_lane(Capture &capture, const StreamName &name, Lane *&lane);
    cistern_status watch(Capture &capture, void *stream);
    [[nodiscard]] cistern_status ask_for_bracket(cistern_status status) const;

    const Config &config_;
    Lanes &lanes_;
    support::List<Capture> captures_;
    std::atomic<size_t> open_brackets_{0};
    std::atomic<void *> running_stream_{nullptr};  // of any one lane that may be capturing
};

}  // namespace cistern::heap
