#include "pools/heap/streams/captures.hpp"

namespace cistern::heap {
namespace {

bool is_capturing(const cistern_stream_info &info) {
    return (info.flags & CISTERN_STREAM_CAPTURING) != 0;
}

}  // namespace

void Capture::Watch::let_go(void *watch) {
    auto *self = static_cast<Watch *>(watch);
    if (--self->holders == 0) kit::destroy(self->services, self);
}

cistern_status Captures::begin(void *stream, const cistern_stream_info &info, Capture *&capture) {
    const cistern_services &services = config_.services;
    if ((info.flags & CISTERN_STREAM_PERMANENT) != 0) {
        return services.fail(CISTERN_INVALID_ARGUMENT, "%s: the default stream cannot be captured",
                             config_.info.name);
    }
    const StreamName name = StreamName::of(stream, info);
    if (find_open(name) != nullptr) {
        return services.fail(CISTERN_BUSY, "%s: a capture is open on that stream; end it first",
                             config_.info.name);
    }
    // Until the capture starts, the streams can still be asked what they have finished with.
    CISTERN_TRY(lanes_.poll());
    if (capture == nullptr) {
        CISTERN_TRY(create(name, 0, capture));
    } else {
        // Its lanes go to the next graph's streams, in the order in which those are seen.
        for (Lane *lane : lanes_.all()) {
            if (lane->capture == capture) lane->name = {};
        }
        capture->origin->name = name;
        capture->id = 0;
    }
    capture->is_bracketed = capture->is_open = true;
    ++open_brackets_;
    lanes_.hold_off(true);
    return CISTERN_OK;
}

cistern_status Captures::create_partition(Capture *&capture) {
    CISTERN_TRY(create({}, 0, capture));
    const cistern_status status = add_lane(*capture, {}, capture->slab_lane);
    if (status == CISTERN_OK) {
        capture->origin->is_partition = capture->slab_lane->is_partition = true;
    } else {
        release(capture);
    }
    return status;
}

void Captures::end(Capture &capture) {
    capture.is_open = false;
    if (--open_brackets_ == 0) lanes_.hold_off(false);
}

void Captures::release(Capture *capture) {
    for (Lane *lane : lanes_.all()) {
        if (lane->capture != capture) continue;
        lane->capture = nullptr;
        lane->may_be_capturing = lane->is_partition = false;
        lane->timeline.close();
    }
    choose_running_stream();
    if (capture->watch != nullptr) Capture::Watch::let_go(capture->watch);
    captures_.remove(capture);
    kit::destroy(config_.services, capture);
}

cistern_status Captures::find_lane(void *stream, const cistern_stream_info &info, Lane *&lane) {
    lane = nullptr;
    const StreamName name = StreamName::of(stream, info);
    uint64_t id = 0;
    if (is_capturing(info)) {
        CISTERN_TRY(ask_id(stream, id));
    } else if (running_stream_ != nullptr) {
        note_outside(name);
    }
    if (Capture *open = has_brackets() ? find_open(name) : nullptr) {
        if (id != 0) open->id = id;
        lane = open->origin;
        return CISTERN_OK;
    }
    if (!is_capturing(info)) return CISTERN_OK;
    if (config_.captures == nullptr) {
        return ask_for_bracket(config_.services.fail(
            CISTERN_UNSUPPORTED, "the driver does not tell which capture a stream is in"));
    }
    if (id == 0) {
        lane = &lanes_.host();
        return CISTERN_OK;
    }
    Capture *capture = find_by_id(id);
    if (capture == nullptr) {
        CISTERN_TRY(create(name, id, capture));
        if (const cistern_status status = watch(*capture, stream); status != CISTERN_OK) {
            release(capture);
            return ask_for_bracket(status);
        }
    }
    lane = lane_in(*capture, name);
    if (lane == nullptr && capture->is_open) lane = lane_in(*capture, {});
    if (lane == nullptr) CISTERN_TRY(add_lane(*capture, name, lane));
    lane->name = name;
    if (!capture->is_open) {
        lane->may_be_capturing = true;
        running_stream_ = stream;
    }
    return CISTERN_OK;
}

bool Captures::may_be_running_on(const StreamName &name) const {
    if (running_stream_ == nullptr) return false;
    for (const Lane *lane : lanes_.all()) {
        if (lane->may_be_capturing && lane->name == name) return true;
    }
    return false;
}

// A stream leaves a capture only when that ends, for all its streams.
void Captures::note_outside(const StreamName &name) {
    for (Lane *lane : lanes_.all()) {
        if (!lane->may_be_capturing || lane->name != name) continue;
        for (Lane *joined : lanes_.all()) {
            if (joined->capture == lane->capture) joined->may_be_capturing = false;
        }
    }
    choose_running_stream();
}

void Captures::choose_running_stream() {
    const Lane *lane = lanes_.all().first();
    while (lane != nullptr && !lane->may_be_capturing) lane = lane->next;
    running_stream_ = lane == nullptr ? nullptr : lane->name.handle;
}

Capture *Captures::find_open(const StreamName &name) const {
    for (Capture *capture : captures_) {
        if (capture->is_open && capture->origin->name == name) return capture;
    }
    return nullptr;
}

Lane *Captures::lane_in(const Capture &capture, const StreamName &name) const {
    Lane *oldest = nullptr;
    for (Lane *lane : lanes_.all()) {
        if (lane->capture == &capture && lane->name == name) oldest = lane;
    }
    return oldest;
}

cistern_status Captures::ask_id(void *stream, uint64_t &id) const {
    const cistern_capture_ops *ops = config_.captures;
    return ops == nullptr ? CISTERN_OK : ops->identify(config_.capture_provider, stream, &id);
}

Capture *Captures::find_by_id(uint64_t id) {
    for (Capture *capture : captures_) {
        // A bracket may have begun before its capture, which another stream has joined since.
        if (capture->is_open && capture->id != id && capture->origin->name.serves_this_thread()) {
            uint64_t current = 0;
            if (ask_id(capture->origin->name.handle, current) == CISTERN_OK && current != 0)
                capture->id = current;
        }
        if (capture->id == id) return capture;
    }
    return nullptr;
}

cistern_status Captures::create(const StreamName &name, uint64_t id, Capture *&capture) {
    capture = kit::create<Capture>(config_.services, id);
    if (capture == nullptr) return CISTERN_OUT_OF_MEMORY;
    captures_.push(capture);
    const cistern_status status = add_lane(*capture, name, capture->origin);
    if (status != CISTERN_OK) release(std::exchange(capture, nullptr));
    return status;
}

// An old slab's live blocks would pass for the capture's own, and so be reused in it.
cistern_status Captures::add_lane(Capture &capture, const StreamName &name, Lane *&lane) {
    CISTERN_TRY(lanes_.find_spare(true, lane));
    CISTERN_TRY(lane->timeline.open(Timeline::State::captured, nullptr));
    lane->capture = &capture;
    lane->name = name;

    return CISTERN_OK;
}

cistern_status Captures::watch(Capture &capture, void *stream) {
    auto *watch = kit::create<Capture::Watch>(config_.services, config_.services);
    if (watch == nullptr) return CISTERN_OUT_OF_MEMORY;
    const cistern_status status =
        config_.captures->watch(config_.capture_provider, stream, Capture::Watch::let_go, watch);
    if (status == CISTERN_OK) {
        capture.watch = watch;
    } else {
        kit::destroy(config_.services, watch);
    }
    return status;
}

// The cause is this thread's message.
cistern_status Captures::ask_for_bracket(cistern_status status) const {
    const cistern_services &services = config_.services;
    return services.fail(status,
                         "%s: the stream is being captured, and the graph would keep its memory "
                         "for good; call cistern_capture_begin on this stream first (%s)",
                         config_.info.name, services.last_error());
}

void Captures::release_finished() {
    for (Capture *capture : captures_) {
        if (capture->watch != nullptr && capture->watch->holders == 1) release(capture);
    }
}

void Captures::release_all() {
    for (Capture *capture : captures_) release(capture);
}

}  // namespace cistern::heap
