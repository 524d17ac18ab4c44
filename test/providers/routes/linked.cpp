// The program links every vendor's driver, under names that the providers do not know.
#include "test/providers/routes/route.hpp"

namespace cistern::test {

Host prepare_host() {
    return {CISTERN_ROUTE_GLOBAL, vendor().own_path()};
}

}  // namespace cistern::test
