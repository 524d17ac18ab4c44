// Measures held device memory from outside, the same way for every allocator.
#pragma once

#include "benchmark/rows/adapter.hpp"
#include "benchmark/rows/stopwatch.hpp"

namespace cistern::benchmark {

// Follows the drop in the device's free memory.
class HeldMemory {
public:
    void sample() { least_free_bytes_ = std::min(least_free_bytes_, gpu().free_bytes()); }

    [[nodiscard]] double peak_over_requested(const replay::Trace &trace) const {
        return static_cast<double>(first_free_bytes_ - least_free_bytes_) /
               static_cast<double>(trace.peak_requested_bytes);
    }

private:
    size_t first_free_bytes_ = gpu().free_bytes();
    size_t least_free_bytes_ = first_free_bytes_;
};

template <typename Allocator>
void add_own_held(State &state, Allocator &allocator, const replay::Trace &trace) {
    if constexpr (requires { allocator.stats(); }) {
        state.counters["own_held"] = static_cast<double>(allocator.stats().peak_held_bytes) /
                                     static_cast<double>(trace.peak_requested_bytes);
    }
}

// The device's free memory says nothing of pinned or managed memory. There, the figure that
// add_own_held has left stands in, and is marked.
template <typename Allocator>
void add_held(State &state, const HeldMemory &held, const replay::Trace &trace) {
    if constexpr (requires { Allocator::in_device_memory(); }) {
        if (!Allocator::in_device_memory()) {
            state.counters["held"] = state.counters.at("own_held");
            state.counters["held_is_own"] = 1;
            return;
        }
    }
    const double ratio = held.peak_over_requested(trace);
    if (ratio < 1) {
        throw replay::Failure("less was held than requested: is another program using the GPU?");
    }
    state.counters["held"] = ratio;
}

// An allocator that reports its slow calls. Asking the driver about its memory or its queues is
// slow too, and no quicker call can have reached the kernel's driver or waited for the GPU.
template <typename Allocator>
class Watched {
public:
    Watched(Allocator &allocator, std::function<void(Clock::duration)> after_slow_call)
        : allocator_(allocator), after_slow_call_(std::move(after_slow_call)) {}

    bool allocate(size_t size, void *stream, void **block) {
        return watch([&] { return allocator_.allocate(size, stream, block); });
    }
    bool free(void *block, void *stream, size_t size) {
        return watch([&] { return allocator_.free(block, stream, size); });
    }
    void synchronize(void *stream) { allocator_.synchronize(stream); }
    std::string error() { return allocator_.error(); }

private:
    bool watch(auto call) {
        const auto start = Clock::now();
        const bool succeeded = call();
        const auto elapsed = Clock::now() - start;
        if (elapsed > std::chrono::microseconds{8}) after_slow_call_(elapsed);
        return succeeded;
    }

    Allocator &allocator_;
    std::function<void(Clock::duration)> after_slow_call_;
};

// Pays what a process pays once, in time and in device memory: loading libraries, starting a
// runtime, and the first use of each stream.
template <typename Allocator>
void start_up(const std::vector<void *> &streams) {
    Allocator allocator{options().configuration};
    LiveBlocks live{allocator, streams.size(), streams};
    for (size_t i = 0; i < streams.size(); ++i) live.add(256);
}

}  // namespace cistern::benchmark
