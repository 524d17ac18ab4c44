// The program opens the driver RTLD_GLOBAL, under a name that the provider does not know.
#include <dlfcn.h>

#include "test/providers/routes/route.hpp"

namespace cistern::test {

Host prepare_host() {
    const std::string path = vendor().own_path();
    return {.route = CISTERN_ROUTE_GLOBAL,
            .library = path,
            .handle = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL)};
}

}  // namespace cistern::test
