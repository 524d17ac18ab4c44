// Replays a trace while kernels are pending on its blocks: a first pass, then a warm one.
#pragma once

#include "benchmark/rows/replay.hpp"
#include "benchmark/rows/tag_kernels.hpp"

namespace cistern::benchmark {

// Sets the counters that start with prefix, and adds to the counts of tags.
template <typename Allocator>
void play_with_kernels(State &state, const std::string &prefix, const replay::Trace &trace,
                       Allocator &allocator, const std::vector<void *> &streams,
                       TagKernels &kernels, HeldMemory &held) {
    double waits = 0;
    std::chrono::duration<double, std::milli> longest_call{};
    std::chrono::duration<double, std::milli> last_wait{};
    const auto start = Clock::now();
    Watched watched{allocator, [&](Clock::duration elapsed) {
                        if (!kernels.any_pending()) {
                            ++waits;
                            last_wait = Clock::now() - start;
                        }
                        if (elapsed > longest_call) longest_call = elapsed;
                        held.sample();
                    }};
    kernels.begin_pass();
    replay::Player{trace, watched, streams}.play(kernels);
    const Tally tally = kernels.end_pass();
    held.sample();
    auto &counters = state.counters;
    counters[prefix + "gpu_ms"] = static_cast<double>(tally.busy_until - tally.first_start) / 1e6;
    counters[prefix + "idle_ms"] = static_cast<double>(tally.idle) / 1e6;
    counters[prefix + "waits"] = waits;
    counters[prefix + "last_wait_ms"] = last_wait.count();
    counters[prefix + "longest_call_ms"] = longest_call.count();
    counters["checked_tags"] += static_cast<double>(tally.checked_tags);
    counters["damaged_tags"] += static_cast<double>(tally.damaged_tags);
}

template <typename Allocator>
void pending(State &state, const replay::Trace &trace) {
    const std::vector<void *> streams = trace_streams<Allocator>(trace, MainStream::default_stream);
    start_up<Allocator>(streams);
    TagKernels kernels{trace, streams};
    HeldMemory held;
    Allocator allocator{options().configuration};
    while (state.KeepRunning()) {
        play_with_kernels(state, "first_", trace, allocator, streams, kernels, held);
        const double cold_moves = moved_pages(allocator);
        play_with_kernels(state, "", trace, allocator, streams, kernels, held);
        add_own_counts(state, allocator, trace, cold_moves, 1);
    }
    if (state.counters["checked_tags"] == 0) throw replay::Failure("the kernels checked no tag");
    add_held<Allocator>(state, held, trace);
}

// The same kernels with no allocator and no blocks, as the time to compare with.
inline void kernels_alone(State &state, const replay::Trace &trace) {
    struct NoAllocator : OnGpu {
        static bool allocate(size_t /*size*/, void * /*stream*/, void ** /*block*/) { return true; }
        static bool free(void * /*block*/, void * /*stream*/, size_t /*size*/) { return true; }
        static std::string error() { return {}; }
    } none;
    const auto streams = trace_streams<NoAllocator>(trace, MainStream::default_stream);
    TagKernels kernels{trace, streams};
    HeldMemory held;
    while (state.KeepRunning()) play_with_kernels(state, "", trace, none, streams, kernels, held);
}

}  // namespace cistern::benchmark
