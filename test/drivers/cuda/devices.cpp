// The CUDA face: devices and contexts.
#include <cstdio>

#include "test/drivers/cuda/face.hpp"

namespace cistern::gpu::cuda {
namespace {

bool has(const simulated::Profile &profile, DeviceAttribute attribute) {
    switch (attribute) {
        case DeviceAttribute::pci_bus:
        case DeviceAttribute::pci_device:
        case DeviceAttribute::pci_domain:
            return false;
        case DeviceAttribute::integrated:
            return profile.integrated;
        case DeviceAttribute::managed_memory:
            return profile.managed_memory;
        case DeviceAttribute::concurrent_managed_access:
            return profile.concurrent_managed_access;
        case DeviceAttribute::virtual_memory:
            return profile.virtual_memory;
        case DeviceAttribute::page_descriptors:
            return profile.page_descriptors;
        case DeviceAttribute::registration:
            return true;
        case DeviceAttribute::ordered_frees:
            return profile.ordered_frees;
        case DeviceAttribute::dma_buf:
            return profile.dma_buf;
        case DeviceAttribute::rdma_pages:
            return profile.rdma_pages;
    }
    throw Refusal{Error::invalid_value};
}

}  // namespace

extern "C" {

Status cuInit(unsigned /*flags*/) {
    return Face::simulate(simulated::initialize, simulated::Needs::nothing);
}

Status cuDeviceGetCount(int *count) {
    return Face::simulate([&](Machine &machine) { *count = machine.profile.device_count; });
}

Status cuDeviceGet(Device *device, int ordinal) {
    return Face::on_device(ordinal, [&](Machine &) { *device = ordinal; });
}

Status cuDeviceGetName(char *name, int size, Device device) {
    return Face::on_device(device, [&](Machine &) {
        (void)std::snprintf(name, static_cast<size_t>(size), "Simulated GPU %d", device);
    });
}

Status cuDeviceGetAttribute(int *value, DeviceAttribute attribute, Device device) {
    return Face::on_device(device, [&](Machine &machine) {
        *value = attribute == DeviceAttribute::pci_bus ? simulated::pci_bus_of(device)
                                                       : int{has(machine.profile, attribute)};
    });
}

Status cuDeviceTotalMem_v2(size_t *bytes, Device device) {
    return Face::on_device(device,
                           [&](Machine &machine) { *bytes = machine.profile.capacity_bytes; });
}

Status cuDevicePrimaryCtxRetain(Context *context, Device device) {
    return Face::simulate(
        [&](Machine &machine) { store(context, machine.contexts.retain_primary(device)); });
}

Status cuDevicePrimaryCtxRelease_v2(Device device) {
    return Face::simulate(
        [&](Machine &machine) { machine.release_context(simulated::Contexts::primary(device)); });
}

Status cuDevicePrimaryCtxReset_v2(Device device) {
    return Face::on_device(device, [&](Machine &machine) { machine.reset_device(device); });
}

Status cuCtxGetId(Context context, unsigned long long *id) {
    return Face::simulate([&](Machine &machine) { *id = machine.contexts.id_of(handle(context)); });
}

Status cuDevicePrimaryCtxGetState(Device device, unsigned *flags, int *active) {
    return Face::on_device(device, [&](Machine &machine) {
        *flags = 0;
        *active = machine.contexts.alive(simulated::Contexts::primary(device)) ? 1 : 0;
    });
}

Status cuCtxCreate_v2(Context *context, unsigned /*flags*/, Device device) {
    return Face::simulate([&](Machine &machine) {
        store(context, machine.contexts.create(device));
        machine.contexts.push(handle(*context));
    });
}

Status cuCtxDestroy_v2(Context context) {
    return Face::simulate([&](Machine &machine) {
        machine.release_context(handle(context));
        if (machine.contexts.top() == handle(context)) machine.contexts.pop();
    });
}

Status cuCtxGetCurrent(Context *context) {
    return Face::simulate([&](Machine &machine) { store(context, machine.contexts.top()); });
}

Status cuCtxSetCurrent(Context context) {
    return Face::simulate([&](Machine &machine) {
        if (machine.contexts.top() != 0) machine.contexts.pop();
        if (context != nullptr) machine.contexts.push(handle(context));
    });
}

Status cuCtxGetDevice(Device *device) {
    return Face::simulate([&](Machine &machine) {
        const Handle context = machine.contexts.top();
        if (context != 0 && !machine.contexts.alive(context)) throw Refusal{Error::invalid_context};
        *device = machine.contexts.device_of(context);
    });
}

Status cuCtxPushCurrent_v2(Context context) {
    return Face::simulate([&](Machine &machine) { machine.contexts.push(handle(context)); });
}

Status cuCtxPopCurrent_v2(Context *context) {
    return Face::simulate([&](Machine &machine) {
        const Handle popped = machine.contexts.pop();
        if (context != nullptr) store(context, popped);
    });
}

}  // extern "C"

}  // namespace cistern::gpu::cuda
