// A report's drawings, in SVG. None grows with the length of the trace.
#pragma once

#include "src/cli/report/markup.hpp"
#include "src/cli/report/summary.hpp"

namespace cistern::cli {

enum class Axis { seconds, steps };

// On an axis of steps, it shows at most that many, around the peak.
Markup draw_timeline(const Trace &trace, const Summary &summary, Axis axis,
                     size_t most_steps = SIZE_MAX);
Markup draw_sizes(const Summary &summary);

// The snapshot has at least one block.
Markup draw_address_map(const Snapshot &snapshot);

}  // namespace cistern::cli
