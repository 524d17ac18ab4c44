#include "pools/heap/captures.hpp"

#include "pools/common/try.hpp"

namespace cistern::heap {
namespace {

bool is_capturing(const cistern_stream_info &info) {
    return (info.flags & CISTERN_STREAM_CAPTURING) != 0;
}

std::thread::id thread_of(const cistern_stream_info &info) {
    return (info.flags & CISTERN_STREAM_PER_THREAD) != 0 ? std::this_thread::get_id()
                                                         : std::thread::id{};
}

bool is_for(const Lane &lane, void *stream, const cistern_stream_info &info) {
    return lane.captured_stream == stream && lane.captured_thread == thread_of(info);
}

}  // namespace

void Capture::Watch::let_go(void *watch) {
    auto *self = static_cast<Watch *>(watch);
    if (--self->holders == 0) kit::destroy(self->services, self);
}

cistern_status Captures::begin(void *stream, const cistern_stream_info &info, Capture *&capture) {
    const cistern_services &services = environment_.services;
    if ((info.flags & CISTERN_STREAM_PERMANENT) != 0) {
        return services.fail(CISTERN_INVALID_ARGUMENT, "%s: the default stream cannot be captured",
                             environment_.info.name);
    }
    for (const Capture *other : captures_) {
        if (!other->is_open || !is_for(*other->origin, stream, info)) continue;
        return services.fail(CISTERN_BUSY, "%s: a capture is open on that stream; end it first",
                             environment_.info.name);
    }
    // Until the capture starts, the stream can still be asked what it has finished with.
    Lane *ordinary = lanes_.find_lazy(stream);
    if (ordinary != nullptr) {
        ordinary->timeline.tag_of_frees();
        CISTERN_TRY(ordinary->timeline.poll());
    }
    CISTERN_TRY(create(stream, info, 0, capture));
    capture->is_bracketed = capture->is_open = capture->origin->reuses_memory = true;
    capture->held_off = ordinary;
    if (ordinary != nullptr) ordinary->timeline.hold_off(true);
    ++open_brackets_;
    return CISTERN_OK;
}

void Captures::end(Capture &capture) {
    if (capture.held_off != nullptr) capture.held_off->timeline.hold_off(false);
    capture.is_open = false;
    --open_brackets_;
}

void Captures::release(Capture *capture) {
    if (capture->origin != nullptr) note_outside(capture->origin->captured_stream);
    for (Lane *lane : lanes_.all()) {
        if (lane->capture != capture) continue;
        lane->capture = nullptr;
        lane->reuses_memory = true;
        lane->timeline.release_captured();
    }
    if (capture->watch != nullptr) Capture::Watch::let_go(capture->watch);
    captures_.remove(capture);
    kit::destroy(environment_.services, capture);
}

cistern_status Captures::find_lane(void *stream, const cistern_stream_info &info, Lane *&lane) {
    lane = nullptr;
    if (!is_capturing(info) && !has_brackets()) return CISTERN_OK;
    uint64_t id = 0;
    if (is_capturing(info)) CISTERN_TRY(ask_id(stream, id));
    for (Capture *capture : captures_) {
        if (!capture->is_open || !is_for(*capture->origin, stream, info)) continue;
        if (id != 0) capture->id = id;
        lane = capture->origin;
        return CISTERN_OK;
    }
    if (!is_capturing(info)) return CISTERN_OK;

    // A spoiled capture has no id any more. What is freed in it belongs with what went before.
    const bool is_spoiled = id == 0 && environment_.captures != nullptr;
    for (const Capture *capture = captures_.first(); is_spoiled && capture != nullptr;
         capture = capture->next) {
        if ((lane = lane_in(*capture, stream, info)) != nullptr) return CISTERN_OK;
    }
    Capture *capture = find_by_id(id);
    if (capture == nullptr) {
        CISTERN_TRY(create(stream, info, id, capture));
        watch(*capture, stream);
    }
    if (!capture->is_bracketed && is_for(*capture->origin, stream, info)) latest_stream_ = stream;
    lane = lane_in(*capture, stream, info);
    return lane != nullptr ? CISTERN_OK : add_lane(*capture, stream, info, lane);
}

Lane *Captures::lane_in(const Capture &capture, void *stream,
                        const cistern_stream_info &info) const {
    for (Lane *lane : lanes_.all()) {
        if (lane->capture == &capture && is_for(*lane, stream, info)) return lane;
    }
    return nullptr;
}

cistern_status Captures::ask_id(void *stream, uint64_t &id) const {
    const cistern_capture_ops *ops = environment_.captures;
    return ops == nullptr ? CISTERN_OK : ops->identify(environment_.capture_provider, stream, &id);
}

// With no ids, every capture but the bracketed ones is the same, and lasts until a reset.
Capture *Captures::find_by_id(uint64_t id) {
    for (Capture *capture : captures_) {
        // A bracket may have begun before its capture, which another stream has joined since.
        if (id != 0 && capture->is_open && capture->id == 0 &&
            capture->origin->captured_thread == std::thread::id{})
            ask_id(capture->origin->captured_stream, capture->id);
        if (capture->id == id && (id != 0 || !capture->is_bracketed)) return capture;
    }
    return nullptr;
}

cistern_status Captures::create(void *stream, const cistern_stream_info &info, uint64_t id,
                                Capture *&capture) {
    capture = kit::create<Capture>(environment_.services, id);
    if (capture == nullptr) return CISTERN_OUT_OF_MEMORY;
    captures_.push(capture);
    const cistern_status status = add_lane(*capture, stream, info, capture->origin);
    if (status != CISTERN_OK) release(std::exchange(capture, nullptr));
    return status;
}

cistern_status Captures::add_lane(Capture &capture, void *stream, const cistern_stream_info &info,
                                  Lane *&lane) {
    CISTERN_TRY(lanes_.find_spare(lane));
    lane->timeline.open_captured();
    lane->capture = &capture;
    lane->captured_stream = stream;
    lane->captured_thread = thread_of(info);
    lane->is_permanent = lane->has_reused_id = false;
    lane->reuses_memory = capture.id != 0;
    return CISTERN_OK;
}

// If this fails, the memory is just kept for longer.
void Captures::watch(Capture &capture, void *stream) {
    if (capture.id == 0) return;
    auto *watch = kit::create<Capture::Watch>(environment_.services, environment_.services);
    if (watch != nullptr &&
        environment_.captures->watch(environment_.capture_provider, stream, Capture::Watch::let_go,
                                     watch) == CISTERN_OK) {
        capture.watch = watch;
    } else {
        kit::destroy(environment_.services, watch);
    }
}

void Captures::release_finished() {
    for (Capture *capture : captures_) {
        if (capture->watch != nullptr && capture->watch->holders == 1) release(capture);
    }
}

void Captures::release_unwatched() {
    for (Capture *capture : captures_) {
        if (capture->watch == nullptr && !capture->is_bracketed) release(capture);
    }
}

void Captures::release_all() {
    for (Capture *capture : captures_) release(capture);
}

}  // namespace cistern::heap
