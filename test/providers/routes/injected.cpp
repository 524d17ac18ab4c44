// The program hands over a table, from a library that no search would find.
#include <dlfcn.h>

#include "test/providers/routes/route.hpp"
#include "test/providers/symbols.hpp"
#include "test/support/gpu.hpp"

namespace cistern::test {

Host prepare_host() {
    const std::string path = simulated_library_path();
    void *handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    return {.route = CISTERN_ROUTE_INJECTED,
            .library = path,
            .symbols = symbols_of(handle),
            .handle = handle};
}

}  // namespace cistern::test
