#include "src/cli/replay/comparison.hpp"

#include <array>
#include <cstdio>

#include "src/cli/json.hpp"
#include "src/cli/wording.hpp"

namespace cistern::cli {
namespace {

struct Line {
    const char *title;
    std::string text;
};

void print_line(const char *title, const std::string &text) {
    std::printf("%-16s%s\n", title, text.c_str());
}

void print_trace(const TraceFile &file, const Trace &trace) {
    print_line("trace", printable(trace.name));
    if (const auto &recorded = trace.recorded) {
        print_line("recorded pool",
                   std::to_string(recorded->number) + ": " + printable(short_spec(recorded->spec)));
        if (file.pools.size() > 1) {
            print_line("", "one of " + counted(file.pools.size(), "pool") +
                               "; --recorded-pool chooses another");
        }
        if (trace.has_held_bytes())
            print_line("recorded held", bytes_text(*recorded->peak_held_bytes) + " at most");
    }
    if (file.stop_reason) {
        print_line("stopped early", printable(*file.stop_reason));
        print_line("",
                   "the rest of the run is missing, and the blocks live by then need not be leaks");
    }
    print_line("events",
               grouped(trace.events.size()) + " on " + counted(trace.stream_count, "stream"));
    if (trace.unpaired_frees != 0)
        print_line("passed over",
                   counted(trace.unpaired_frees, "free") + " of blocks from before the log began");
    if (trace.failures != 0)
        print_line("out of memory", counted(trace.failures, "request") + " failed in the program");
    print_line("peak requested", bytes_text(trace.peak_requested_bytes));
}

std::vector<Line> column_of(const PoolResult &result, const Trace &trace) {
    const double ratio = static_cast<double>(result.peak_held_bytes) /
                         static_cast<double>(trace.peak_requested_bytes);
    std::vector<Line> lines{
        {"pool", printable(result.spec)},
        {"provider", result.provider},
        {"device", result.device_name},
        {"peak held", bytes_text(result.peak_held_bytes)},
        {"held/requested", trace.peak_requested_bytes == 0 ? "-" : decimal(ratio, 3)},
        {"cold pass", decimal(result.timing.cold_seconds, 6) + " s"},
        {"warm passes", decimal(result.timing.warm_ns_per_event, 1) + " ns per event"},
        {"page moves", decimal(result.moves_per_pass, 1) + " per warm pass"}};
    if (!trace.attempts.empty())
        lines.push_back({"failed requests", result.failed_attempts == 0
                                                ? "met here"
                                                : grouped(result.failed_attempts) + " of " +
                                                      grouped(trace.attempts.size()) +
                                                      " failed here too"});
    if (result.checked_marks) {
        lines.push_back(
            {"verified", "no overlap, " + counted(*result.checked_marks, "mark") + " intact"});
    }
    if (result.error) {
        lines.resize(2);
        lines[1].text = "failed";
    }
    return lines;
}

size_t count_characters(const std::string &text) {
    return static_cast<size_t>(
        std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xc0) != 0x80; }));
}

// A measurement has no more than six digits that mean anything.
Json rounded(double value) {
    std::array<char, 32> digits{};
    std::snprintf(digits.data(), digits.size(), "%.6g", value);
    return Json::parse(digits.data());
}

Json json_of(const PoolResult &result) {
    Json json{{"spec", result.spec}, {"succeeded", !result.error}};
    if (result.error) {
        json["error"] = *result.error;
        return json;
    }
    json["provider"] = result.provider;
    json["device"] = result.device_name;
    json["peak_held_bytes"] = result.peak_held_bytes;
    json["cold_seconds"] = rounded(result.timing.cold_seconds);
    json["warm_ns_per_event"] = rounded(result.timing.warm_ns_per_event);
    json["moves_per_pass"] = rounded(result.moves_per_pass);
    json["failed_allocations"] = result.failed_attempts;
    json["verified"] = result.checked_marks.has_value();
    return json;
}

}  // namespace

void print_table(const Comparison &comparison) {
    constexpr size_t gap = 3;
    std::vector<Line> table;
    size_t start = 0;
    for (const PoolResult &result : comparison.results) {
        const std::vector<Line> column = column_of(result, comparison.trace);
        size_t width = 0;
        for (size_t row = 0; row < column.size(); ++row) {
            if (row == table.size()) table.push_back({column[row].title, {}});
            std::string &text = table[row].text;
            text.append(start - count_characters(text), ' ').append(column[row].text);
            width = std::max(width, count_characters(column[row].text));
        }
        start += width + gap;
    }
    print_trace(comparison.file, comparison.trace);
    std::puts("");
    for (const Line &line : table) print_line(line.title, line.text);
}

void print_json(const Comparison &comparison) {
    const auto &[file, trace, results] = comparison;
    Json json{{"trace", trace.name}};
    if (const auto &recorded = trace.recorded) {
        json["recording"] = {{"pool_count", file.pools.size()},
                             {"pool_number", recorded->number},
                             {"spec", recorded->spec}};
        if (trace.has_held_bytes())
            json["recording"]["peak_held_bytes"] = *recorded->peak_held_bytes;
        if (file.stop_reason) json["recording"]["stop_reason"] = *file.stop_reason;
    }
    json["events"] = trace.events.size();
    json["unpaired_frees"] = trace.unpaired_frees;
    json["failed_allocations"] = trace.failures;
    json["streams"] = trace.stream_count;
    json["peak_requested_bytes"] = trace.peak_requested_bytes;
    for (const PoolResult &result : results) json["pools"].push_back(json_of(result));
    print_json(json);
}

}  // namespace cistern::cli
