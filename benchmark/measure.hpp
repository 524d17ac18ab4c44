// Measures one allocator on one trace, the same way for all.
#pragma once

#include <algorithm>
#include <optional>

#include "benchmark/cuda_driver.hpp"
#include "src/cli/replay/player.hpp"

namespace cistern::benchmark {

constexpr size_t warm_passes = 10;

struct Measurement {
    cli::Timing timing;
    size_t peak_held_bytes = 0;                 // seen from outside
    std::optional<size_t> own_peak_held_bytes;  // by the allocator's own count
};

struct Workload {
    const CudaDriver &driver;
    const cli::Trace &trace;
    std::span<void *const> streams;
};

// Follows the drop in the device's free memory. Asking is slow, so it asks only after a call that
// was slow too: no allocator gets memory from the kernel's driver in less time than that.
class HeldSampler {
public:
    explicit HeldSampler(const CudaDriver &driver)
        : driver_(driver), first_free_bytes_(driver.free_bytes()) {}

    void after_allocate(const cli::Event & /*event*/, void * /*block*/) { sample_if_slow(); }
    void before_free(const cli::Event & /*event*/, void * /*block*/) { sample_if_slow(); }

    void sample() { least_free_bytes_ = std::min(least_free_bytes_, driver_.free_bytes()); }

    [[nodiscard]] size_t peak_held_bytes() const { return first_free_bytes_ - least_free_bytes_; }

private:
    using Clock = std::chrono::steady_clock;

    void sample_if_slow() {
        if (Clock::now() - last_event_ > std::chrono::microseconds(8)) sample();
        last_event_ = Clock::now();
    }

    const CudaDriver &driver_;
    size_t first_free_bytes_;
    size_t least_free_bytes_ = first_free_bytes_;
    Clock::time_point last_event_;
};

// One fresh allocator is timed. A second goes through the same passes while memory is sampled.
template <typename Allocator, typename... Arguments>
Measurement measure(const Workload &workload, const Arguments &...arguments) {
    HeldSampler sampler{workload.driver};
    Measurement result;
    {
        Allocator timed{arguments...};
        result.timing = cli::Player{workload.trace, timed, workload.streams}.time(warm_passes);
        sampler.sample();
    }
    Allocator sampled{arguments...};
    cli::Player player{workload.trace, sampled, workload.streams};
    for (size_t pass = 0; pass < 1 + warm_passes; ++pass) {
        player.play(sampler);
        sampler.sample();
    }
    result.peak_held_bytes = sampler.peak_held_bytes();
    if constexpr (requires { sampled.peak_held_bytes(); }) {
        result.own_peak_held_bytes = sampled.peak_held_bytes();
    }
    return result;
}

}  // namespace cistern::benchmark
