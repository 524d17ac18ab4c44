// Allocation traces.
#include <algorithm>
#include <cmath>
#include <optional>

#include "src/replay/errors.hpp"
#include "src/replay/reader.hpp"
#include "test/fuzz/fuzzer.hpp"

namespace cistern::test {
namespace {

using namespace replay;

std::optional<TraceFile> parsed(std::string_view bytes) {
    try {
        return parse_trace_file(std::string{bytes}, "input", {.keeps_steps = true});
    } catch (const BadInput &error) {
        const std::string_view message = error.what();
        expect(message.starts_with("input:") && message.size() < 500,
               "a refusal names the file, and is short");
        expect(std::all_of(message.begin(), message.end(),
                           [](char letter) { return letter >= ' ' && letter <= '~'; }),
               "a refusal is safe to print");
        return std::nullopt;
    }
}

void check_playable(const Trace &trace) {
    std::vector<std::optional<size_t>> slots(trace.slot_count);
    size_t live_bytes = 0;
    size_t peak_bytes = 0;
    const auto play = [&](const Event &event) {
        expect(event.slot < slots.size() && event.stream < trace.stream_count,
               "each slot and stream is counted");
        if (event.slot == 0) return expect(event.size == 0, "the null pointer has no size");
        std::optional<size_t> &slot = slots[event.slot];
        if (event.action == Action::free) {
            expect(slot == event.size, "a free is of a live block, and has its size");
            slot.reset();
            live_bytes -= event.size;
        } else {
            expect(!slot && event.size <= SIZE_MAX - live_bytes, "an allocation has room");
            slot = event.size;
            peak_bytes = std::max(peak_bytes, live_bytes += event.size);
        }
    };
    for (const Event &event : trace.events) play(event);
    for (const Event &event : trace.closing_frees) play(event);
    expect(std::none_of(slots.begin(), slots.end(), [](auto slot) { return slot.has_value(); }),
           "no block is left");
    expect(peak_bytes == trace.peak_requested_bytes, "the peak is that of the events");
}

void check_steps(const Trace &trace) {
    double seconds = 0;
    size_t event_count = 0;
    for (const Step &step : trace.steps) {
        expect(std::isfinite(step.seconds) && step.seconds >= seconds, "time never runs back");
        expect(step.slot < trace.slot_count && step.label < trace.labels.size(),
               "a step's slot and label exist");
        seconds = step.seconds;
        event_count += step.is_event() ? 1U : 0U;
    }
    expect(event_count == trace.events.size(), "each event has a step");
}

std::string as_csv(const Trace &trace) {
    std::string text = "Action,Pointer,Size,Stream\n";
    for (const Event &event : trace.events) {
        text += (event.action == Action::free ? "free," : "allocate,") +
                std::to_string(event.slot) + "," + std::to_string(event.size) + "," +
                std::to_string(event.stream) + "\n";
    }
    return text;
}

void fuzz(std::string_view input) {
    const std::optional<TraceFile> file = parsed(input);
    if (!file) return;
    expect(!file->pools.empty(), "a trace has a pool");
    for (const Trace &trace : file->pools) {
        check_playable(trace);
        check_steps(trace);
        if (trace.events.empty()) continue;
        const std::string text = as_csv(trace);
        const std::optional<TraceFile> again = parsed(text);
        expect(again && as_csv(again->pools.front()) == text,
               "a trace that is written out reads as the same");
    }
}

}  // namespace
}  // namespace cistern::test

CISTERN_FUZZ(cistern::test::fuzz)
