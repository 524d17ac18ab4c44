// The CUDA face: prefetch and advice in both generations, registration and peers.
#include "test/drivers/cuda/face.hpp"

namespace cistern::gpu::cuda {
namespace {

static_assert(device_cpu == simulated::host);

// A call made with the other generation's signature lands in one of these two checks.

int place_of(Machine &machine, Location location) {
    const bool is_device = location.type == location_device && location.id >= 0;
    machine.violations.require(is_device || location.type == location_host, Error::invalid_value,
                               "not a location");
    return is_device ? location.id : simulated::host;
}

int place_of(Machine &machine, Device device) {
    machine.violations.require(device >= device_cpu && device < machine.profile.device_count,
                               Error::invalid_device, "not a device");
    return device;
}

void advise(Machine &machine, simulated::Span span, Advice advice, int place) {
    machine.contexts.current();
    machine.advise(span, static_cast<simulated::Advice>(advice), place);
}

}  // namespace

extern "C" {

Status cuMemPrefetchAsync(Address address, size_t size, Device device, Stream stream) {
    return Face::simulate([&](Machine &machine) {
        machine.prefetch({address, size}, place_of(machine, device), handle(stream));
    });
}

Status cuMemPrefetchAsync_v2(Address address, size_t size, Location location, unsigned flags,
                             Stream stream) {
    return Face::simulate([&](Machine &machine) {
        machine.violations.require(flags == 0, Error::invalid_value, "wrong flags");
        machine.prefetch({address, size}, place_of(machine, location), handle(stream));
    });
}

Status cuMemAdvise(Address address, size_t size, Advice advice, Device device) {
    return Face::simulate([&](Machine &machine) {
        advise(machine, {address, size}, advice, place_of(machine, device));
    });
}

Status cuMemAdvise_v2(Address address, size_t size, Advice advice, Location location) {
    return Face::simulate([&](Machine &machine) {
        advise(machine, {address, size}, advice, place_of(machine, location));
    });
}

Status cuMemHostRegister_v2(void *ptr, size_t size, unsigned flags) {
    return Face::simulate([&](Machine &machine) {
        if ((flags & host_register_portable) == 0) machine.violations.note("it is not portable");
        machine.pin({handle(ptr), size});
    });
}

Status cuMemHostUnregister(void *ptr) {
    return Face::simulate([&](Machine &machine) { machine.unpin(handle(ptr)); });
}

Status cuDeviceCanAccessPeer(int *can, Device accessor, Device owner) {
    return Face::simulate(
        [&](Machine &machine) { *can = machine.can_reach(accessor, owner) ? 1 : 0; });
}

Status cuCtxEnablePeerAccess(Context owner, unsigned flags) {
    return Face::simulate([&](Machine &machine) {
        machine.violations.require(flags == 0, Error::invalid_value, "wrong flags");
        machine.enable_peer(machine.current_device(), machine.contexts.device_of(handle(owner)));
    });
}

Status cuMemcpyPeerAsync(Address dst, Context dst_context, Address src, Context src_context,
                         size_t size, Stream stream) {
    return Face::simulate([&](Machine &machine) {
        machine.copy_peer(dst, machine.contexts.device_of(handle(dst_context)), src,
                          machine.contexts.device_of(handle(src_context)), size, handle(stream));
    });
}

}  // extern "C"

}  // namespace cistern::gpu::cuda
