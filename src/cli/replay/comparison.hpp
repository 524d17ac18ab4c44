// The results of one trace on several pools, and the two ways to print them.
#pragma once

#include "src/replay/player.hpp"

namespace cistern::cli {

using replay::Timing, replay::Trace, replay::TraceFile;

struct PoolResult {
    std::string spec;
    std::optional<std::string> error{};  // with one, nothing below counts
    bool is_bad_spec = false;
    std::string provider{};
    std::string device_name{};
    Timing timing{};
    size_t peak_held_bytes = 0;
    double moves_per_pass = 0;
    size_t failed_attempts = 0;  // in the cold pass
    std::optional<size_t> checked_marks{};
};

struct Comparison {
    const TraceFile &file;
    const Trace &trace;  // the one of the file's pools that was played
    std::vector<PoolResult> results{};
};

void print_table(const Comparison &comparison);
void print_json(const Comparison &comparison);

}  // namespace cistern::cli
