// The driver is on the program's run path, but only the program itself may load it.
#include <dlfcn.h>

#include "test/providers/routes/route.hpp"
#include "test/support/gpu.hpp"
#include "test/support/open_pool.hpp"

namespace cistern::test {

Host prepare_host() {
    const std::string spec = "cuda,load_driver=off";
    EXPECT_FAILS(try_open(spec), CISTERN_UNAVAILABLE,
                 {"libcuda.so.1 is not loaded", "load_driver"});
    EXPECT_EQ(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), nullptr);
    return {.route = CISTERN_ROUTE_LOADED,
            .library = simulated_library_path(installed_driver),
            .spec = spec,
            .handle = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)};
}

}  // namespace cistern::test
