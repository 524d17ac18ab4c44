// What every allocator's program shares: its command line, and its rows on Google Benchmark.
#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "src/replay/errors.hpp"
#include "src/replay/trace.hpp"

namespace cistern::benchmark {

using State = ::benchmark::State;

// The allocator cannot run on this machine, which is no failure of its own.
class Absent : public std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Options {
    std::string configuration;  // for the allocator's constructor
    std::vector<std::string> trace_paths;
    std::chrono::milliseconds duration{100};  // of each row that times calls
};

const Options &options();

// Exits with 3 for Absent, 2 for bad input and 1 for anything else.
[[noreturn]] void end_with(const std::exception &error);

// The body runs once on each thread, and leaves its results in the state's counters. If it throws,
// the process ends, because no later row could trust the allocator.
void add_row(const std::string &name, std::function<void(State &)> body, int threads = 1);

// A row "group/NAME" for each trace.
void add_trace_rows(const std::string &group, void (*body)(State &, const replay::Trace &));

int run_program(int argc, char **argv, void (*add_rows)());

}  // namespace cistern::benchmark
