#include "src/cli/trace_input.hpp"

#include <charconv>

#include "src/cli/errors.hpp"

namespace cistern::cli {

TraceFile read_operand(const std::string &path, bool keeps_steps, Progress &progress) {
    const auto show = [&](const char *task, size_t done_bytes, size_t total_bytes) {
        progress.update(std::string{task} + " the trace", done_bytes, total_bytes);
    };
    return replay::read_trace_file(path, {keeps_steps, show});
}

std::optional<uint64_t> recorded_pool_number(const Arguments &arguments) {
    const std::optional<std::string> text = arguments.value("recorded-pool");
    if (!text) return std::nullopt;
    uint64_t number = 0;
    const char *end = text->data() + text->size();
    const auto [stop, error] = std::from_chars(text->data(), end, number);
    if (error == std::errc{} && stop == end) return number;
    throw BadUsage("bad recorded pool \"" + *text +
                   "\"; give a number from the trace's Pool column");
}

std::function<void(size_t)> count_events(Progress &progress, std::string task,
                                         size_t total_events) {
    return
        [&progress, task = std::move(task), total_events, done = size_t{0}](size_t count) mutable {
            done += count;
            progress.update(task, done, total_events);
        };
}

}  // namespace cistern::cli
