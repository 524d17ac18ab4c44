// The Level Zero face: Intel's way to pin host memory, which makes no allocation of it.
#include "test/drivers/level_zero/face.hpp"

namespace cistern::gpu::level_zero {
namespace {

Status zexDriverImportExternalPointer(DriverHandle /*driver*/, void *ptr, size_t size) {
    return Face::simulate([&](Machine &machine) {
        auto &imported = State::of(machine).imported_pointers;
        if (simulated::holding(imported, handle(ptr)) != imported.end()) return;
        machine.memory.pin({handle(ptr), size}, 0, 0);
        imported[handle(ptr)] = {handle(ptr), size};
    });
}

Status zexDriverReleaseImportedPointer(DriverHandle /*driver*/, void *ptr) {
    return Face::simulate([&](Machine &machine) {
        machine.memory.unpin(handle(ptr));
        State::of(machine).imported_pointers.erase(handle(ptr));
    });
}

Status zexDriverGetHostPointerBaseAddress(DriverHandle /*driver*/, void *ptr, void **base) {
    return Face::simulate([&](Machine &machine) {
        auto &imported = State::of(machine).imported_pointers;
        const auto found = simulated::holding(imported, handle(ptr));
        if (found == imported.end()) throw Refusal{Error::invalid_value};
        store(base, found->first);
    });
}

}  // namespace

extern "C" Status zeDriverGetExtensionFunctionAddress(DriverHandle /*driver*/, const char *wanted,
                                                      void **address) {
    return Face::simulate([&](const Machine & /*machine*/) {
        *address = nullptr;
#define CISTERN_OFFER(need, name, parameters) \
    if (std::strcmp(wanted, #name) == 0) *address = reinterpret_cast<void *>(name);
        CISTERN_LEVEL_ZERO_IMPORTED_POINTERS(CISTERN_OFFER)
#undef CISTERN_OFFER
        if (*address == nullptr) throw Refusal{Error::invalid_value};
    });
}

}  // namespace cistern::gpu::level_zero
