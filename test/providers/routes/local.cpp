// The program opens the driver RTLD_LOCAL, from a folder that the loader does not search.
#include <dlfcn.h>

#include "test/providers/routes/route.hpp"
#include "test/support/gpu.hpp"

namespace cistern::test {

Host prepare_host() {
    const std::string path = simulated_library_path(installed_driver);
    return {.route = CISTERN_ROUTE_LOADED,
            .library = path,
            .handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)};
}

}  // namespace cistern::test
