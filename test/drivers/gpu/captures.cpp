#include "test/drivers/gpu/captures.hpp"

#include <algorithm>
#include <utility>

namespace cistern::simulated {

CaptureMode Captures::exchange_mode(CaptureMode mode) {
    std::swap(modes_[caller().thread], mode);
    // Nothing tells when a thread has ended, so nothing is kept for one that is as it began.
    if (modes_[caller().thread] == CaptureMode{}) modes_.erase(caller().thread);
    return mode;
}

void Captures::begin(const Queue &queue, CaptureMode mode) {
    violations_.require(!members_.contains(&queue), Error::invalid_value,
                        "the stream is already being captured");
    captures_.emplace(++last_id_, Capture{&queue, graphs_.create(), mode, caller().thread});
    members_[&queue].id = last_id_;
}

Handle Captures::end(const Queue &queue) {
    const CapturePoint last = point(queue);
    violations_.require(last.id != 0 && captures_.at(last.id).origin == &queue,
                        Error::invalid_value, "no capture began on the stream");
    const Capture capture = captures_.at(last.id);
    const bool is_joined = last.after.size() == graphs_.find(capture.graph).nodes.size();
    remove(last.id);
    if (is_joined && !capture.spoiled) return capture.graph;
    if (!capture.spoiled) violations_.note("a stream has not joined the capture's first again");
    graphs_.destroy(capture.graph);
    throw Refusal{Error::capture_spoiled};
}

void Captures::remove(uint64_t id) {
    captures_.erase(id);
    std::erase_if(members_, [&](const auto &member) { return member.second.id == id; });
}

void Captures::forget(const Queue &queue) {
    const uint64_t id = point(queue).id;
    members_.erase(&queue);
    if (id == 0 || captures_.at(id).origin != &queue) return;
    graphs_.destroy(captures_.at(id).graph);
    remove(id);
}

CaptureState Captures::state(const Queue &queue) const {
    const auto found = members_.find(&queue);
    if (found == members_.end()) return CaptureState::none;
    return captures_.at(found->second.id).spoiled ? CaptureState::spoiled : CaptureState::active;
}

CapturePoint Captures::point(const Queue &queue) const {
    const auto found = members_.find(&queue);
    return found == members_.end() ? CapturePoint{} : found->second;
}

Handle Captures::graph(const Queue &queue) const {
    return captures_.at(members_.at(&queue).id).graph;
}

bool Captures::any_blocking(Handle context) const {
    return std::any_of(members_.begin(), members_.end(), [&](const auto &entry) {
        return entry.first->context == context && entry.first->blocking;
    });
}

void Captures::add(const Queue &queue, Work work) {
    if (state(queue) == CaptureState::spoiled) throw Refusal{Error::capture_spoiled};
    std::vector<Work> &nodes = graphs_.find(graph(queue)).nodes;
    members_.at(&queue).after.insert(nodes.size());
    work.after.clear();
    nodes.push_back(std::move(work));
}

void Captures::join(const Queue &queue, const CapturePoint &point) {
    if (this->point(queue).id != point.id) check_not_captured(queue, Error::capture_isolated);
    violations_.require(captures_.contains(point.id), Error::capture_isolated,
                        "the event was last recorded in a capture that has ended");
    CapturePoint &own = members_[&queue];
    own.id = point.id;
    own.after.insert(point.after.begin(), point.after.end());
}

template <typename Forbids>
void Captures::spoil(Error error, Forbids forbids) {
    bool allowed = true;
    for (const auto &[queue, point] : members_) {
        Capture &capture = captures_.at(point.id);
        if (!forbids(*queue, capture)) continue;
        capture.spoiled = true;
        allowed = false;
    }
    violations_.require(allowed, error, "spoiled a capture");
}

void Captures::check_unsafe_call() {
    const CaptureMode mode =
        modes_.contains(caller().thread) ? modes_[caller().thread] : CaptureMode{};
    if (mode == CaptureMode::relaxed) return;
    spoil(Error::capture_forbids, [&](const Queue &, const Capture &capture) {
        if (capture.thread == caller().thread) return capture.mode != CaptureMode::relaxed;
        return mode == CaptureMode::global && capture.mode == CaptureMode::global;
    });
}

void Captures::check_not_captured(const Queue &queue, Error error) {
    spoil(error, [&](const Queue &captured, const Capture &) { return &captured == &queue; });
}

void Captures::check_outside_captures(const CapturePoint &point) {
    if (captures_.contains(point.id))
        check_not_captured(*captures_.at(point.id).origin, Error::captured_event);
    violations_.require(point.id == 0, Error::captured_event,
                        "the event was last recorded in a capture");
}

void Captures::check_legacy_use(Handle context) {
    if (tolerates_legacy_use_) return;
    spoil(Error::capture_implicit, [&](const Queue &captured, const Capture &) {
        return captured.context == context && captured.blocking;
    });
}

void Captures::check_whole_context(Handle context) {
    spoil(Error::capture_forbids,
          [&](const Queue &captured, const Capture &) { return captured.context == context; });
}

}  // namespace cistern::simulated
