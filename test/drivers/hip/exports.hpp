// What a library that stands in for HIP may export.
#pragma once

#include "test/drivers/hip/api.hpp"

namespace cistern::gpu::hip {

#define CISTERN_DECLARE(need, name, parameters) \
    extern "C" [[gnu::visibility("default")]] Status name parameters;
#define CISTERN_DECLARE_PLAIN(Value, name, Parameter) \
    extern "C" [[gnu::visibility("default")]] Value name(Parameter);
CISTERN_HIP_FUNCTIONS(CISTERN_DECLARE)
CISTERN_HIP_NEWER_FUNCTIONS(CISTERN_DECLARE)
CISTERN_HIP_APPLICATION_FUNCTIONS(CISTERN_DECLARE)
CISTERN_HIP_PLAIN_FUNCTIONS(CISTERN_DECLARE_PLAIN)
#undef CISTERN_DECLARE
#undef CISTERN_DECLARE_PLAIN

}  // namespace cistern::gpu::hip
