// Replays traces on a GPU through Cistern and its peers, and prints a Markdown table.
#include <array>
#include <filesystem>
#include <string_view>

#include "benchmark/child_process.hpp"
#include "benchmark/driver_pool.hpp"
#include "benchmark/measure.hpp"
#include "src/cli/replay/pool_allocator.hpp"

namespace cistern::benchmark {
namespace {

struct Contender {
    const char *name;
    Measurement (*measure)(const Workload &workload);
};

// The first is the one that the others' times are compared with.
constexpr std::array contenders{
    Contender{"cuMemAllocAsync",
              [](const Workload &work) { return measure<DriverPool>(work, work.driver); }},
    Contender{"Cistern",
              [](const Workload &work) { return measure<cli::PoolAllocator>(work, "cuda:0"); }},
    Contender{"Cistern, streams=declared",
              [](const Workload &work) {
                  return measure<cli::PoolAllocator>(work, "cuda:0,streams=declared");
              }},
};

// What the trace's stream 0 becomes. Allocators treat the two differently.
enum class MainStream { default_stream, created };

Measurement run_contender(const Contender &contender, const cli::Trace &trace, MainStream main) {
    const CudaDriver driver;
    std::vector<void *> streams;
    if (main == MainStream::default_stream) streams.push_back(nullptr);
    while (streams.size() < trace.stream_count) streams.push_back(driver.create_stream());
    return contender.measure({driver, trace, streams});
}

// A cell of the table; a dash if either side is unknown.
void print_ratio(const char *format, double numerator, double denominator) {
    if (numerator > 0 && denominator > 0) {
        std::printf(format, numerator / denominator);
    } else {
        std::printf(" - |");
    }
}

void print_cells(const Measurement &result, const cli::Trace &trace, double reference_ns) {
    const auto requested = static_cast<double>(trace.peak_requested_bytes);
    std::printf(" %.1f |", result.timing.warm_ns_per_event);
    print_ratio(" %.1f |", reference_ns, result.timing.warm_ns_per_event);
    print_ratio(" %.3f |", static_cast<double>(result.peak_held_bytes), requested);
    print_ratio(" %.3f |", static_cast<double>(result.own_peak_held_bytes.value_or(0)), requested);
    std::printf(" %.3f |\n", result.timing.cold_seconds);
}

bool print_rows(const cli::Trace &trace, MainStream main) {
    const std::string title = std::filesystem::path{trace.name}.stem();
    bool complete = true;
    double reference_ns = 0;
    for (const Contender &contender : contenders) {
        const std::optional<Measurement> result =
            in_child_process(contender.name, [&] { return run_contender(contender, trace, main); });
        std::printf("| %s | %s | %s |", title.c_str(),
                    main == MainStream::created ? "created" : "default", contender.name);
        if (!result) {
            std::puts(" failed | - | - | - | - |");
            complete = false;
            continue;
        }
        if (&contender == contenders.data()) reference_ns = result->timing.warm_ns_per_event;
        print_cells(*result, trace, reference_ns);
    }
    return complete;
}

bool print_heading() {
    std::printf("%s. Warm is the mean of %zu passes. Held is the drop in cuMemGetInfo.\n\n",
                CudaDriver{}.describe_device().c_str(), warm_passes);
    std::printf(
        "| Trace | Stream 0 | Allocator | ns per warm event | Times faster than %s "
        "| Peak held / requested | The same, by its own count | First pass, s |\n"
        "|---|---|---|--:|--:|--:|--:|--:|\n",
        contenders[0].name);
    return true;
}

int run(std::span<char *> paths) {
    const bool wants_help = !paths.empty() && std::string_view{paths[0]} == "--help";
    if (paths.empty() || wants_help) {
        std::fputs("Usage: replay_benchmark TRACE...\n", wants_help ? stdout : stderr);
        return wants_help ? 0 : 2;
    }
    std::vector<cli::Trace> traces;
    for (const char *path : paths) traces.push_back(cli::read_trace(path));
    if (!in_child_process("replay_benchmark needs an NVIDIA GPU", print_heading)) return 1;
    bool complete = true;
    for (const cli::Trace &trace : traces) {
        for (const MainStream main : {MainStream::default_stream, MainStream::created}) {
            complete = print_rows(trace, main) && complete;
        }
    }
    return complete ? 0 : 1;
}

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char **argv) {
    try {
        return cistern::benchmark::run({argv + 1, argv + argc});
    } catch (const std::exception &error) {
        std::fprintf(stderr, "replay_benchmark: %s\n", error.what());
        return dynamic_cast<const cistern::cli::BadInput *>(&error) != nullptr ? 2 : 1;
    }
}
