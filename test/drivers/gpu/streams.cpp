#include "test/drivers/gpu/streams.hpp"

namespace cistern::simulated {
namespace {

template <typename Map>
size_t count_observed(const Map &map) {
    size_t count = 0;
    for (const auto &[key, value] : map) count += value.owner.observed ? 1U : 0U;
    return count;
}

}  // namespace

Streams::Stream Streams::make(Handle context, bool blocking) {
    return {{context}, next_id_++, std::make_shared<Queue>(Queue{context, blocking})};
}

Handle Streams::create(bool blocking) {
    const Handle context = contexts_.current();
    if (destroyed_.empty()) destroyed_.push_back(last_stream_ += 16);
    const Handle handle = destroyed_.back();
    destroyed_.pop_back();
    streams_.emplace(handle, make(context, blocking));
    return handle;
}

void Streams::destroy(Handle stream) {
    violations_.require(streams_.contains(stream), Error::invalid_handle, "stale stream handle");
    captures_.forget(*queue(stream));
    streams_.erase(stream);
    destroyed_.push_back(stream);
}

Streams::Stream &Streams::default_stream(Handle context, uint64_t thread) {
    const std::pair key{context, thread};
    if (defaults_.contains(key)) return defaults_.at(key);
    // Their threads may have ended. If not, the stream comes back with the same id.
    constexpr size_t most_defaults = 256;
    if (defaults_.size() >= most_defaults) {
        std::erase_if(defaults_, [&](const auto &entry) {
            const std::shared_ptr<Queue> &queue = entry.second.queue;
            return entry.first.second != 0 && queue.use_count() == 1 && queue->pending.empty() &&
                   captures_.state(*queue) == CaptureState::none;
        });
    }
    Stream &made = defaults_.emplace(key, make(context, thread != 0)).first->second;
    if (thread != 0) made.id = (context << 40) + (uint64_t{1} << 31) + thread;
    return made;
}

Streams::Stream &Streams::find(Handle stream) {
    if (stream == legacy_stream) return default_stream(contexts_.current(), 0);
    if (stream == per_thread_stream) return default_stream(contexts_.current(), caller().thread);
    violations_.require(streams_.contains(stream), Error::invalid_handle, "stale stream handle");
    return streams_.at(stream);
}

uint64_t Streams::id(Handle stream) {
    if (!profile_.stream_ids) throw Refusal{Error::unsupported};
    captures_.check_not_captured(*queue(stream));
    return find(stream).id;
}

CaptureState Streams::capture_state(Handle stream) {
    if (stream == legacy_stream && captures_.any_blocking(contexts_.current())) {
        throw Refusal{Error::capture_implicit};
    }
    return captures_.state(*queue(stream));
}

Points Streams::begin_use(Handle stream) {
    contexts_.current();
    const Queue &own = *queue(stream);
    if (own.blocking) return {tail(default_stream(own.context, 0).queue)};
    if (stream != legacy_stream) return {};
    captures_.check_legacy_use(own.context);
    Points points = scheduler_.tails(own.context);
    std::erase_if(points, [](const Point &point) { return !point.queue->blocking; });
    return points;
}

void Streams::submit(Handle stream, Work work) {
    for (Point &point : begin_use(stream)) work.after.push_back(std::move(point));
    if (captures_.state(*queue(stream)) == CaptureState::none) {
        scheduler_.submit(queue(stream), std::move(work));
    } else {
        captures_.add(*queue(stream), std::move(work));
    }
}

Points Streams::stream_points(Handle stream) {
    Points points = begin_use(stream);
    captures_.check_not_captured(*queue(stream));
    captures_.check_unsafe_call();
    points.push_back(tail(queue(stream)));
    return points;
}

Points Streams::event_points(Handle event) {
    const Event &state = find_event(event);
    captures_.check_outside_captures(state.captured);
    captures_.check_unsafe_call();
    return state.points;
}

Points Streams::context_points(Handle context) {
    captures_.check_whole_context(context);
    return scheduler_.tails(context);
}

Handle Streams::create_event() {
    events_.emplace(last_event_ += 16, Event{{contexts_.current()}});
    return last_event_;
}

Streams::Event &Streams::find_event(Handle event) {
    violations_.require(events_.contains(event), Error::invalid_handle, "stale event handle");
    return events_.at(event);
}

Streams::Event &Streams::event_in(Handle event, Handle context) {
    Event &state = find_event(event);
    violations_.require(state.owner.context == context, Error::invalid_handle,
                        "the event belongs to another context");
    return state;
}

void Streams::destroy_event(Handle event) {
    find_event(event);
    events_.erase(event);
}

void Streams::record(Handle event, Handle stream) {
    const auto &own = queue(stream);
    Event &state = event_in(event, own->context);
    state.points = begin_use(stream);
    state.points.push_back(tail(own));
    state.captured = captures_.point(*own);
}

void Streams::wait(Handle stream, Handle event) {
    const Event &state = find_event(event);
    if (state.captured.id == 0) {
        captures_.check_not_captured(*queue(stream), Error::capture_isolated);
        submit(stream, {.after = state.points});
    } else if (stream == legacy_stream) {
        captures_.check_outside_captures(state.captured);
    } else {
        captures_.join(*queue(stream), state.captured);
    }
}

size_t Streams::abandon(Handle context) {
    const size_t before = count_observed(streams_) + count_observed(events_);
    const auto owned = [&](const auto &entry) { return entry.second.owner.context == context; };
    const auto owned_stream = [&](const auto &entry) {
        if (owned(entry)) captures_.forget(*entry.second.queue);
        return owned(entry);
    };
    std::erase_if(streams_, owned_stream);
    std::erase_if(defaults_, owned_stream);
    std::erase_if(events_, owned);
    return before - count_observed(streams_) - count_observed(events_);
}

void Streams::count(Resources &resources) const {
    resources.streams = count_observed(streams_);
    resources.events = count_observed(events_);
}

}  // namespace cistern::simulated
