// The part of a report that says what would help.
#pragma once

#include "src/cli/report/alternatives.hpp"
#include "src/cli/report/markup.hpp"
#include "src/cli/report/summary.hpp"

namespace cistern::cli {

void write_advice(Markup &page, const Trace &trace, const Summary &summary,
                  const Alternatives &alternatives);

}  // namespace cistern::cli
