#pragma once

#include <cistern/status.h>

namespace cistern::assembly {

// See cistern_services.
cistern_status precede_fork_handlers(const void *library);

}  // namespace cistern::assembly
