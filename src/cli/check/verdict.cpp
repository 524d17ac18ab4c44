#include "src/cli/check/verdict.hpp"

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <future>
#include <thread>
#include <vector>

namespace cistern::cli {
namespace {

[[gnu::format(printf, 1, 0)]] std::string formatted_from(const char *format, va_list values) {
    std::array<char, 2048> text{};
    std::vsnprintf(text.data(), text.size(), format, values);
    return text.data();
}

// One thread's skip must not hide another's failure.
void throw_worst(const std::vector<Verdict> &verdicts) {
    for (const Result result : {Result::failed, Result::skipped}) {
        for (const Verdict &verdict : verdicts) {
            if (verdict.result == result) throw Verdict{verdict};
        }
    }
}

}  // namespace

std::string formatted(const char *format, ...) {
    va_list values;
    va_start(values, format);
    std::string text = formatted_from(format, values);
    va_end(values);
    return text;
}

void fail(std::string cause) {
    throw Verdict{Result::failed, std::move(cause)};
}

void skip(std::string reason) {
    throw Verdict{Result::skipped, std::move(reason)};
}

void expect(bool holds, const char *cause, ...) {
    if (holds) return;
    va_list values;
    va_start(values, cause);
    std::string text = formatted_from(cause, values);
    va_end(values);
    fail(std::move(text));
}

void must(cistern_status status, const char *action) {
    expect(status == CISTERN_OK, "cannot %s: %s (%s)", action, cistern_last_error(),
           cistern_status_name(status));
}

void must_or_skip(cistern_status status, const char *action) {
    if (status == CISTERN_UNSUPPORTED) skip(cistern_last_error());
    must(status, action);
}

void must_refuse(cistern_status status, cistern_status wanted, const std::string &action,
                 const char *word) {
    expect(status == wanted, "%s gave %s instead of %s", action.c_str(),
           cistern_status_name(status), cistern_status_name(wanted));
    const std::string message = cistern_last_error();
    expect(!message.empty() && message.find(word) != std::string::npos,
           "%s was refused with \"%s\", which does not say why", action.c_str(), message.c_str());
}

Verdict attempt(const Steps &steps) try {
    steps();
    return {Result::passed, {}};
} catch (const Verdict &verdict) {
    return verdict;
} catch (const std::exception &error) {
    return {Result::failed, error.what()};
} catch (...) {
    return {Result::failed, "it threw an exception"};
}

void on_threads(size_t count, const std::function<void(size_t)> &body) {
    std::atomic<size_t> started{0};
    std::vector<Verdict> verdicts(count);
    std::vector<std::thread> threads(count);
    for (size_t index = 0; index < count; ++index) {
        threads[index] = std::thread{[&, index] {
            for (++started; started < count;) std::this_thread::yield();
            verdicts[index] = attempt([&] { body(index); });
        }};
    }
    for (std::thread &thread : threads) thread.join();
    throw_worst(verdicts);
}

void beside(const Steps &step, std::chrono::microseconds pause, const Steps &body) {
    std::promise<void> started;
    std::promise<void> ended;
    const std::future<void> start = started.get_future();
    const std::future<void> end = ended.get_future();
    std::future<Verdict> other = std::async(std::launch::async, [&] {
        Verdict verdict = attempt(step);
        started.set_value();
        while (verdict.result == Result::passed && end.wait_for(pause) != std::future_status::ready)
            verdict = attempt(step);
        return verdict;
    });
    start.wait();
    const Verdict own = attempt(body);
    ended.set_value();
    throw_worst({other.get(), own});
}

}  // namespace cistern::cli
