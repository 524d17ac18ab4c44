// The log that Umpire writes with UMPIRE_REPLAY=On: a JSON object on each line.
#pragma once

#include "src/replay/text.hpp"
#include "src/replay/trace.hpp"

namespace cistern::replay {

bool is_umpire_log(std::string_view text);

// Each allocator that is used becomes a pool.
TraceFile parse_umpire_log(std::string_view text, const std::string &name, bool keeps_steps,
                           const ReadProgress &on_progress);

}  // namespace cistern::replay
