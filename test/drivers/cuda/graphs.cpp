// The CUDA face: captures, graphs and user objects.
#include "test/drivers/cuda/face.hpp"

namespace cistern::gpu::cuda {
extern "C" {

Status cuThreadExchangeStreamCaptureMode(CaptureMode *mode) {
    return Face::simulate([&](Machine &machine) {
        const auto wanted = static_cast<simulated::CaptureMode>(*mode);
        *mode = static_cast<CaptureMode>(machine.captures.exchange_mode(wanted));
    });
}

Status cuStreamBeginCapture_v2(Stream stream, CaptureMode mode) {
    return Face::simulate([&](Machine &machine) {
        if (handle(stream) == legacy_stream) throw Refusal{Error::capture_forbids};
        machine.captures.begin(*machine.streams.queue(handle(stream)),
                               static_cast<simulated::CaptureMode>(mode));
    });
}

Status cuStreamGetCaptureInfo_v2(Stream stream, CaptureStatus *status, uint64_t *id, Graph *graph,
                                 const GraphNode ** /*nodes*/, size_t * /*count*/) {
    return Face::simulate([&](Machine &machine) {
        *status =
            static_cast<CaptureStatus>(machine.streams.describe_capture(handle(stream), id, graph));
    });
}

Status cuStreamGetCaptureInfo_v3(Stream stream, CaptureStatus *status, uint64_t *id, Graph *graph,
                                 const GraphNode ** /*nodes*/, const GraphEdge ** /*edges*/,
                                 size_t * /*count*/) {
    return Face::simulate([&](Machine &machine) {
        *status =
            static_cast<CaptureStatus>(machine.streams.describe_capture(handle(stream), id, graph));
    });
}

Status cuStreamEndCapture(Stream stream, Graph *graph) {
    *graph = nullptr;
    return Face::simulate([&](Machine &machine) {
        store(graph, machine.captures.end(*machine.streams.queue(handle(stream))));
    });
}

Status cuGraphDestroy(Graph graph) {
    return Face::simulate([&](Machine &machine) { machine.graphs.destroy(handle(graph)); });
}

Status cuGraphInstantiateWithFlags(Executable *executable, Graph graph,
                                   unsigned long long /*flags*/) {
    return Face::simulate([&](Machine &machine) {
        store(executable, machine.graphs.create(machine.graphs.find(handle(graph))));
    });
}

Status cuGraphLaunch(Executable executable, Stream stream) {
    return Face::simulate(
        [&](Machine &machine) { machine.launch(handle(executable), handle(stream)); });
}

Status cuGraphExecDestroy(Executable executable) {
    return Face::simulate([&](Machine &machine) { machine.graphs.destroy(handle(executable)); });
}

Status cuUserObjectCreate(UserObject *object, void *data, HostFunction destructor,
                          unsigned references, unsigned flags) {
    return Face::simulate([&](Machine &machine) {
        store(object, machine.graphs.create_object(data, destructor, references, flags));
    });
}

Status cuGraphRetainUserObject(Graph graph, UserObject object, unsigned references,
                               unsigned flags) {
    return Face::simulate([&](Machine &machine) {
        machine.graphs.share_object(handle(graph), handle(object), references, flags);
    });
}

Status cuUserObjectRelease(UserObject object, unsigned references) {
    return Face::simulate(
        [&](Machine &machine) { machine.graphs.release_object(handle(object), references); });
}

}  // extern "C"

}  // namespace cistern::gpu::cuda
