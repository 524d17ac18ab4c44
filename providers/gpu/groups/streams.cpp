// The stream group.
#include <cistern/plugin/kit.hpp>
#include "providers/gpu/fence.hpp"
#include "providers/gpu/ops.hpp"
#include "providers/gpu/provider.hpp"

namespace cistern::gpu {
namespace {

using enum Action::Kind;

// An event belongs to its stream's context, which need not be the provider's.
struct Event {
    void *handle = nullptr;  // null if the driver was gone when it was created
    void *context = nullptr;
    uint64_t context_id = 0;
    void *stream = nullptr;
    std::atomic<uint64_t> ticket{0};  // of the fence that a wait for it must pass first, or 0

    void ask_for_fence(uint64_t newer) noexcept {
        for (uint64_t known = 0; known < newer && !ticket.compare_exchange_weak(known, newer);) {
        }
    }

    static Event &from(void *event) noexcept { return *static_cast<Event *>(event); }
};

// Runs body(event's handle) in the event's context.
template <typename Body>
cistern_status run_on_event(Provider &self, const Action &action, void *event, Body body) noexcept {
    const Event &state = Event::from(event);
    return self.run_despite_reset(action, [&] {
        if (state.handle == nullptr) return Result{};
        CISTERN_GPU_TRY(self.check_context(state.context, state.context_id));
        return self.in_context(state.context, [&] { return body(state.handle); });
    });
}

// Another thread's default stream cannot be asked about, and the legacy one is never captured.
bool is_hidden(Provider &self, void *event) noexcept {
    void *stream = Event::from(event).stream;
    return !self.is_legacy(stream) && !self.is_per_thread(stream) &&
           self.driver().hides_events(stream);
}

// Streams and events are mostly destroyed while their owner is, and it cannot come back for them.
template <typename Destroy>
cistern_status try_twice(Destroy destroy) noexcept {
    const cistern_status status = destroy();
    return status == CISTERN_DRIVER_ERROR || status == CISTERN_OUT_OF_MEMORY ? destroy() : status;
}

cistern_status create_stream(Provider &self, void **stream) noexcept {
    return self.run_on_device({needs_driver, "create a stream"},
                              [&] { return self.driver().create_stream(*stream); });
}

cistern_status destroy_stream(Provider &self, void *stream) noexcept {
    if (self.is_legacy(stream) || self.is_per_thread(stream)) {
        return self.services().fail(CISTERN_INVALID_ARGUMENT,
                                    "a default stream cannot be destroyed");
    }
    return try_twice([&] {
        return self.run_on_stream({can_lapse, "destroy a stream"}, stream,
                                  [&] { return self.driver().destroy_stream(stream); });
    });
}

// Asking for the id of a stream that is being captured would spoil the capture.
Result identify(Driver &driver, void *stream, cistern_stream_info &info) noexcept {
    const Result capture = driver.check_capture(stream);
    if (capture.outcome == Outcome::capturing) {
        info.flags = (info.flags & ~CISTERN_STREAM_ID_REUSED) | CISTERN_STREAM_CAPTURING;
        return {};
    }
    if (!capture) return capture;
    uint64_t id = 0;
    const Result asked = driver.stream_id(stream, id);
    if (!asked) return asked.ignoring(Outcome::unsupported);
    info.id = id + 1;  // 0 is the legacy stream's
    info.flags &= ~CISTERN_STREAM_ID_REUSED;
    return asked;
}

[[gnu::flatten]] cistern_status describe_stream(Provider &self, void *stream,
                                                cistern_stream_info *info) noexcept {
    const uint64_t of_all = self.facts().may_skip_waits ? CISTERN_STREAM_MAY_SKIP_WAITS : 0;
    if (self.is_legacy(stream)) {
        if (!self.vendor().has_default_streams)
            return self.run({can_lapse, "use the stream"}, [] { return no_default_stream; });
        info->id = 0;
        info->flags = CISTERN_STREAM_PERMANENT | of_all;
        return CISTERN_OK;
    }
    // This answer stands if the driver has no ids, or is gone.
    const bool per_thread = self.is_per_thread(stream);
    info->id = per_thread ? support::thread_key() : reinterpret_cast<uintptr_t>(stream);
    info->flags = CISTERN_STREAM_ID_REUSED | (per_thread ? CISTERN_STREAM_PER_THREAD : 0) |
                  self.vendor().stream_flags | of_all;
    const auto ask = [&] { return identify(self.driver(), stream, *info); };
    return self.run({orders_work, "identify a stream"}, [&] {
        return per_thread ? self.in_own_context(ask) : self.in_context_if_asked(ask);
    });
}

cistern_status query_stream(Provider &self, void *stream) noexcept {
    return self.run_on_stream({orders_work, "query a stream"}, stream,
                              [&] { return self.driver().query_stream(stream); });
}

cistern_status synchronize_stream(Provider &self, void *stream) noexcept {
    return self.run_on_stream({orders_work, "wait for a stream"}, stream,
                              [&] { return self.driver().synchronize_stream(stream); });
}

cistern_status create_event(Provider &self, void *stream, void **event) noexcept {
    auto *state = kit::create<Event>(self.services());
    if (state == nullptr) return CISTERN_OUT_OF_MEMORY;
    state->stream = stream;
    const auto create = [&] { return self.driver().create_event(stream, state->handle); };
    const cistern_status status = self.run({orders_work, "create an event"}, [&] {
        CISTERN_GPU_TRY(self.context_of(stream, state->context));
        CISTERN_GPU_TRY(self.driver().context_id(state->context, state->context_id));
        return self.in_context(state->context, [&] { return self.relaxed(create); });
    });
    if (status == CISTERN_OK) {
        *event = state;
    } else {
        kit::destroy(self.services(), state);
    }
    return status;
}

cistern_status destroy_event(Provider &self, void *event) noexcept {
    const cistern_status status = try_twice([&] {
        return run_on_event(self, {can_lapse, "destroy an event"}, event, [&](void *handle) {
            return self.relaxed([&] { return self.driver().destroy_event(handle); });
        });
    });
    if (status == CISTERN_OK) kit::destroy(self.services(), &Event::from(event));
    return status;
}

cistern_status record_event(Provider &self, void *event, void *stream) noexcept {
    return run_on_event(self, {orders_work, "record an event"}, event, [&](void *handle) {
        CISTERN_GPU_TRY(self.driver().check_capture(stream));
        return self.driver().record_event(handle, stream);
    });
}

// Once the context is idle, the event's last record has passed too. A caller that will wait anyway
// is only given a ticket, so that the events of many streams cost one fence.
cistern_status record_event_everywhere(Provider &self, void *event, int32_t may_wait) noexcept {
    if (may_wait != 0 && self.facts().has_gentle_fence()) {
        Event::from(event).ask_for_fence(fence_ticket(self));
        return CISTERN_OK;
    }
    return run_on_event(
        self, {can_lapse, "record an event behind all work"}, event, [&](void *handle) {
            return self.relaxed([&] {
                const Result recorded = self.driver().record_context(handle);
                return recorded.outcome == Outcome::unsupported ? fence(self) : recorded;
            });
        });
}

cistern_status query_event(Provider &self, void *event) noexcept {
    return run_on_event(self, {can_lapse, "query an event"}, event, [&](void *handle) {
        if (is_hidden(self, event)) return Result{Outcome::not_ready};
        return self.relaxed([&] { return self.driver().query_event(handle); });
    });
}

Result pass_fence(Provider &self, Event &event) noexcept {
    uint64_t ticket = event.ticket;
    if (ticket == 0) return {};
    const Result result = redeem_ticket(self, ticket, event.context);
    if (result) event.ticket.compare_exchange_strong(ticket, 0);
    return result;
}

cistern_status synchronize_event(Provider &self, void *event) noexcept {
    return run_on_event(self, {can_lapse, "wait for an event"}, event, [&](void *handle) {
        return self.relaxed([&] {
            CISTERN_GPU_TRY(pass_fence(self, Event::from(event)));
            if (is_hidden(self, event)) return Result{Outcome::capturing};
            return self.driver().synchronize_event(handle);
        });
    });
}

cistern_status wait_event(Provider &self, void *stream, void *event) noexcept {
    const Event &state = Event::from(event);
    if (state.handle == nullptr) return CISTERN_OK;
    return self.run_on_stream({orders_work, "make a stream wait for an event"}, stream, [&] {
        // It may be another device's, whose reset has ended its work.
        const Result checked = self.check_context(state.context, state.context_id);
        if (checked.outcome == Outcome::reset) return Result{};
        return checked.then([&] { return self.driver().wait_event(stream, state.handle); });
    });
}

}  // namespace

constinit const cistern_stream_ops stream_ops{
    .struct_size = sizeof stream_ops,
    .create_stream = op<create_stream>,
    .destroy_stream = op<destroy_stream>,
    .describe_stream = op<describe_stream>,
    .query_stream = op<query_stream>,
    .synchronize_stream = op<synchronize_stream>,
    .create_event = op<create_event>,
    .destroy_event = op<destroy_event>,
    .record_event = op<record_event>,
    .record_event_everywhere = op<record_event_everywhere>,
    .query_event = op<query_event>,
    .synchronize_event = op<synchronize_event>,
    .wait_event = op<wait_event>,
};

}  // namespace cistern::gpu
