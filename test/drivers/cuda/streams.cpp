// The CUDA face: streams and events.
#include "test/drivers/cuda/face.hpp"

namespace cistern::gpu::cuda {
extern "C" {

Status cuStreamCreate(Stream *stream, unsigned flags) {
    return Face::simulate([&](Machine &machine) {
        store(stream, machine.streams.create((flags & stream_non_blocking) == 0));
    });
}

Status cuStreamDestroy_v2(Stream stream) {
    return Face::simulate([&](Machine &machine) { machine.streams.destroy(handle(stream)); });
}

Status cuStreamGetCtx(Stream stream, Context *context) {
    return Face::simulate([&](Machine &machine) {
        machine.prefer_context();
        if (machine.streams.is_spoiled(handle(stream))) throw Refusal{Error::capture_spoiled};
        store(context, machine.streams.queue(handle(stream))->context);
    });
}

Status cuStreamGetId(Stream stream, unsigned long long *id) {
    return Face::simulate([&](Machine &machine) {
        machine.prefer_context();
        *id = machine.streams.id(handle(stream));
    });
}

Status cuStreamIsCapturing(Stream stream, CaptureStatus *status) {
    return Face::simulate([&](Machine &machine) {
        machine.prefer_context();
        *status = static_cast<CaptureStatus>(machine.streams.capture_state(handle(stream)));
    });
}

Status cuStreamQuery(Stream stream) {
    return Face::query([&](Machine &machine) {
        return machine.scheduler.passed(machine.streams.stream_points(handle(stream)));
    });
}

Status cuStreamSynchronize(Stream stream) {
    return Face::simulate([&](Machine &machine) {
        machine.scheduler.wait(machine.streams.stream_points(handle(stream)));
    });
}

Status cuStreamWaitEvent(Stream stream, Event event, unsigned /*flags*/) {
    return Face::simulate(
        [&](Machine &machine) { machine.streams.wait(handle(stream), handle(event)); });
}

Status cuStreamWaitValue32_v2(Stream stream, Address word, uint32_t value, unsigned flags) {
    return Face::simulate([&](Machine &machine) {
        if (flags != wait_value_at_least) throw Refusal{Error::unsupported};
        machine.stall(handle(stream), word, value);
    });
}

Status cuEventCreate(Event *event, unsigned flags) {
    return Face::simulate([&](Machine &machine) {
        if ((flags & event_disable_timing) == 0) machine.violations.note("timing is left on");
        store(event, machine.streams.create_event());
    });
}

Status cuEventDestroy_v2(Event event) {
    return Face::simulate([&](Machine &machine) { machine.streams.destroy_event(handle(event)); });
}

Status cuEventRecord(Event event, Stream stream) {
    return Face::simulate(
        [&](Machine &machine) { machine.streams.record(handle(event), handle(stream)); });
}

Status cuEventQuery(Event event) {
    return Face::query([&](Machine &machine) {
        return machine.scheduler.passed(machine.streams.event_points(handle(event)));
    });
}

Status cuEventSynchronize(Event event) {
    return Face::simulate([&](Machine &machine) {
        machine.scheduler.wait(machine.streams.event_points(handle(event)));
    });
}

Status cuLaunchHostFunc(Stream stream, HostFunction function, void *data) {
    return Face::simulate([&](Machine &machine) {
        machine.streams.submit(handle(stream), {.action = [function, data] { function(data); }});
    });
}

Status cuCtxSynchronize() {
    return Face::simulate([&](Machine &machine) {
        machine.scheduler.wait(machine.streams.context_points(machine.contexts.current()));
    });
}

}  // extern "C"

}  // namespace cistern::gpu::cuda
