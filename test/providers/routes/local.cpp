// The program opens the driver RTLD_LOCAL, from a folder that the loader does not search.
#include <dlfcn.h>

#include "test/providers/routes/route.hpp"

namespace cistern::test {

Host prepare_host() {
    const std::string path = vendor().installed_path();
    return {.route = CISTERN_ROUTE_LOADED,
            .library = path,
            .handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)};
}

}  // namespace cistern::test
