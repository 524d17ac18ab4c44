// Times calls that are too short to time one by one.
#pragma once

#include <algorithm>

#include "benchmark/harness.hpp"

namespace cistern::benchmark {

using Clock = std::chrono::steady_clock;

class Stopwatch {
public:
    template <typename Work>
    void time(size_t calls, Work &&work) {
        const auto start = Clock::now();
        work();
        elapsed_ += Clock::now() - start;
        calls_ += calls;
    }

    void add(const Stopwatch &other) {
        elapsed_ += other.elapsed_;
        calls_ += other.calls_;
    }

    [[nodiscard]] double ns_per_call() const {
        return elapsed_.count() / static_cast<double>(calls_);
    }

private:
    std::chrono::duration<double, std::nano> elapsed_{};
    size_t calls_ = 0;
};

using Step = std::function<void(Stopwatch &)>;

inline double repeat_for(Clock::duration duration, const Step &step) {
    Stopwatch watch;
    const auto end = Clock::now() + duration;
    do {
        step(watch);
    } while (Clock::now() < end);
    return watch.ns_per_call();
}

// Warms up, then sets the counter "ns". One thread gives the median of its milliseconds, which
// leaves out those that other programs took. Several give the mean, because there a thread that is
// kept waiting is what the row looks for.
inline void time_calls(State &state, const Step &step, int warm_ups = 1) {
    const Clock::duration duration = options().duration;
    repeat_for(warm_ups * duration / 2, step);
    const Clock::duration slice = state.threads() == 1 ? std::chrono::milliseconds{1} : duration;
    std::vector<double> times;
    const auto end = Clock::now() + duration;
    do {
        times.push_back(repeat_for(slice, step));
    } while (Clock::now() < end);
    std::ranges::sort(times);
    state.counters["ns"] = {times[times.size() / 2], ::benchmark::Counter::kAvgThreads};
}

}  // namespace cistern::benchmark
