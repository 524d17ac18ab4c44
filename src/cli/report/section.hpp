// What a report says of one pool.
#pragma once

#include "src/cli/report/alternatives.hpp"
#include "src/cli/report/markup.hpp"
#include "src/cli/report/summary.hpp"

namespace cistern::cli {

struct Section {
    const TraceFile &file;
    const Trace &trace;  // with its steps
    names::Namer &namer;
    std::string anchor;
    std::string title;                     // empty if the page needs none
    std::optional<std::string> played_on;  // where its held bytes and addresses are not recorded
    Alternatives alternatives;
};

Markup render_section(const Section &section);

}  // namespace cistern::cli
