// CUDA's error codes, and the old symbols that a correct caller never reaches.
#include "test/drivers/cuda/face.hpp"

namespace cistern::gpu::cuda {
namespace {

struct Translation {
    Error error;
    Status status;
    const char *text;
};

constexpr std::array<Translation, 22> translations{{
    {Error::none, Status::success, "no error"},
    {Error::not_ready, Status::not_ready, "not ready"},
    {Error::invalid_value, Status::invalid_value, "invalid value"},
    {Error::invalid_device, Status::invalid_device, "invalid device"},
    {Error::invalid_context, Status::invalid_context, "invalid context"},
    {Error::context_reset, Status::context_destroyed, "the context is destroyed"},
    {Error::invalid_handle, Status::invalid_handle, "invalid handle"},
    {Error::out_of_memory, Status::out_of_memory, "out of memory"},
    {Error::not_initialized, Status::not_initialized, "not initialised"},
    {Error::shutting_down, Status::deinitialized, "shutting down"},
    {Error::no_device, Status::no_device, "no device"},
    {Error::unsupported, Status::not_supported, "not supported"},
    {Error::no_peer_path, Status::peer_access_unsupported, "the devices are not peers"},
    {Error::peer_already_enabled, Status::peer_access_enabled, "the peer has access already"},
    {Error::already_registered, Status::host_memory_registered, "registered already"},
    {Error::not_registered, Status::host_memory_not_registered, "not registered"},
    {Error::capture_forbids, Status::capture_unsupported, "a capture forbids the call"},
    {Error::capture_spoiled, Status::capture_invalidated, "the capture is spoiled"},
    {Error::capture_isolated, Status::capture_isolation, "the wait would cross a capture's edge"},
    {Error::capture_implicit, Status::capture_implicit, "a blocking stream is being captured"},
    {Error::captured_event, Status::captured_event, "the event was recorded in a capture"},
    {Error::unknown, Status::unknown, "unknown error"},
}};

void refuse_old_symbol(Machine &machine) {
    machine.violations.require(false, Error::invalid_value, "a symbol of an older generation");
}

}  // namespace

Status to_status(Error error) {
    for (const Translation &translation : translations) {
        if (translation.error == error) return translation.status;
    }
    return Status::unknown;
}

extern "C" Status cuGetErrorString(Status status, const char **text) {
    *text = nullptr;
    const auto look_up = [&](Machine &) {
        for (const Translation &translation : translations) {
            if (translation.status == status) *text = translation.text;
        }
        if (*text == nullptr) throw Refusal{Error::invalid_value};
    };
    return Face::simulate(look_up, simulated::Needs::nothing);
}

#define CISTERN_OLD_SYMBOL(name)                              \
    extern "C" [[gnu::visibility("default")]] Status name() { \
        return Face::simulate(refuse_old_symbol);             \
    }
CISTERN_OLD_SYMBOL(cuDeviceTotalMem)
CISTERN_OLD_SYMBOL(cuDevicePrimaryCtxRelease)
CISTERN_OLD_SYMBOL(cuCtxPushCurrent)
CISTERN_OLD_SYMBOL(cuCtxPopCurrent)
CISTERN_OLD_SYMBOL(cuMemGetInfo)
CISTERN_OLD_SYMBOL(cuMemAlloc)
CISTERN_OLD_SYMBOL(cuMemFree)
CISTERN_OLD_SYMBOL(cuMemHostRegister)
CISTERN_OLD_SYMBOL(cuStreamDestroy)
CISTERN_OLD_SYMBOL(cuEventDestroy)

}  // namespace cistern::gpu::cuda
