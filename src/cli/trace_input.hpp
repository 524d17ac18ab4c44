// What the commands that take a TRACE have in common.
#pragma once

#include "src/cli/command.hpp"
#include "src/cli/progress.hpp"
#include "src/replay/reader.hpp"

namespace cistern::cli {

using replay::TraceFile;

TraceFile read_operand(const std::string &path, bool keeps_steps, Progress &progress);

// The value of --recorded-pool.
std::optional<uint64_t> recorded_pool_number(const Arguments &arguments);

// A listener for a Player, which shows the share of total_events that have been played.
std::function<void(size_t)> count_events(Progress &progress, std::string task, size_t total_events);

}  // namespace cistern::cli
