// Replays a trace untimed, to sample the allocator's memory and count its calls to the driver.
#pragma once

#include "benchmark/driver_calls.hpp"
#include "benchmark/rows/replay.hpp"

namespace cistern::benchmark {

template <typename Allocator, MainStream main>
void sample_passes(State &state, const replay::Trace &trace) {
    constexpr size_t counted_warm_pass = 3;  // the fourth of all
    const std::vector<void *> streams = trace_streams<Allocator>(trace, main);
    const std::string &why_uncounted = start_counting_driver_calls();
    state.SetLabel(why_uncounted);
    const auto report_calls = [&](const std::string &prefix, DriverCalls calls) {
        if (!why_uncounted.empty()) return;
        state.counters[prefix + "driver_allocations"] = static_cast<double>(calls.allocations);
        state.counters[prefix + "driver_calls"] = static_cast<double>(calls.all);
    };
    start_up<Allocator>(streams);
    HeldMemory held;
    while (state.KeepRunning()) {
        take_driver_calls();
        Allocator allocator{options().configuration};
        Watched watched{allocator, [&](Clock::duration) { held.sample(); }};
        replay::Player player{trace, watched, streams};
        player.play();
        report_calls("first_", take_driver_calls());
        for (Repeats passes{counted_warm_pass, warm_passes}; passes.next();) {
            player.play();
            const DriverCalls calls = take_driver_calls();
            if (passes.count() == counted_warm_pass) report_calls("fourth_", calls);
        }
        held.sample();
        add_own_held(state, allocator, trace);
    }
    add_held<Allocator>(state, held, trace);
}

}  // namespace cistern::benchmark
