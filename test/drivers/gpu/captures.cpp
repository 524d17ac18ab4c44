#include "test/drivers/gpu/captures.hpp"

#include <algorithm>
#include <utility>

namespace cistern::simulated {

CaptureMode Captures::exchange_mode(CaptureMode mode) {
    return std::exchange(modes_[caller().thread], mode);
}

void Captures::begin(const Queue &queue, CaptureMode mode) {
    const bool begun = captures_.emplace(&queue, Capture{mode, caller().thread}).second;
    violations_.require(begun, Error::invalid_value, "the stream is already being captured");
}

void Captures::end(const Queue &queue) {
    const CaptureState last = state(queue);
    violations_.require(last != CaptureState::none, Error::invalid_value, "no capture to end");
    forget(queue);
    if (last == CaptureState::spoiled) throw Refusal{Error::capture_spoiled};
}

CaptureState Captures::state(const Queue &queue) const {
    const auto found = captures_.find(&queue);
    if (found == captures_.end()) return CaptureState::none;
    return found->second.spoiled ? CaptureState::spoiled : CaptureState::active;
}

bool Captures::any_blocking(Handle context) const {
    return std::any_of(captures_.begin(), captures_.end(), [&](const auto &entry) {
        return entry.first->context == context && entry.first->blocking;
    });
}

template <typename Forbids>
void Captures::spoil(Error error, Forbids forbids) {
    bool allowed = true;
    for (auto &[queue, capture] : captures_) {
        if (!forbids(*queue, capture)) continue;
        capture.spoiled = true;
        allowed = false;
    }
    violations_.require(allowed, error, "spoiled a capture");
}

void Captures::check_unsafe_call() {
    const CaptureMode mode = modes_[caller().thread];
    if (mode == CaptureMode::relaxed) return;
    spoil(Error::capture_forbids, [&](const Queue &, const Capture &capture) {
        if (capture.thread == caller().thread) return capture.mode != CaptureMode::relaxed;
        return mode == CaptureMode::global && capture.mode == CaptureMode::global;
    });
}

void Captures::check_not_captured(const Queue &queue, Error error) {
    spoil(error, [&](const Queue &captured, const Capture &) { return &captured == &queue; });
}

void Captures::check_legacy_use(Handle context) {
    spoil(Error::capture_implicit, [&](const Queue &captured, const Capture &) {
        return captured.context == context && captured.blocking;
    });
}

void Captures::check_whole_context(Handle context) {
    spoil(Error::capture_forbids,
          [&](const Queue &captured, const Capture &) { return captured.context == context; });
}

}  // namespace cistern::simulated
