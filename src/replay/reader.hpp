// From a file to its traces.
#pragma once

#include "src/replay/text.hpp"
#include "src/replay/trace.hpp"

namespace cistern::replay {

struct ReadOptions {
    bool keeps_steps = false;
    ReadProgress on_progress{};
};

// path may be "-". A damaged or ambiguous trace is BadInput, with its line and the cause.
TraceFile read_trace_file(const std::string &path, const ReadOptions &options);

// The same from a file's bytes; name is for messages.
TraceFile parse_trace_file(std::string bytes, const std::string &name, const ReadOptions &options);

// The pool that a replay takes by default.
Trace read_trace(const std::string &path);
Trace parse_trace(std::string bytes, const std::string &name);

}  // namespace cistern::replay
