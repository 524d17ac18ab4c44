#include <cistern/cuda.h>
#include <cistern/hip.h>
#include <cistern/level_zero.h>

#include "test/providers/routes/route.hpp"

bool cistern::test::register_linked_providers() {
    for (const cistern_plugin *plugin :
         {cistern_plugin_cuda(), cistern_plugin_hip(), cistern_plugin_level_zero()}) {
        if (cistern_plugin_register(plugin) != CISTERN_OK) return false;
    }
    return true;
}
