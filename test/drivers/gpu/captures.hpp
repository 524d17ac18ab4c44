// Stream capture: which calls spoil which captures. Captured work is dropped, not kept for replay.
#pragma once

#include <map>

#include "test/drivers/gpu/scheduler.hpp"

namespace cistern::simulated {

enum class CaptureMode { global, thread_local_only, relaxed };
enum class CaptureState { none, active, spoiled };

class Captures {
public:
    explicit Captures(Violations &violations) : violations_(violations) {}

    CaptureMode exchange_mode(CaptureMode mode);

    void begin(const Queue &queue, CaptureMode mode);
    // Refuses a spoiled capture, and ends it all the same.
    void end(const Queue &queue);
    void forget(const Queue &queue) { captures_.erase(&queue); }
    [[nodiscard]] CaptureState state(const Queue &queue) const;
    [[nodiscard]] bool any_blocking(Handle context) const;

    // Each spoils the captures that forbid such a call, and then refuses it.
    void check_unsafe_call();
    void check_not_captured(const Queue &queue, Error error = Error::capture_forbids);
    void check_legacy_use(Handle context);
    void check_whole_context(Handle context);

private:
    struct Capture {
        CaptureMode mode;
        uint64_t thread;
        bool spoiled = false;
    };

    template <typename Forbids>
    void spoil(Error error, Forbids forbids);

    Violations &violations_;
    std::map<const Queue *, Capture> captures_;
    std::map<uint64_t, CaptureMode> modes_;  // by thread
};

}  // namespace cistern::simulated
