// The HIP face: streams and events.
#include <atomic>

#include "test/drivers/hip/face.hpp"

namespace cistern::gpu::hip {
namespace {

// Before HIP 7, asking about a destroyed stream is safe.
void check_exists(Stream stream) {
    if (major_version < 7 && handle(stream) > per_thread_stream &&
        !runtime().streams.contains(stream))
        throw Refusal{Error::invalid_context};
}

// The stream of the event's last record, if that is a live one other than the legacy stream.
std::shared_ptr<simulated::Queue> queue_of(Event event) {
    return runtime().recorded_on[event].lock();
}

// From 5.7 HIP looks at that stream, even one that is gone, and takes the event for part of a
// capture that began after its record.
simulated::Points points_of(Machine &machine, Event event) {
    if (major_version > 5 && runtime().outlived_their_stream.contains(event))
        machine.violations.note("HIP reads the event's stream, which has been destroyed");
    if (const auto queue = queue_of(event); major_version > 5 && queue != nullptr)
        machine.captures.check_not_captured(*queue, Error::captured_event);
    return machine.streams.event_points(handle(event));
}

void wait_for_word(Machine &machine, Stream stream, void *word, uint64_t value, unsigned flags) {
    if (flags != wait_value_at_least || value > UINT32_MAX) throw Refusal{Error::unsupported};
    const Handle waiter = resolve(machine, stream);
    if (const auto write = runtime().unwritten_words.find(handle(word));
        write != runtime().unwritten_words.end())
        machine.streams.submit(waiter, {.after = write->second});
    machine.stall(waiter, handle(word), static_cast<uint32_t>(value));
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

// It waits for the stream's work, so no later stream has the handle while any is pending.
Status hipStreamDestroy(Stream stream) {
    return simulate([&](Machine &machine) {
        const auto queue = machine.streams.queue(handle(stream));
        for (const auto &[event, its_queue] : runtime().recorded_on) {
            if (its_queue.lock() == queue) runtime().outlived_their_stream.insert(event);
        }
        machine.scheduler.wait({tail(queue)});
        machine.streams.destroy(handle(stream));
        runtime().streams.erase(stream);
        runtime().captures.erase(handle(stream));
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
        // It takes the work of a stream that it has forgotten for done.
        if (major_version > 5 && runtime().outlived_their_stream.contains(event)) return;
        const auto queue = queue_of(event);
        if (major_version > 5 && queue != nullptr && !machine.streams.is_captured(handle(event)) &&
            machine.captures.state(*queue) != simulated::CaptureState::none)
            throw Refusal{Error::capture_isolated};
        machine.streams.wait(resolve(machine, stream), handle(event));
    });
}

Status hipStreamWaitValue32(Stream stream, void *word, uint32_t value, unsigned flags,
                            uint32_t mask) {
    return simulate([&](Machine &machine) {
        if (mask != UINT32_MAX) throw Refusal{Error::unsupported};
        wait_for_word(machine, stream, word, value, flags);
    });
}

Status hipStreamWaitValue64(Stream stream, void *word, uint64_t value, unsigned flags,
                            uint64_t mask) {
    return simulate([&](Machine &machine) {
        if (mask != UINT64_MAX) throw Refusal{Error::unsupported};
        wait_for_word(machine, stream, word, value, flags);
    });
}

Status hipStreamWriteValue64(Stream stream, void *word, uint64_t value, unsigned /*flags*/) {
    return simulate([&](Machine &machine) {
        const auto is_pinned = [&memory = machine.memory, word] {
            const auto placement = memory.classify(handle(word));
            return placement && placement->kind == simulated::Kind::pinned;
        };
        machine.violations.require(is_pinned(), Error::invalid_value, "the word is not pinned");
        // It is a gate, since an action would not run unasked.
        const auto write = [=] {
            if (is_pinned()) std::atomic_ref{*static_cast<uint64_t *>(word)} = value;
            return true;
        };
        const Handle writer = resolve(machine, stream);
        machine.streams.submit(writer, {.gate = write});
        runtime().unwritten_words[handle(word)] = {tail(machine.streams.queue(writer))};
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
        runtime().outlived_their_stream.erase(event);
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

// It spoils captures from 6.2.
Status hipDeviceSynchronize() {
    return simulate([&](Machine &machine) {
        const Handle context = machine.contexts.current();
        machine.scheduler.wait(major_version > 5 ? machine.streams.context_points(context)
                                                 : machine.scheduler.tails(context));
    });
}

}  // namespace cistern::gpu::hip
