// The HIP face: captures and graphs.
#include "test/drivers/hip/face.hpp"

namespace cistern::gpu::hip {

Status hipThreadExchangeStreamCaptureMode(CaptureMode *mode) {
    return simulate([&](Machine &machine) {
        const auto wanted = static_cast<simulated::CaptureMode>(*mode);
        *mode = static_cast<CaptureMode>(machine.captures.exchange_mode(wanted));
    });
}

Status hipStreamBeginCapture(Stream stream, CaptureMode mode) {
    return simulate([&](Machine &machine) {
        if (stream == nullptr) throw Refusal{Error::capture_forbids};
        machine.captures.tolerate_legacy_use();
        machine.captures.begin(*machine.streams.queue(handle(stream)),
                               static_cast<simulated::CaptureMode>(mode));
        runtime().captures[handle(stream)] = {mode, simulated::caller().thread};
    });
}

Status hipStreamGetCaptureInfo_v2(Stream stream, CaptureStatus *status, unsigned long long *id,
                                  Graph *graph, const GraphNode ** /*nodes*/, size_t * /*count*/) {
    return simulate([&](Machine &machine) {
        *status = static_cast<CaptureStatus>(
            machine.streams.describe_capture(resolve(machine, stream), id, graph));
    });
}

Status hipStreamEndCapture(Stream stream, Graph *graph) {
    *graph = nullptr;
    return simulate([&](Machine &machine) {
        runtime().captures.erase(handle(stream));
        store(graph, machine.captures.end(*machine.streams.queue(resolve(machine, stream))));
    });
}

Status hipGraphDestroy(Graph graph) {
    return simulate([&](Machine &machine) { machine.graphs.destroy(handle(graph)); });
}

Status hipGraphInstantiateWithFlags(Executable *executable, Graph graph,
                                    unsigned long long /*flags*/) {
    return simulate([&](Machine &machine) {
        store(executable, machine.graphs.create(machine.graphs.find(handle(graph))));
    });
}

Status hipGraphLaunch(Executable executable, Stream stream) {
    return simulate(
        [&](Machine &machine) { machine.launch(handle(executable), resolve(machine, stream)); });
}

Status hipGraphExecDestroy(Executable executable) {
    return simulate([&](Machine &machine) { machine.graphs.destroy(handle(executable)); });
}

}  // namespace cistern::gpu::hip
