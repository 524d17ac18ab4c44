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
        return self.check_context(state.context, state.context_id).then([&] {
            return self.in_context(state.context, [&] { return body(state.handle); });
        });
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

cistern_status create_stream(void *provider, void **stream) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_device({needs_driver, "create a stream"},
                              [&] { return self.driver().create_stream(*stream); });
}

cistern_status destroy_stream(void *provider, void *stream) noexcept {
    Provider &self = Provider::from(provider);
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
    return capture.then([&] {
        uint64_t id = 0;
        const Result asked = driver.stream_id(stream, id);
        if (!asked) return asked.outcome == Outcome::unsupported ? Result{} : asked;
        info.id = id + 1;  // 0 is the legacy stream's
        info.flags &= ~CISTERN_STREAM_ID_REUSED;
        return asked;
    });
}

cistern_status describe_stream(void *provider, void *stream, cistern_stream_info *info) noexcept {
    Provider &self = Provider::from(provider);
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
    info->id = per_thread ? thread_token() : reinterpret_cast<uintptr_t>(stream);
    info->flags = CISTERN_STREAM_ID_REUSED | (per_thread ? CISTERN_STREAM_PER_THREAD : 0) |
                  self.vendor().stream_flags | of_all;
    const auto ask = [&] { return identify(self.driver(), stream, *info); };
    return self.run({orders_work, "identify a stream"}, [&] {
        return per_thread ? self.in_own_context(ask) : self.in_context_if_asked(ask);
    });
}

cistern_status query_stream(void *provider, void *stream) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_stream({orders_work, "query a stream"}, stream,
                              [&] { return self.driver().query_stream(stream); });
}

cistern_status synchronize_stream(void *provider, void *stream) noexcept {
    Provider &self = Provider::from(provider);
    return self.run_on_stream({orders_work, "wait for a stream"}, stream,
                              [&] { return self.driver().synchronize_stream(stream); });
}

cistern_status create_event(void *provider, void *stream, void **event) noexcept {
    Provider &self = Provider::from(provider);
    auto *state = kit::create<Event>(self.services());
    if (state == nullptr) return CISTERN_OUT_OF_MEMORY;
    state->stream = stream;
    const auto create = [&] { return self.driver().create_event_for(stream, state->handle); };
    const cistern_status status = self.run({orders_work, "create an event"}, [&] {
        return self.context_of(stream, state->context)
            .then([&] { return self.driver().context_id(state->context, state->context_id); })
            .then([&] {
                return self.in_context(state->context, [&] { return self.relaxed(create); });
            });
    });
    if (status == CISTERN_OK) {
        *event = state;
    } else {
        kit::destroy(self.services(), state);
    }
    return status;
}

cistern_status destroy_event(void *provider, void *event) noexcept {
    Provider &self = Provider::from(provider);
    const cistern_status status = try_twice([&] {
        return run_on_event(self, {can_lapse, "destroy an event"}, event, [&](void *handle) {
            return self.relaxed([&] { return self.driver().destroy_event(handle); });
        });
    });
    if (status == CISTERN_OK) kit::destroy(self.services(), &Event::from(event));
    return status;
}

cistern_status record_event(void *provider, void *event, void *stream) noexcept {
    Provider &self = Provider::from(provider);
    Driver &driver = self.driver();
    return run_on_event(self, {orders_work, "record an event"}, event, [&](void *handle) {
        return driver.check_capture(stream).then(
            [&] { return driver.record_event(handle, stream); });
    });
}

// Once the context is idle, the event's last record has passed too. A caller that will wait anyway
// is only given a ticket, so that the events of many streams cost one fence.
cistern_status record_event_everywhere(void *provider, void *event, int32_t may_wait) noexcept {
    Provider &self = Provider::from(provider);
    Event &state = Event::from(event);
    if (may_wait != 0 && self.facts().has_gentle_fence()) {
        state.ask_for_fence(fence_ticket(self));
        return CISTERN_OK;
    }
    return run_on_event(
        self, {can_lapse, "record an event behind all work"}, event, [&](void *handle) {
            return self.relaxed([&] {
                const Result recorded = self.driver().record_context(handle, state.context);
                return recorded.outcome == Outcome::unsupported ? fence(self) : recorded;
            });
        });
}

cistern_status query_event(void *provider, void *event) noexcept {
    Provider &self = Provider::from(provider);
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

cistern_status synchronize_event(void *provider, void *event) noexcept {
    Provider &self = Provider::from(provider);
    return run_on_event(self, {can_lapse, "wait for an event"}, event, [&](void *handle) {
        return self.relaxed([&] {
            return pass_fence(self, Event::from(event)).then([&] {
                return is_hidden(self, event) ? Result{Outcome::capturing}
                                              : self.driver().synchronize_event(handle);
            });
        });
    });
}

cistern_status wait_event(void *provider, void *stream, void *event) noexcept {
    Provider &self = Provider::from(provider);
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
    .create_stream = create_stream,
    .destroy_stream = destroy_stream,
    .describe_stream = describe_stream,
    .query_stream = query_stream,
    .synchronize_stream = synchronize_stream,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .record_event = record_event,
    .record_event_everywhere = record_event_everywhere,
    .query_event = query_event,
    .synchronize_event = synchronize_event,
    .wait_event = wait_event,
};

}  // namespace cistern::gpu
