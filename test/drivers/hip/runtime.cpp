// The HIP face: starting, the last error, and devices.
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "test/drivers/hip/face.hpp"

namespace cistern::gpu::hip {
namespace {

using simulated::caller;
using simulated::Contexts;

constexpr std::array<std::pair<Error, Status>, 18> statuses{{
    {Error::none, Status::success},
    {Error::not_ready, Status::not_ready},
    {Error::invalid_value, Status::invalid_value},
    {Error::invalid_device, Status::invalid_device},
    {Error::invalid_context, Status::context_destroyed},
    {Error::invalid_handle, Status::invalid_handle},
    {Error::out_of_memory, Status::out_of_memory},
    {Error::not_initialized, Status::not_initialized},
    {Error::shutting_down, Status::deinitialized},
    {Error::no_device, Status::no_device},
    {Error::unsupported, Status::not_supported},
    {Error::no_peer_path, Status::invalid_device},
    {Error::peer_already_enabled, Status::peer_access_enabled},
    {Error::capture_forbids, Status::capture_unsupported},
    {Error::capture_spoiled, Status::capture_invalidated},
    {Error::capture_isolated, Status::capture_isolation},
    {Error::capture_implicit, Status::capture_implicit},
    {Error::captured_event, Status::captured_event},
}};

thread_local Status last_error = Status::success;
// The code under test has caused it, and must take it back with its next call.
thread_local bool owes_last_error = false;

Status to_status(Error error) {
    if (error == Error::no_device && major_version == 5) return Status::invalid_device;
    for (const auto &[known, status] : statuses) {
        if (known == error) return status;
    }
    return Status::unknown;
}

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
        case DeviceAttribute::pageable_memory_access: {
            const char *xnack = std::getenv("HSA_XNACK");
            return profile.concurrent_managed_access && (xnack == nullptr || *xnack != '0');
        }
        case DeviceAttribute::virtual_memory:
            if (major_version > 5) return profile.virtual_memory;
    }
    throw Refusal{Error::invalid_value};
}

Status on_device(int device, const Body &body, const char *symbol = __builtin_FUNCTION()) {
    const auto checked = [&](Machine &machine) {
        machine.contexts.check_device(device);
        body(machine);
    };
    return simulate(checked, symbol);
}

// HIP frees what it keeps for the device's pages, so none of them, and no reservation that had one,
// can be given back.
void lose_pages(Machine &machine, int device) {
    std::set<uintptr_t> lost;
    std::erase_if(runtime().mappings, [&](const auto &mapping) {
        if (machine.memory.classify(mapping.first)->device != device) return false;
        machine.memory.unmap({mapping.first, mapping.second});
        lost.insert(std::prev(runtime().reservations.upper_bound(mapping.first))->first);
        return true;
    });
    for (const uintptr_t base : lost)
        machine.memory.unreserve({base, runtime().reservations.extract(base).mapped()});
    std::erase_if(runtime().pages, [&](const auto &page) {
        if (page.second == device) machine.memory.release_page(handle(page.first));
        return page.second == device;
    });
}

}  // namespace

Runtime &runtime() {
    static auto *const state = new Runtime;
    return *state;
}

Error start(const char *symbol) {
    const bool was_observed = std::exchange(caller().observed, false);
    const Error error = simulated::call(symbol, simulated::Needs::nothing, [](Machine &machine) {
        if (std::exchange(owes_last_error, false))
            machine.violations.note("the error of the call before was left for the program");
        if (!machine.initialized) {
            simulated::initialize(machine);
            runtime() = {};
            for (int device = 0; device < machine.profile.device_count; ++device)
                machine.contexts.retain_primary(device);
        }
        if (machine.contexts.top() == 0) machine.contexts.push(Contexts::primary(0));
        // Like an event, a word is written as soon as the work before it has run.
        std::erase_if(runtime().unwritten_words,
                      [&](const auto &word) { return machine.scheduler.passed(word.second); });
    });
    caller().observed = was_observed;
    return error;
}

Status finish(Error error) {
    const Status status = to_status(error);
    const bool is_sticky = major_version >= 7;
    if (is_sticky && (status == Status::success || status == Status::not_ready)) return status;
    const bool was_pending = is_sticky && last_error != Status::success;
    owes_last_error = status != Status::success && !was_pending && caller().observed;
    return last_error = status;
}

// These three are not counted, and meet no fault.

Status hipGetLastError() {
    owes_last_error = false;
    start(__func__);
    return std::exchange(last_error, Status::success);
}

Status hipPeekAtLastError() {
    start(__func__);
    return last_error;
}

const char *hipGetErrorString(Status status) {
    if (status == Status::out_of_memory) return "out of memory";
    return status == Status::unknown ? "unknown error" : "a simulated error";
}

Status hipRuntimeGetVersion(int *version) {
    *version = std::array{50221153, 60342134, 70125424}.at(static_cast<size_t>(major_version - 5));
    return start(__func__) == Error::no_device ? finish(Error::none) : simulate([](Machine &) {});
}

Status hipInit(unsigned flags) {
    return simulate([&](Machine &machine) {
        machine.violations.require(flags == 0, Error::invalid_value, "wrong flags");
    });
}

Status hipGetDeviceCount(int *count) {
    return simulate([&](Machine &machine) { *count = machine.profile.device_count; });
}

Status hipGetDevice(int *device) {
    return simulate([&](Machine &machine) { *device = machine.current_device(); });
}

Status hipSetDevice(int device) {
    return on_device(device, [&](Machine &machine) {
        machine.contexts.pop();
        machine.contexts.push(Contexts::primary(device));
    });
}

// Unlike CUDA's, the device is ready again at once.
Status hipDeviceReset() {
    return simulate([](Machine &machine) {
        const int device = machine.current_device();
        machine.reset_device(device);
        machine.contexts.retain_primary(device);
        std::erase_if(runtime().exported,
                      [&](uintptr_t base) { return !machine.memory.classify(base); });
        lose_pages(machine, device);
    });
}

Status hipDeviceGetName(char *name, int size, int device) {
    return on_device(device, [&](Machine &) {
        (void)std::snprintf(name, static_cast<size_t>(size), "Simulated GPU %d", device);
    });
}

Status hipDeviceGetAttribute(int *value, DeviceAttribute attribute, int device) {
    return on_device(device, [&](Machine &machine) {
        *value = attribute == DeviceAttribute::pci_bus ? simulated::pci_bus_of(device)
                                                       : int{has(machine.profile, attribute)};
    });
}

Status hipDeviceTotalMem(size_t *bytes, int device) {
    return on_device(device, [&](Machine &machine) { *bytes = machine.profile.capacity_bytes; });
}

Status hipDeviceCanAccessPeer(int *can, int accessor, int owner) {
    return simulate([&](Machine &machine) { *can = machine.can_reach(accessor, owner) ? 1 : 0; });
}

Status hipDeviceEnablePeerAccess(int owner, unsigned flags) {
    return on_device(owner, [&](Machine &machine) {
        machine.violations.require(flags == 0, Error::invalid_value, "wrong flags");
        machine.enable_peer(machine.current_device(), owner);
    });
}

}  // namespace cistern::gpu::hip
