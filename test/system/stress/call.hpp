// How the program calls Cistern: each call is counted, may meet one injected fault, and has its
// status judged.
#pragma once

#include <cistern/cistern.h>

#include <array>
#include <initializer_list>
#include <random>
#include <string_view>
#include <type_traits>

#include "test/drivers/control.hpp"

// The Outcome of a function that returns a status; what any other returns.
#define CALL(function, ...) \
    ::cistern::stress::call({#function, __FILE__, __LINE__}, [&] { return function(__VA_ARGS__); })

// For a call that only an injected fault may fail, and that can then be made again.
#define INSIST(function, ...) ::cistern::stress::insist([&] { return CALL(function, __VA_ARGS__); })

#define REQUIRE(condition) \
    ((condition) ? void()  \
                 : ::cistern::stress::fail("%s:%d: not %s", __FILE__, __LINE__, #condition))

namespace cistern::stress {

// Ends the process.
[[noreturn, gnu::format(printf, 1, 2)]] void fail(const char *format, ...);

inline constexpr auto declared_functions = std::to_array<std::string_view>({
#include "declared_functions.inc"
});

struct Site {
    consteval Site(std::string_view name, const char *its_file, int its_line)
        : file{its_file}, line{its_line} {
        while (declared_functions.at(function) != name) ++function;
    }

    size_t function = 0;
    const char *file;
    int line;
};

enum class Fault { none, host, driver_error, driver_full };

class [[nodiscard]] Outcome {
public:
    Outcome(const Site &site, cistern_status status, Fault fault)
        : site_{site}, status_{status}, fault_{fault} {}

    // False for a status that the call's fault explains, or one of these. Any other ends the run.
    [[nodiscard]] bool worked(std::initializer_list<cistern_status> allowed = {}) const;
    // The same where the caller has no use for the answer.
    void allow(std::initializer_list<cistern_status> allowed = {}) const { (void)worked(allowed); }
    // It must be this status, or one that the call's fault explains.
    void expect(cistern_status status) const;

    [[nodiscard]] cistern_status status() const { return status_; }
    [[nodiscard]] bool met_fault() const { return fault_ != Fault::none; }

private:
    [[nodiscard]] bool is_explained() const;
    [[noreturn]] void reject() const;

    Site site_;
    cistern_status status_;
    Fault fault_;
};

// This thread's source of chance.
std::minstd_rand &own_random();

inline size_t below(size_t bound) {
    return own_random()() / 16 % bound;
}

inline bool one_in(size_t count) {
    return below(count) == 0;
}

template <typename Items>
auto &any_of(Items &&items) {
    return std::data(items)[below(std::size(items))];
}

// The driver that faults go to. With none, only the host's allocations fail.
void set_failing_driver(simulated::Control *driver);

// Whether this thread's calls meet faults, until the end of the scope. A fault that is on its way
// waits until then, so a callback's own allocations are safe in one.
class FaultScope {
public:
    explicit FaultScope(bool injects);
    ~FaultScope();
    FaultScope(const FaultScope &) = delete;

private:
    bool injected_before_;
    Fault armed_before_;
    size_t steps_to_fault_;
};

void enter_call(const Site &site);
// The fault that has hit.
Fault leave_call();

template <typename Body>
auto call(const Site &site, Body body) {
    using Result = decltype(body());
    enter_call(site);
    if constexpr (std::is_void_v<Result>) {
        body();
        leave_call();
    } else if constexpr (const Result result = body(); std::is_same_v<Result, cistern_status>) {
        return Outcome{site, result, leave_call()};
    } else {
        leave_call();
        return result;
    }
}

template <typename Attempt>
void insist(Attempt attempt) {
    while (!attempt().worked()) {
    }
}

// For a function that is found by its name.
void count_call(std::string_view function);
// Ends the run unless each declared function has been called, or is one of these.
void require_every_function_called(const std::vector<std::string_view> &absent);

struct CallCounts {
    size_t calls = 0;
    size_t host_faults = 0;
    size_t driver_faults = 0;
};

CallCounts call_counts();

}  // namespace cistern::stress
