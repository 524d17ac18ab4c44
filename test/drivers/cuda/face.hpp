// What the sources of the CUDA face share.
#pragma once

#include "test/drivers/cuda/exports.hpp"
#include "test/drivers/gpu/face.hpp"

namespace cistern::gpu::cuda {

using simulated::Error;
using simulated::Handle;
using simulated::Machine;
using simulated::Refusal;

Status to_status(Error error);

using Face = simulated::Face<to_status>;
using simulated::handle;
using simulated::store;

inline Handle handle(Stream stream) {
    static_assert(legacy_stream == simulated::legacy_stream &&
                  per_thread_stream == simulated::per_thread_stream);
    return stream == nullptr ? legacy_stream : reinterpret_cast<Handle>(stream);
}

}  // namespace cistern::gpu::cuda
