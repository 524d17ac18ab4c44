// The program hands over a table, from a library that no search would find.
#include <dlfcn.h>

#include "test/providers/routes/route.hpp"

namespace cistern::test {

Host prepare_host() {
    const std::string path = vendor().own_path();
    Host host{.route = CISTERN_ROUTE_INJECTED,
              .library = path,
              .handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)};
    for (const char *name : vendor().functions)
        host.symbols.push_back({name, reinterpret_cast<void (*)()>(dlsym(host.handle, name))});
    return host;
}

}  // namespace cistern::test
