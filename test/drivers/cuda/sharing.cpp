// The CUDA face: memory between processes.
#include "test/drivers/cuda/face.hpp"

namespace cistern::gpu::cuda {

extern "C" {

Status cuDeviceGetUuid_v2(DeviceUuid *uuid, Device device) {
    return Face::on_device(device,
                           [&](Machine &machine) { uuid->bytes = machine.memory.uuid_of(device); });
}

Status cuMemGetAddressRange_v2(Address *base, size_t *size, Address address) {
    return Face::simulate([&](Machine &machine) {
        machine.contexts.current();
        const simulated::Span found = machine.memory.allocation_around(address);
        *base = found.begin;
        *size = found.size;
    });
}

Status cuIpcGetMemHandle(IpcHandle *out, Address base) {
    return Face::simulate([&](Machine &machine) {
        machine.contexts.current();
        simulated::store_legacy(out, machine.memory.legacy_handle(base));
    });
}

Status cuIpcOpenMemHandle_v2(Address *base, IpcHandle given, unsigned flags) {
    return Face::simulate([&](Machine &machine) {
        machine.violations.require(flags == 1, Error::invalid_value, "wrong flags");
        const int device = machine.current_device();
        machine.captures.check_unsafe_call();
        *base = machine.memory.open_legacy(simulated::legacy_in(given), device,
                                           machine.contexts.current(), true);
    });
}

Status cuIpcCloseMemHandle(Address base) {
    return Face::simulate([&](Machine &machine) {
        machine.contexts.current();
        machine.captures.check_unsafe_call();
        machine.memory.close_import(base);
    });
}

Status cuMemExportToShareableHandle(void *descriptor, PageHandle page, PageHandleType /*type*/,
                                    unsigned long long /*flags*/) {
    return Face::simulate([&](Machine &machine) {
        *static_cast<int *>(descriptor) = machine.memory.export_page(page);
    });
}

Status cuMemImportFromShareableHandle(PageHandle *page, void *descriptor, PageHandleType /*type*/) {
    return Face::simulate([&](Machine &machine) {
        machine.contexts.current();
        *page = machine.memory.import_page(static_cast<int>(handle(descriptor)));
    });
}

Status cuMemGetHandleForAddressRange(void *descriptor, Address address, size_t size,
                                     RangeHandleType /*type*/, unsigned long long /*flags*/) {
    return Face::simulate([&](Machine &machine) {
        machine.contexts.current();
        *static_cast<int *>(descriptor) = machine.memory.export_dma_buf({address, size});
    });
}

}  // extern "C"

}  // namespace cistern::gpu::cuda
