// What the sources of the CUDA face share.
#pragma once

#include "test/drivers/cuda/exports.hpp"
#include "test/drivers/gpu/driver.hpp"

namespace cistern::gpu::cuda {

using simulated::Error;
using simulated::Handle;
using simulated::Machine;
using simulated::Refusal;

Status to_status(Error error);

// The default argument makes the exported function's own name the one that is counted.
inline Status simulate(const std::function<void(Machine &)> &body,
                       simulated::Needs needs = simulated::Needs::initialization,
                       const char *symbol = __builtin_FUNCTION()) {
    return to_status(simulated::call(symbol, needs, body));
}

inline Handle handle(const void *opaque) {
    return reinterpret_cast<Handle>(opaque);
}

inline Handle handle(Stream stream) {
    static_assert(legacy_stream == simulated::legacy_stream &&
                  per_thread_stream == simulated::per_thread_stream);
    return stream == nullptr ? legacy_stream : reinterpret_cast<Handle>(stream);
}

template <typename Opaque>
void store(Opaque **out, Handle value) {
    *out = static_cast<Opaque *>(to_pointer(value));
}

}  // namespace cistern::gpu::cuda
