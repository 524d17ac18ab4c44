// The table of CUDA's functions, and what their statuses mean.
#pragma once

#include "providers/gpu/cuda/api.hpp"
#include "providers/gpu/function.hpp"

namespace cistern::gpu::cuda {

constexpr Outcome outcome_of(Status status) noexcept {
    if (status == Status::success) [[likely]]
        return Outcome::ok;
    switch (status) {
        case Status::not_ready:
            return Outcome::not_ready;
        case Status::out_of_memory:
            return Outcome::out_of_memory;
        case Status::invalid_value:
        case Status::invalid_device:
        case Status::invalid_handle:
            return Outcome::invalid;
        case Status::peer_access_unsupported:
        case Status::not_permitted:
        case Status::not_supported:
            return Outcome::unsupported;
        case Status::capture_unsupported:
        case Status::capture_invalidated:
        case Status::capture_implicit:
            return Outcome::capturing;
        case Status::peer_access_enabled:
        case Status::host_memory_registered:
            return Outcome::already_done;
        case Status::invalid_context:
            return Outcome::no_context;
        case Status::context_destroyed:
            return Outcome::reset;
        case Status::stub_library:
            return Outcome::no_driver;
        case Status::no_device:
            return Outcome::no_device;
        case Status::not_initialized:
            return Outcome::not_initialized;
        case Status::deinitialized:
            return Outcome::exiting;
        default:
            return Outcome::failed;
    }
}

#define CISTERN_CUDA_ALL(X) CISTERN_CUDA_FUNCTIONS(X) CISTERN_CUDA_OLDER_FUNCTIONS(X)

struct Functions {
    Functions() noexcept {
        cuMemPrefetchAsync_v2.substitute = &cuMemPrefetchAsync;
        cuMemAdvise_v2.substitute = &cuMemAdvise;
        cuStreamGetCaptureInfo_v3.substitute = &cuStreamGetCaptureInfo_v2;
    }

    CISTERN_TABLE(CISTERN_CUDA_ALL);
};

}  // namespace cistern::gpu::cuda
