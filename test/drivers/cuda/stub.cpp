// Libraries that look like a driver and are none. With CISTERN_WHOLE_STUB it is like the toolkit's
// stub, which has every function; without, like a shim that has a few.
#include "providers/gpu/cuda/api.hpp"

namespace cistern::gpu::cuda {

#define CISTERN_STUB(need, name, parameters)                           \
    extern "C" [[gnu::visibility("default")]] Status name parameters { \
        return Status::stub_library;                                   \
    }

#ifdef CISTERN_WHOLE_STUB
CISTERN_CUDA_FUNCTIONS(CISTERN_STUB)
#else
CISTERN_STUB(always, cuInit, (unsigned))
CISTERN_STUB(always, cuDeviceGetCount, (int *))
CISTERN_STUB(always, cuMemAlloc_v2, (Address *, size_t))
CISTERN_STUB(nothing, cuStreamGetId, (Stream, unsigned long long *))
#endif

}  // namespace cistern::gpu::cuda
