// The rows that CISTERN_TRACE writes.
#pragma once

#include "src/replay/table.hpp"

namespace cistern::replay {

// The table's header is a recording's.
TraceFile parse_recording(Table &table, bool keeps_steps);

}  // namespace cistern::replay
