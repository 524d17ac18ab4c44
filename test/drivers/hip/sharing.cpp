// The HIP face: memory between processes.
#include "providers/gpu/hip/functions.hpp"
#include "test/drivers/hip/face.hpp"

namespace cistern::gpu::hip {

Status hipDeviceGetUuid(DeviceUuid *uuid, int device) {
    return simulate([&](Machine &machine) {
        machine.contexts.check_device(device);
        uuid->bytes = machine.memory.uuid_of(device);
    });
}

Status hipMemGetAddressRange(void **base, size_t *size, void *ptr) {
    return simulate([&](Machine &machine) {
        const simulated::Span found = machine.memory.allocation_around(handle(ptr));
        store(base, found.begin);
        *size = found.size;
    });
}

Status hipIpcGetMemHandle(IpcHandle *out, void *base) {
    return simulate([&](Machine &machine) {
        simulated::store_legacy(out, machine.memory.legacy_handle(handle(base)));
        if (major_version < 7 || has_setting("HSA_ENABLE_IPC_MODE_LEGACY", '1')) return;
        runtime().exported.insert(handle(base));
        machine.memory.stop_counting(handle(base));
    });
}

Status hipIpcOpenMemHandle(void **base, IpcHandle given, unsigned flags) {
    return simulate([&](Machine &machine) {
        machine.violations.require(flags == (major_version == 5 ? 0 : 1), Error::invalid_value,
                                   "wrong flags");
        store(base,
              machine.memory.open_legacy(simulated::legacy_in(given), machine.current_device(),
                                         machine.contexts.current(), false));
    });
}

Status hipIpcCloseMemHandle(void *base) {
    return simulate([&](Machine &machine) { machine.memory.close_import(handle(base)); });
}

}  // namespace cistern::gpu::hip
