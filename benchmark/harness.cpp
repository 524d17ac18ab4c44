#include "benchmark/harness.hpp"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <string_view>

#include "src/replay/reader.hpp"

namespace cistern::benchmark {
namespace {

Options given;

constexpr const char *usage =
    "Usage: PROGRAM CONFIGURATION [TRACE]... [--milliseconds=N] [--benchmark_OPTION]...";

void print_help() {
    std::puts(usage);
    ::benchmark::PrintDefaultHelp();
}

std::chrono::milliseconds parse_duration(std::string_view text) {
    int count = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
    if (error != std::errc{} || end != text.data() + text.size() || count < 1) {
        throw replay::BadInput("--milliseconds needs a whole number above 0");
    }
    return std::chrono::milliseconds{count};
}

void parse(std::span<char *> words) {
    constexpr std::string_view duration_option = "--milliseconds=";
    for (const std::string_view word : words) {
        if (word.starts_with(duration_option)) {
            given.duration = parse_duration(word.substr(duration_option.size()));
        } else if (word.starts_with("--")) {
            throw replay::BadInput("unknown option " + std::string{word} + "\n" + usage);
        } else if (given.configuration.empty()) {
            given.configuration = word;
        } else {
            given.trace_paths.emplace_back(word);
        }
    }
    if (given.configuration.empty()) throw replay::BadInput(usage);
}

}  // namespace

const Options &options() {
    return given;
}

void end_with(const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    std::fflush(nullptr);
    if (dynamic_cast<const Absent *>(&error) != nullptr) std::_Exit(3);
    std::_Exit(dynamic_cast<const replay::BadInput *>(&error) != nullptr ? 2 : 1);
}

void add_row(const std::string &name, std::function<void(State &)> body, int threads) {
    auto guarded = [run = std::move(body)](State &state) {
        try {
            run(state);
        } catch (const std::exception &error) {
            end_with(error);
        }
    };
// The allocators differ in speed by a factor of thousands, and filling one is costly. So a row
// sets up once and runs against the clock, instead of searching for a count of iterations.
#ifndef __clang_analyzer__  // which cannot see that the registry owns the row
    ::benchmark::RegisterBenchmark(name.c_str(), guarded)
        ->Iterations(1)
        ->Threads(threads)
        ->Unit(::benchmark::kMillisecond);
#endif
}

void add_trace_rows(const std::string &group, void (*body)(State &, const replay::Trace &)) {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): it loses the moved function
    for (const std::string &path : given.trace_paths) {
        add_row(group + "/" + std::filesystem::path{path}.stem().string(), [=](State &state) {
            const replay::Trace trace = replay::read_trace(path);
            if (trace.peak_requested_bytes == 0)
                throw replay::BadInput(path + ": allocates nothing");
            body(state, trace);
        });
    }
}

int run_program(int argc, char **argv, void (*add_rows)()) {
    try {
        ::benchmark::Initialize(&argc, argv, print_help);
        parse({argv + 1, argv + argc});
        add_rows();
        ::benchmark::RunSpecifiedBenchmarks();
        ::benchmark::Shutdown();
        return 0;
    } catch (const std::exception &error) {
        end_with(error);
    }
}

}  // namespace cistern::benchmark
