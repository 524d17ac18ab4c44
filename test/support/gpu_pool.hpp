// What tests of a pool on a GPU share.
#pragma once

#include "test/support/gpu.hpp"
#include "test/support/open_pool.hpp"

namespace cistern::test {

// Call it once every pool is closed. All queued work runs first, in case its memory is gone.
inline void expect_driver_left_clean(Gpu &gpu) {
    simulated::Control *simulation = gpu.simulation();
    if (simulation == nullptr) return;
    simulation->run_all();
    EXPECT_EQ(gpu.violations(), std::vector<std::string>{});
    const simulated::Resources left = simulation->resources();
    EXPECT_TRUE(left == simulated::Resources{})
        << left.contexts << " contexts, " << left.streams << " streams, " << left.events
        << " events, " << left.registrations << " registrations, " << left.reservations
        << " reservations, " << left.imports << " imports, " << left.bytes << " bytes, "
        << left.abandoned << " abandoned";
}

// Destroys a stream as a program must: with streams=checked, behind the pool's back.
inline void retire_stream(Gpu &gpu, void *stream, const OpenPool &pool, const std::string &keys) {
    if (keys.find("streams=declared") != std::string::npos) {
        require(cistern_stream_release(pool.get(), stream));
    }
    gpu.destroy_stream(stream);
}

}  // namespace cistern::test
