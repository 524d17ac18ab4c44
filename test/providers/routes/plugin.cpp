#include "test/providers/routes/route.hpp"

bool cistern::test::register_linked_providers() {
    return false;
}
