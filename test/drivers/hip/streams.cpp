// The HIP face: streams and events.
#include "test/drivers/hip/face.hpp"

namespace cistern::gpu::hip {
namespace {

// Before HIP 7, asking about a destroyed stream is safe.
void check_exists(Stream stream) {
    if (major_version < 7 && handle(stream) > per_thread_stream &&
        !runtime().streams.contains(stream))
        throw Refusal{Error::invalid_context};
}

// HIP 6 takes an event for part of a capture that began after its record.
void check_own_stream(Machine &machine, Event event) {
    const auto queue = runtime().recorded_on[event].lock();
    if (major_version == 6 && queue != nullptr)
        machine.captures.check_not_captured(*queue, Error::captured_event);
}

simulated::Points points_of(Machine &machine, Event event) {
    check_own_stream(machine, event);
    return machine.streams.event_points(handle(event));
}

simulated::Points points_of(Machine &machine, Stream stream) {
    return machine.streams.stream_points(resolve(machine, stream));
}

}  // namespace

Status hipStreamCreateWithFlags(Stream *stream, unsigned flags) {
    return simulate([&](Machine &machine) {
        store(stream, machine.streams.create((flags & stream_non_blocking) == 0));
        runtime().streams.insert(*stream);
    });
}

Status hipStreamDestroy(Stream stream) {
    return simulate([&](Machine &machine) {
        machine.streams.destroy(handle(stream));
        runtime().streams.erase(stream);
    });
}

// It has no way to report an error but -1, and keeps none as the last.
int hipGetStreamDeviceId(Stream stream) {
    int device = -1;
    start(__func__);
    simulated::call(__func__, simulated::Needs::initialization,
                    [&](Machine &machine) { device = device_of(machine, stream); });
    return device;
}

Status hipStreamIsCapturing(Stream stream, CaptureStatus *status) {
    return simulate([&](Machine &machine) {
        check_exists(stream);
        *status =
            static_cast<CaptureStatus>(machine.streams.capture_state(resolve(machine, stream)));
    });
}

Status hipStreamQuery(Stream stream) {
    return query(
        [&](Machine &machine) { return machine.scheduler.passed(points_of(machine, stream)); });
}

Status hipStreamSynchronize(Stream stream) {
    return simulate([&](Machine &machine) { machine.scheduler.wait(points_of(machine, stream)); });
}

Status hipStreamWaitEvent(Stream stream, Event event, unsigned /*flags*/) {
    return simulate([&](Machine &machine) {
        const auto queue = runtime().recorded_on[event].lock();
        if (major_version == 6 && queue != nullptr && !machine.streams.is_captured(handle(event)) &&
            machine.captures.state(*queue) != simulated::CaptureState::none)
            throw Refusal{Error::capture_isolated};
        machine.streams.wait(resolve(machine, stream), handle(event));
    });
}

Status hipStreamWaitValue32(Stream stream, void *word, uint32_t value, unsigned flags,
                            uint32_t mask) {
    return simulate([&](Machine &machine) {
        if (flags != wait_value_at_least || mask != UINT32_MAX) throw Refusal{Error::unsupported};
        machine.stall(resolve(machine, stream), handle(word), value);
    });
}

Status hipEventCreateWithFlags(Event *event, unsigned flags) {
    return simulate([&](Machine &machine) {
        if ((flags & event_disable_timing) == 0) machine.violations.note("timing is left on");
        store(event, machine.streams.create_event());
    });
}

Status hipEventDestroy(Event event) {
    return simulate([&](Machine &machine) {
        machine.streams.destroy_event(handle(event));
        runtime().recorded_on.erase(event);
    });
}

Status hipEventRecord(Event event, Stream stream) {
    return simulate([&](Machine &machine) {
        machine.streams.record(handle(event), resolve(machine, stream));
        runtime().recorded_on[event] = machine.streams.queue(resolve(machine, stream));
    });
}

Status hipEventQuery(Event event) {
    return query(
        [&](Machine &machine) { return machine.scheduler.passed(points_of(machine, event)); });
}

Status hipEventSynchronize(Event event) {
    return simulate([&](Machine &machine) { machine.scheduler.wait(points_of(machine, event)); });
}

Status hipDeviceSynchronize() {
    return simulate([&](Machine &machine) {
        machine.scheduler.wait(machine.streams.context_points(machine.contexts.current()));
    });
}

}  // namespace cistern::gpu::hip
