// Replays a trace with no kernels, for its speed and its footprint.
#pragma once

#include "benchmark/median.hpp"
#include "benchmark/rows/held.hpp"
#include "benchmark/rows/repeats.hpp"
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
    }
    add_own_held(state, allocator, trace);
}

// Each of up to three fresh allocators plays a first pass, and the last goes on to the warm passes.
template <typename Allocator>
void time_passes(State &state, const replay::Trace &trace, const std::vector<void *> &streams,
                 const std::function<void()> &after_pass) {
    std::vector<double> first_seconds;
    Repeats fresh{1, 3};
    for (bool again = fresh.next(); again;) {
        // Some allocators take their memory when they are made.
        const auto start = Clock::now();
        Allocator allocator{options().configuration};
        const std::chrono::duration<double> creation = Clock::now() - start;
        replay::Player player{trace, allocator, streams};
        first_seconds.push_back(creation.count() + player.play());
        after_pass();
        again = fresh.next();
        if (again) continue;

        const double cold_moves = moved_pages(allocator);
        double seconds = 0;
        Repeats passes{1, warm_passes};
        while (passes.next()) seconds += player.play();
        after_pass();
        state.counters["ns"] =
            seconds * 1e9 / static_cast<double>(passes.count() * trace.events.size());
        if (passes.count() < warm_passes) {
            state.counters["fewer_passes"] = static_cast<double>(passes.count());
        }
        add_own_counts(state, allocator, trace, cold_moves, passes.count());
    }
    state.counters["first_ms"] = median(first_seconds) * 1e3;
}

// Memory is sampled only between passes. The rows of sampled.hpp see the peaks within them.
template <typename Allocator, MainStream main>
void replay_on_gpu(State &state, const replay::Trace &trace) {
    const std::vector<void *> streams = trace_streams<Allocator>(trace, main);
    start_up<Allocator>(streams);
    HeldMemory held;
    while (state.KeepRunning())
        time_passes<Allocator>(state, trace, streams, [&] { held.sample(); });
    state.counters["between_passes_held"] = held.peak_over_requested(trace);
}

// The blocks are never touched, so a trace may be larger than the host's memory.
template <typename Allocator>
void replay_on_host(State &state, const replay::Trace &trace) {
    const std::vector<void *> streams(trace.stream_count);
    while (state.KeepRunning()) time_passes<Allocator>(state, trace, streams, [] {});
}

}  // namespace cistern::benchmark
