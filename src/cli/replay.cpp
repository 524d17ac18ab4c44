// cistern replay: times a trace on a pool.
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <cistern/plugin/kit.hpp>
#include <cstdio>
#include <optional>

#include "src/cli/command.hpp"
#include "src/cli/json_writer.hpp"
#include "src/cli/replay/player.hpp"
#include "src/cli/replay/pool_allocator.hpp"
#include "src/cli/replay/verifier.hpp"

namespace cistern::cli {
namespace {

constexpr size_t warm_passes = 5;
constexpr size_t verified_passes = 2;  // one in which the pool grows, and one in which it reuses

// A handle for each of a trace's streams.
class Streams {
public:
    // Delegating makes the destructor run if a stream cannot be created.
    Streams(cistern_pool *pool, size_t count) : Streams(pool) {
        // The first is the default stream, where the driver has one.
        if (cistern_stream_release(pool, nullptr) == CISTERN_INVALID_ARGUMENT) handles_.clear();
        while (handles_.size() < std::max<size_t>(count, 1)) {
            check(cistern_stream_create(pool, &handles_.emplace_back()));
        }
    }
    Streams(const Streams &) = delete;
    Streams &operator=(const Streams &) = delete;
    ~Streams() {
        for (void *stream : handles_) cistern_stream_destroy(pool_, stream);
    }

    [[nodiscard]] std::span<void *const> handles() const { return handles_; }

private:
    explicit Streams(cistern_pool *pool) : pool_(pool) {}

    cistern_pool *pool_;
    std::vector<void *> handles_{nullptr};
};

// A fresh pool, ready to play a trace.
struct Stage {
    Stage(const Trace &trace, const std::string &spec)
        : allocator(spec),
          streams(allocator.pool(), trace.stream_count),
          player(trace, allocator, streams.handles()) {
        // A GPU's context comes with its first use, and is no part of the cold pass. A provider
        // that cannot answer has none to create.
        size_t available_bytes = 0;
        cistern_provider_available(cistern_pool_provider(allocator.pool()), &available_bytes);
    }

    PoolAllocator allocator;
    Streams streams;
    Player<PoolAllocator> player;
};

struct Report {
    std::string spec;
    std::string provider;
    std::string device_name;
    Timing timing;
    size_t peak_held_bytes = 0;
    double moves_per_pass = 0;
    std::optional<size_t> checked_marks;
};

Report measure(const Trace &trace, const std::string &spec) {
    Stage stage{trace, spec};
    cistern_pool *pool = stage.allocator.pool();
    const cistern_provider_info info = describe(cistern_pool_provider(pool));
    size_t cold_moves = 0;
    const Timing timing =
        stage.player.time(warm_passes, [&] { cold_moves = stage.allocator.stats().moved_pages; });
    const cistern_stats stats = stage.allocator.stats();
    const double moves = static_cast<double>(stats.moved_pages - cold_moves) / warm_passes;
    return {spec, info.name, info.device_name, timing, stats.peak_held_bytes, moves, std::nullopt};
}

void verify(const Trace &trace, Report &report) {
    // With huge pages, a mark every 2 MiB would make all of a host pool resident.
    prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL);
    Stage stage{trace, report.spec};
    cistern_pool *pool = stage.allocator.pool();
    Verifier verifier{trace, pool, stage.streams.handles()};
    for (size_t pass = 0; pass < verified_passes; ++pass) stage.player.play(verifier);
    verifier.flush();
    report.checked_marks = verifier.checked_marks();
    report.peak_held_bytes =
        std::max(report.peak_held_bytes, stage.allocator.stats().peak_held_bytes);
}

void print_json(const Trace &trace, const Report &report) {
    JsonWriter json;
    json.text("trace", trace.name);
    json.text("pool", report.spec);
    json.text("provider", report.provider);
    json.integer("events", trace.events.size());
    json.integer("streams", trace.stream_count);
    json.integer("peak_requested_bytes", trace.peak_requested_bytes);
    json.integer("peak_held_bytes", report.peak_held_bytes);
    json.real("cold_seconds", report.timing.cold_seconds);
    json.real("warm_ns_per_event", report.timing.warm_ns_per_event);
    json.real("moves_per_pass", report.moves_per_pass);
    json.boolean("verified", report.checked_marks.has_value());
    json.print();
}

void print_table(const Trace &trace, const Report &report) {
    std::printf("trace           %s\n", trace.name.c_str());
    std::printf("pool            %s, on %s (%s)\n", report.spec.c_str(), report.provider.c_str(),
                report.device_name.c_str());
    std::printf("events          %zu on %zu stream%s\n", trace.events.size(), trace.stream_count,
                trace.stream_count == 1 ? "" : "s");
    std::printf("peak requested  %s\n", kit::SizeText{trace.peak_requested_bytes}.c_str());
    std::printf("peak held       %s", kit::SizeText{report.peak_held_bytes}.c_str());
    if (trace.peak_requested_bytes != 0) {
        std::printf(" (%.3f times requested)", static_cast<double>(report.peak_held_bytes) /
                                                   static_cast<double>(trace.peak_requested_bytes));
    }
    std::printf("\ncold pass       %.6f s\n", report.timing.cold_seconds);
    std::printf("warm passes     %.1f ns per event (mean of %zu)\n",
                report.timing.warm_ns_per_event, warm_passes);
    std::printf("page moves      %.1f per warm pass\n", report.moves_per_pass);
    if (report.checked_marks) {
        std::printf("verified        no overlap, %zu marks intact\n", *report.checked_marks);
    }
}

void run(const Arguments &arguments) {
    const auto &given = arguments.options;
    const Trace trace = read_trace(arguments.operand);
    Report report = measure(trace, given.contains("pool") ? given.at("pool") : "auto");
    if (given.contains("verify")) verify(trace, report);
    (given.contains("json") ? print_json : print_table)(trace, report);
}

constexpr std::array options{
    Option{"pool", "SPEC", "the pool, such as os or cuda:0,limit=8GiB (default: auto)"},
    Option{"verify", nullptr, "also check, untimed, that blocks never overlap and keep their data"},
    Option{"json", nullptr, "print JSON instead of a table"},
};

}  // namespace

constinit const Command replay_command{
    "replay",
    "TRACE",
    "Replay an allocation trace on a pool; report its speed and footprint",
    "TRACE is a CSV file of at most 1 GiB with the columns Action, Pointer, Size and Stream,\n"
    "such as an RMM log, or - for standard input.",
    options,
    run};

}  // namespace cistern::cli
