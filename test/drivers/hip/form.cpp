// What tells the libraries apart: they imitate HIP 5.2, 6.3 and 7.1, each with its own exports.
#include "test/drivers/hip/face.hpp"

namespace cistern::gpu::hip {

const int major_version = CISTERN_HIP_MAJOR;

#if CISTERN_HIP_MAJOR >= 6
Status hipStreamGetDevice(Stream stream, int *device) {
    return simulate([&](Machine &machine) { *device = device_of(machine, stream); });
}

Status hipLaunchHostFunc(Stream stream, HostFunction function, void *data) {
    return simulate([&](Machine &machine) {
        machine.streams.submit(resolve(machine, stream),
                               {.action = [function, data] { function(data); }});
    });
}

Status hipUserObjectCreate(UserObject *object, void *data, HostFunction destructor,
                           unsigned references, unsigned flags) {
    return simulate([&](Machine &machine) {
        store(object, machine.graphs.create_object(data, destructor, references, flags));
    });
}

Status hipGraphRetainUserObject(Graph graph, UserObject object, unsigned references,
                                unsigned flags) {
    return simulate([&](Machine &machine) {
        machine.graphs.share_object(handle(graph), handle(object), references, flags);
    });
}

Status hipUserObjectRelease(UserObject object, unsigned references) {
    return simulate(
        [&](Machine &machine) { machine.graphs.release_object(handle(object), references); });
}
#endif

#if CISTERN_HIP_MAJOR >= 7
Status hipMemGetHandleForAddressRange(void *descriptor, void *ptr, size_t size,
                                      RangeHandleType /*type*/, unsigned long long /*flags*/) {
    return simulate([&](Machine &machine) {
        *static_cast<int *>(descriptor) = machine.memory.export_dma_buf({handle(ptr), size});
    });
}

Status hipStreamGetId(Stream stream, unsigned long long *id) {
    return simulate([&](Machine &machine) { *id = machine.streams.id(resolve(machine, stream)); });
}
#endif

}  // namespace cistern::gpu::hip
