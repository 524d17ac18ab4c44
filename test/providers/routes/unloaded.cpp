// Nothing has loaded the driver. It is on the program's run path.
#include "test/providers/routes/route.hpp"
#include "test/support/gpu.hpp"

namespace cistern::test {

Host prepare_host() {
    return {CISTERN_ROUTE_OPENED, simulated_library_path(installed_driver)};
}

}  // namespace cistern::test
