#include "test/providers/routes/route.hpp"

bool cistern::test::register_linked_provider() {
    return false;
}
