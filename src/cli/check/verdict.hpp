// How a check ends. One that does not simply pass throws its verdict.
#pragma once

#include <cistern/status.h>

#include <chrono>
#include <functional>
#include <string>

namespace cistern::cli {

// The last two end the whole command: the spec is wrong, or names something that is not here.
enum class Result : char { passed = 1, failed, skipped, bad_spec, cannot_open };

struct Verdict {
    Result result;
    std::string detail;
};

[[gnu::format(printf, 1, 2)]] std::string formatted(const char *format, ...);
[[noreturn]] void fail(std::string cause);
[[noreturn]] void skip(std::string reason);
// Fails with this cause, unless the condition holds.
[[gnu::format(printf, 2, 3)]] void expect(bool holds, const char *cause, ...);
// Fails with the library's message. action completes "cannot ...".
void must(cistern_status status, const char *action);
// The same, but skips what is unsupported.
void must_or_skip(cistern_status status, const char *action);
// Fails unless the call was refused with this status, and with a message that has this word. action
// is a noun, such as "a second free".
void must_refuse(cistern_status status, cistern_status wanted, const std::string &action,
                 const char *word = "");

using Steps = std::function<void()>;

// Turns whatever the steps throw into a verdict.
Verdict attempt(const Steps &steps);
// Runs body(0) to body(count - 1), started together, and waits for them.
void on_threads(size_t count, const std::function<void(size_t)> &body);
// Runs body once another thread has taken its step. That one repeats it after each pause.
void beside(const Steps &step, std::chrono::microseconds pause, const Steps &body);

}  // namespace cistern::cli
