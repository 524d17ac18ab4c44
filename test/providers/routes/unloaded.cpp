// Nothing has loaded the driver. It is on the program's run path.
#include "test/providers/routes/route.hpp"

namespace cistern::test {

Host prepare_host() {
    return {CISTERN_ROUTE_OPENED, vendor().installed_path()};
}

}  // namespace cistern::test
