// Playing a trace for a report: to see what a pool holds, and what other settings would.
#pragma once

#include "src/cli/progress.hpp"
#include "src/replay/trace.hpp"

namespace cistern::cli {

// Writes what that pool holds, and where it puts each block, into the trace's steps. It gives the
// pool, in words.
std::string play_on(const std::string &spec, replay::Trace &trace, Progress &progress);

struct Alternative {
    const char *keys;
    const char *meaning;
    std::optional<size_t> peak_held_bytes{};  // none if it ran out of memory
    size_t mappings = 0;
};

struct Alternatives {
    bool is_on_host;
    std::vector<Alternative> all;
};

Alternatives try_settings(const replay::Trace &trace, Progress &progress);

}  // namespace cistern::cli
