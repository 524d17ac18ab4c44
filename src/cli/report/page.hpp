// A report's page: its words and its tables.
#pragma once

#include <span>

#include "src/replay/trace.hpp"

namespace cistern::cli {

using replay::Event, replay::RecordedPool, replay::Step, replay::Trace, replay::TraceFile;

constexpr size_t max_sections = 32;

struct Section {
    const Trace *trace;                      // with its steps
    std::optional<std::string> played_on{};  // where its held bytes and addresses are not recorded
};

// The page has no script, and refers to nothing outside itself.
std::string render_page(const TraceFile &file, std::span<const Section> sections);

}  // namespace cistern::cli
