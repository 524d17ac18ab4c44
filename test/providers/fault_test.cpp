// The Nth driver call fails, for every N in a workload.
#include <functional>

#include "test/providers/fixture.hpp"

namespace cistern::test {
namespace {

using simulated::Failure;

class DriverFault : public SimulatedGpu, public testing::WithParamInterface<const char *> {
protected:
    // The call may fail once, for the injected fault alone and saying so. It then works.
    void step(const std::function<cistern_status()> &call) {
        const bool hit_before = !simulation().failed_call().empty();
        const cistern_status status = call();
        EXPECT_EQ(gpu->current_context(), nullptr);
        EXPECT_EQ(gpu->capture_mode(), CaptureMode::global);
        if (status == CISTERN_OK) return;
        const std::string message = cistern_last_error();
        const std::string hit = simulation().failed_call();
        EXPECT_TRUE(!hit_before && !hit.empty()) << "a failure with no fault: " << message;
        EXPECT_NE(message.find(hit), std::string::npos) << message;
        require(call());
    }

    void workload() {
        cistern_pool *pool = nullptr;
        void *stream = nullptr;
        void *small = nullptr;
        void *large = nullptr;
        Bytes seen(64);
        step([&] { return cistern_pool_open(gpu->spec(GetParam()).c_str(), &pool); });
        step([&] { return cistern_alloc_zeroed(pool, 100, 0, &small); });
        step([&] { return cistern_stream_create(pool, &stream); });
        step([&] { return cistern_alloc_async(pool, 5 * mib, 0, stream, &large); });
        step([&] { return cistern_fill_async(large, "\1", 1, 64, stream); });
        step([&] { return cistern_free_async(large, stream); });
        step([&] { return cistern_alloc_async(pool, 5 * mib, 0, nullptr, &large); });
        step([&] { return cistern_fill_async(large, "\2", 1, 64, nullptr); });
        step([&] { return cistern_copy_async(small, large, 64, nullptr); });
        step([&] { return cistern_stream_synchronize(pool, nullptr); });
        simulation().run_all();
        EXPECT_EQ(gpu->read(large, 64), Bytes(64, 2));
        step([&] { return cistern_record_stream(large, stream); });
        step([&] { return cistern_free_async(large, nullptr); });
        step([&] { return cistern_pool_trim(pool, 0); });
        step([&] { return cistern_copy(seen.data(), small, 64); });
        EXPECT_EQ(seen, Bytes(64, 2));
        step([&] { return cistern_free(small); });
        step([&] { return cistern_stream_destroy(pool, stream); });
        step([&] { return cistern_pool_close(pool); });
    }

    void sweep(Failure failure) {
        cistern_log_set_level(CISTERN_LOG_OFF);
        std::string hit = "none yet";
        size_t nth = 0;
        while (!hit.empty() && ++nth < 10000) {
            SCOPED_TRACE("call " + std::to_string(nth));
            gpu.reset();
            become({});
            simulation().fail_call(nth, failure);
            workload();
            hit = simulation().failed_call();
            EXPECT_EQ(gpu->violations(), Violations{}) << hit;
            EXPECT_EQ(simulation().resources(), simulated::Resources{}) << hit;
        }
        cistern_log_set_level(CISTERN_LOG_WARNING);
        EXPECT_GT(nth, 100U);
        EXPECT_EQ(hit, "");
    }
};

INSTANTIATE_TEST_SUITE_P(, DriverFault,
                         testing::Values("pool=heap", "streams=declared", "backing=native",
                                         "memory=pinned", "memory=managed", "pool=direct"));

TEST_P(DriverFault, AnErrorIsReportedLeaksNothingAndLeavesThePoolWorking) {
    sweep(Failure::unknown);
}

TEST_P(DriverFault, SoIsRunningOutOfMemory) {
    sweep(Failure::out_of_memory);
}

}  // namespace
}  // namespace cistern::test
