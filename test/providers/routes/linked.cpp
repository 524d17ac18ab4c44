// The program links the driver.
#include "test/drivers/cuda/exports.hpp"
#include "test/providers/routes/route.hpp"
#include "test/support/gpu.hpp"

namespace cistern::test {

Host prepare_host() {
    // A call keeps the linker from dropping the library.
    gpu::cuda::cuInit(0);
    return {CISTERN_ROUTE_GLOBAL, simulated_library_path()};
}

}  // namespace cistern::test
