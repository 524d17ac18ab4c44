// Playing a trace for a report: to see what a pool holds, and what other settings would.
#pragma once

#include "src/cli/progress.hpp"
#include "src/replay/trace.hpp"

namespace cistern::cli {

// Writes what that pool holds, and where it puts each block, into the trace's steps. It gives the
// pool, in words. With no spec it takes a model of a GPU.
std::string play_on(const std::optional<std::string> &spec, replay::Trace &trace,
                    Progress &progress);

struct Alternative {
    const char *keys;
    const char *meaning;
    std::optional<size_t> peak_held_bytes{};  // none if any request failed
    size_t mappings = 0;
};

struct Alternatives {
    bool is_on_host;
    std::vector<Alternative> all;
    std::optional<size_t> limit_bytes{};  // the recorded pool's, which each of these has
    std::string backing{};                // the recorded pool's, as a key
    bool was_debugged = false;
};

Alternatives try_settings(const replay::Trace &trace, Progress &progress);

}  // namespace cistern::cli
