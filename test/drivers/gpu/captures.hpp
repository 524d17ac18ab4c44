// Stream capture: which streams are in which capture, what they queue, and which calls spoil it.
#pragma once

#include <map>
#include <set>

#include "test/drivers/gpu/graphs.hpp"

namespace cistern::simulated {

enum class CaptureMode { global, thread_local_only, relaxed };
enum class CaptureState { none, active, spoiled };

// A place in a capture.
struct CapturePoint {
    uint64_t id = 0;           // 0 for none
    std::set<size_t> after{};  // the graph's nodes that come before it
};

class Captures {
public:
    Captures(Violations &violations, Graphs &graphs) : violations_(violations), graphs_(graphs) {}

    CaptureMode exchange_mode(CaptureMode mode);
    // From now on, work on the legacy stream spoils no capture.
    void tolerate_legacy_use() { tolerates_legacy_use_ = true; }

    void begin(const Queue &queue, CaptureMode mode);
    // Returns the graph. It refuses a spoiled capture, and ends it all the same.
    Handle end(const Queue &queue);
    void forget(const Queue &queue);
    [[nodiscard]] CaptureState state(const Queue &queue) const;
    [[nodiscard]] CapturePoint point(const Queue &queue) const;
    [[nodiscard]] Handle graph(const Queue &queue) const;
    [[nodiscard]] bool any_blocking(Handle context) const;

    // The queue is in a capture.
    void add(const Queue &queue, Work work);
    // Puts the queue behind the point, and so in its capture.
    void join(const Queue &queue, const CapturePoint &point);

    // Each spoils the captures that forbid such a call, and then refuses it.
    void check_unsafe_call();
    void check_not_captured(const Queue &queue, Error error = Error::capture_forbids);
    void check_outside_captures(const CapturePoint &point);
    void check_legacy_use(Handle context);
    void check_whole_context(Handle context);

private:
    struct Capture {
        const Queue *origin;
        Handle graph;
        CaptureMode mode;
        uint64_t thread;
        bool spoiled = false;
    };

    template <typename Forbids>
    void spoil(Error error, Forbids forbids);
    void remove(uint64_t id);

    Violations &violations_;
    Graphs &graphs_;
    std::map<uint64_t, Capture> captures_;  // by id
    std::map<const Queue *, CapturePoint> members_;
    std::map<uint64_t, CaptureMode> modes_;  // by thread
    uint64_t last_id_ = 0;
    bool tolerates_legacy_use_ = false;
};

}  // namespace cistern::simulated
