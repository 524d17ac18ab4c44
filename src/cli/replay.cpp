// cistern replay: times a trace on one pool or several.
#include <array>

#include "src/cli/replay/comparison.hpp"
#include "src/cli/replay/stage.hpp"
#include "src/cli/replay/verifier.hpp"
#include "src/cli/system.hpp"
#include "src/cli/trace_input.hpp"

namespace cistern::cli {
namespace {

constexpr size_t warm_passes = 5;
constexpr size_t verified_passes = 2;  // one in which the pool grows, and one in which it reuses

void measure(Stage &stage, const Trace & /*trace*/, PoolResult &result) {
    const cistern_provider_info info = describe(cistern_pool_provider(stage.allocator.pool()));
    result.provider = info.name;
    result.device_name = info.device_name;
    size_t cold_moves = 0;
    result.timing = stage.player.time(warm_passes, [&] {
        cold_moves = stage.allocator.stats().moved_pages;
        result.failed_attempts = stage.allocator.failed_attempts;
    });
    const size_t warm_moves = stage.allocator.stats().moved_pages - cold_moves;
    result.moves_per_pass = static_cast<double>(warm_moves) / warm_passes;
}

void verify(Stage &stage, const Trace &trace, PoolResult &result) {
    Verifier verifier{trace, stage.allocator.pool(), stage.streams.handles()};
    for (size_t pass = 0; pass < verified_passes; ++pass) stage.player.play(verifier);
    verifier.flush();
    result.checked_marks = verifier.checked_marks();
}

struct Round {
    const char *task;
    size_t passes;
    void (*play)(Stage &stage, const Trace &trace, PoolResult &result);
};

// Each pool that has not failed is opened afresh, and closed before the next.
void play_round(const Round &round, Comparison &comparison, Progress &progress) {
    const Trace &trace = comparison.trace;
    const size_t count = comparison.results.size();
    for (size_t index = 0; index < count; ++index) {
        PoolResult &result = comparison.results[index];
        if (result.error) continue;
        std::string task = round.task;
        if (count > 1)
            task += " pool " + std::to_string(index + 1) + " of " + std::to_string(count);
        try {
            Stage stage{trace, result.spec};
            stage.player.tell_progress(
                count_events(progress, task, round.passes * trace.events.size()));
            round.play(stage, trace, result);
            result.peak_held_bytes =
                std::max(result.peak_held_bytes, stage.allocator.stats().peak_held_bytes);
        } catch (const BadInput &error) {
            result.error = error.what();
            result.is_bad_spec = true;
        } catch (const std::exception &error) {
            result.error = error.what();
        }
    }
}

void throw_errors(const std::vector<PoolResult> &results) {
    std::string errors;
    for (const PoolResult &result : results) {
        if (!result.error) continue;
        if (!errors.empty()) errors += "\ncistern: ";
        if (results.size() > 1) errors += "--pool " + result.spec + ": ";
        errors += *result.error;
    }
    if (std::ranges::any_of(results, &PoolResult::is_bad_spec)) throw BadInput(errors);
    if (!errors.empty()) throw Failure(errors);
}

void run(const Arguments &arguments) {
    const std::optional<uint64_t> number = recorded_pool_number(arguments);
    Progress progress{stderr, is_standard_error_a_terminal()};
    TraceFile file = read_operand(arguments.operand, false, progress);
    Comparison comparison{file, file.choose_playable(number)};
    std::vector<PoolResult> &results = comparison.results;
    for (const std::string &spec : arguments.values("pool")) results.push_back({spec});
    if (results.empty()) results.push_back({"auto"});

    play_round({"timing", 1 + warm_passes, measure}, comparison, progress);
    if (arguments.options.contains("verify")) {
        // With huge pages, a mark every 2 MiB would make all of a host pool resident. Every pool
        // has been timed by now, so all were timed alike.
        turn_off_huge_pages();
        play_round({"verifying", verified_passes, verify}, comparison, progress);
    }
    progress.wipe();
    if (arguments.options.contains("json")) {
        print_json(comparison);
    } else if (std::ranges::any_of(results, [](const PoolResult &each) { return !each.error; })) {
        print_table(comparison);
    }
    std::fflush(stdout);
    throw_errors(results);
}

constexpr std::array options{
    Option{"pool", "SPEC", "such as os or cuda:0,limit=8GiB; repeat it to compare (default: auto)",
           true},
    Option{"recorded-pool", "N",
           "which of a recording's pools (default: the one with the highest peak)"},
    Option{"verify", nullptr, "also check, untimed, that blocks never overlap and keep their data"},
    Option{"json", nullptr, "print JSON instead of a table"},
};

}  // namespace

constinit const Command replay_command{
    "replay",
    "TRACE",
    "Replay an allocation trace on pools; compare their speed and footprint",
    "TRACE is a file of at most 1 GiB that CISTERN_TRACE recorded, or a CSV file with the columns\n"
    "Action, Pointer, Size and Stream, such as an RMM log, or a log of Umpire's; - is standard "
    "input.\nThe Python package's command takes PyTorch's memory snapshots too.",
    options,
    run};

}  // namespace cistern::cli
