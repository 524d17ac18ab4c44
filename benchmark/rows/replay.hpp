// Replays a trace with no kernels, for its speed and its footprint.
#pragma once

#include <array>

#include "benchmark/rows/held.hpp"
#include "src/replay/player.hpp"

namespace cistern::benchmark {

constexpr size_t warm_passes = 10;

// What the trace's stream 0 becomes. Allocators treat the two differently.
enum class MainStream { default_stream, created };

template <typename Allocator>
std::vector<void *> trace_streams(const replay::Trace &trace, MainStream main) {
    std::vector<void *> streams = streams_for<Allocator>(trace.stream_count);
    if (main == MainStream::default_stream) streams[0] = nullptr;
    return streams;
}

template <typename Allocator>
double moved_pages(Allocator &allocator) {
    if constexpr (requires { allocator.stats(); }) {
        return static_cast<double>(allocator.stats().moved_pages);
    }
    return 0;
}

// What only an allocator with statistics can say, after passes warm ones.
template <typename Allocator>
void add_own_counts(State &state, Allocator &allocator, const replay::Trace &trace,
                    double cold_moves, size_t passes) {
    if constexpr (requires { allocator.stats(); }) {
        state.counters["moves"] =
            (moved_pages(allocator) - cold_moves) / static_cast<double>(passes);
        state.counters["own_held"] = static_cast<double>(allocator.stats().peak_held_bytes) /
                                     static_cast<double>(trace.peak_requested_bytes);
    }
}

// Each of three fresh allocators plays a first pass, and the last goes on to the warm passes.
template <typename Allocator>
void time_passes(State &state, const replay::Trace &trace, const std::vector<void *> &streams,
                 const std::function<void()> &after_pass) {
    std::array<double, 3> first_passes{};
    for (double &first_seconds : first_passes) {
        // Some allocators take their memory when they are made.
        const auto start = Clock::now();
        Allocator allocator{options().configuration};
        first_seconds = std::chrono::duration<double>{Clock::now() - start}.count();
        replay::Player player{trace, allocator, streams};
        first_seconds += player.play();
        after_pass();
        if (&first_seconds != &first_passes.back()) continue;

        const double cold_moves = moved_pages(allocator);
        double seconds = 0;
        for (size_t pass = 0; pass < warm_passes; ++pass) seconds += player.play();
        after_pass();
        state.counters["ns"] =
            seconds * 1e9 / static_cast<double>(warm_passes * trace.events.size());
        add_own_counts(state, allocator, trace, cold_moves, warm_passes);
    }
    std::ranges::sort(first_passes);
    state.counters["first_ms"] = first_passes[1] * 1e3;
}

// A further fresh allocator goes through the same passes untimed, while its memory is sampled.
template <typename Allocator, MainStream main>
void replay_on_gpu(State &state, const replay::Trace &trace) {
    const std::vector<void *> streams = trace_streams<Allocator>(trace, main);
    start_up<Allocator>(streams);
    HeldMemory held;
    while (state.KeepRunning()) {
        time_passes<Allocator>(state, trace, streams, [&] { held.sample(); });
        Allocator allocator{options().configuration};
        Watched watched{allocator, [&](Clock::duration) { held.sample(); }};
        replay::Player player{trace, watched, streams};
        for (size_t pass = 0; pass < 1 + warm_passes; ++pass) player.play();
        held.sample();
    }
    state.counters["held"] = held.peak_over_requested(trace);
}

// The blocks are never touched, so a trace may be larger than the host's memory.
template <typename Allocator>
void replay_on_host(State &state, const replay::Trace &trace) {
    const std::vector<void *> streams(trace.stream_count);
    while (state.KeepRunning()) time_passes<Allocator>(state, trace, streams, [] {});
}

}  // namespace cistern::benchmark
