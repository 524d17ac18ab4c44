#include <cistern/cuda.h>

#include "test/providers/routes/route.hpp"

bool cistern::test::register_linked_provider() {
    return cistern_plugin_register(cistern_plugin_cuda()) == CISTERN_OK;
}
