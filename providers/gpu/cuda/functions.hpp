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
        case Status::not_permitted:
        case Status::not_supported:
            return Outcome::unsupported;
        case Status::capture_unsupported:
        case Status::capture_implicit:
            return Outcome::capturing;
        case Status::invalid_context:
            return Outcome::no_context;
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

// The table points into the object, which therefore is never copied.
struct Functions {
#define CISTERN_MEMBER(need, name, parameters) \
    Function<outcome_of, Status parameters> name{{#name, Need::need}};
    CISTERN_CUDA_FUNCTIONS(CISTERN_MEMBER)
#undef CISTERN_MEMBER

#define CISTERN_NAME(need, name, parameters) #name,
    static constexpr size_t entry_count = std::size({CISTERN_CUDA_FUNCTIONS(CISTERN_NAME)});
#undef CISTERN_NAME

#define CISTERN_ADDRESS(need, name, parameters) &name,
    const std::array<Entry *, entry_count> entries{CISTERN_CUDA_FUNCTIONS(CISTERN_ADDRESS)};
#undef CISTERN_ADDRESS
};

}  // namespace cistern::gpu::cuda
