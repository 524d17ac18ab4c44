// The driver is on the program's run path, but only the program itself may load it.
#include <dlfcn.h>

#include "test/providers/routes/route.hpp"
#include "test/support/open_pool.hpp"

namespace cistern::test {

Host prepare_host() {
    const std::string spec = vendor().provider + ",load_driver=off";
    const std::string soname = vendor().soname();
    EXPECT_FAILS(try_open(spec), CISTERN_UNAVAILABLE,
                 {soname.c_str(), "is not loaded", "load_driver"});
    EXPECT_EQ(dlopen(soname.c_str(), RTLD_NOW | RTLD_NOLOAD), nullptr);
    return {.route = CISTERN_ROUTE_LOADED,
            .library = vendor().installed_path(),
            .spec = spec,
            .handle = dlopen(soname.c_str(), RTLD_NOW | RTLD_LOCAL)};
}

}  // namespace cistern::test
