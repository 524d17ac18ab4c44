#include "test/system/stress/call.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <utility>

#include "test/system/stress/host_memory.hpp"

namespace cistern::stress {
namespace {

constexpr std::array fault_names{"no fault", "a failed host allocation", "a driver error",
                                 "a driver out of memory"};

constinit std::array<std::atomic<size_t>, declared_functions.size()> calls{};
constinit std::atomic<size_t> host_faults{0};
constinit std::atomic<size_t> driver_faults{0};
constinit simulated::Control *failing_driver = nullptr;

constinit thread_local bool is_injecting = false;
constinit thread_local Fault armed = Fault::none;

void count(std::atomic<size_t> &counter) {
    counter.fetch_add(1, std::memory_order_relaxed);
}

// Returns the steps that the fault had still to go.
size_t set_fault(Fault fault, size_t nth) {
    if (fault == Fault::none) return 0;
    if (fault == Fault::host) return fail_own_allocation(nth);
    return failing_driver->fail_own_call(nth, fault == Fault::driver_full
                                                  ? simulated::Failure::out_of_memory
                                                  : simulated::Failure::unknown);
}

}  // namespace

void fail(const char *format, ...) {
    const FaultScope calm{false};
    std::array<char, 2048> text{};
    va_list values;
    va_start(values, format);
    (void)std::vsnprintf(text.data(), text.size(), format, values);
    va_end(values);
    dprintf(STDERR_FILENO, "stress: FAILED: %s\n", text.data());
    _exit(1);
}

bool Outcome::is_explained() const {
    if (fault_ == Fault::none) return false;
    // A file or shared memory that the system refuses to map.
    if (fault_ == Fault::host && status_ == CISTERN_IO_ERROR)
        return std::strstr(cistern_last_error(), std::strerror(ENOMEM)) != nullptr;
    if (fault_ != Fault::host && status_ == CISTERN_UNAVAILABLE)
        return std::strstr(cistern_last_error(), "cannot start the driver") != nullptr;
    return status_ ==
           (fault_ == Fault::driver_error ? CISTERN_DRIVER_ERROR : CISTERN_OUT_OF_MEMORY);
}

void Outcome::reject() const {
    fail("%s:%d: %s gave %s, with %s: %s", site_.file, site_.line,
         declared_functions.at(site_.function).data(), cistern_status_name(status_),
         fault_names.at(static_cast<size_t>(fault_)),
         status_ == CISTERN_OK ? "it should have failed" : cistern_last_error());
}

bool Outcome::worked(std::initializer_list<cistern_status> allowed) const {
    if (status_ == CISTERN_OK) return true;
    if (!is_explained() && std::ranges::count(allowed, status_) == 0) reject();
    if (*cistern_last_error() == '\0') reject();
    return false;
}

void Outcome::expect(cistern_status status) const {
    if (worked({status}) && status != CISTERN_OK) reject();
}

std::minstd_rand &own_random() {
    thread_local std::minstd_rand random;
    return random;
}

void set_failing_driver(simulated::Control *driver) {
    failing_driver = driver;
}

FaultScope::FaultScope(bool injects)
    : injected_before_{std::exchange(is_injecting, injects)},
      armed_before_{std::exchange(armed, Fault::none)},
      steps_to_fault_{set_fault(armed_before_, 0)} {}

FaultScope::~FaultScope() {
    is_injecting = injected_before_;
    set_fault(armed = armed_before_, steps_to_fault_);
}

// Most calls take few steps that can fail, and some take hundreds.
void enter_call(const Site &site) {
    count(calls.at(site.function));
    if (!is_injecting || one_in(2)) return;
    armed = failing_driver == nullptr || one_in(2) ? Fault::host
            : one_in(2)                            ? Fault::driver_error
                                                   : Fault::driver_full;
    set_fault(armed, 1 + below(size_t{2} << below(8)));
}

Fault leave_call() {
    const Fault fault = std::exchange(armed, Fault::none);
    if (fault == Fault::none || set_fault(fault, 0) != 0) return Fault::none;
    count(fault == Fault::host ? host_faults : driver_faults);
    return fault;
}

void count_call(std::string_view function) {
    const auto *found = std::ranges::find(declared_functions, function);
    count(calls.at(static_cast<size_t>(found - declared_functions.begin())));
}

void require_every_function_called(const std::vector<std::string_view> &absent) {
    std::string missing;
    for (size_t index = 0; index < calls.size(); ++index) {
        const std::string_view function = declared_functions.at(index);
        if (calls.at(index) == 0 && std::ranges::count(absent, function) == 0)
            missing.append(" ").append(function);
    }
    if (!missing.empty()) fail("declared, and never called:%s", missing.c_str());
}

CallCounts call_counts() {
    CallCounts counts{0, host_faults, driver_faults};
    for (const std::atomic<size_t> &each : calls) counts.calls += each;
    return counts;
}

}  // namespace cistern::stress
