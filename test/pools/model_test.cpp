#include "test/pools/model.hpp"

#include <tuple>

namespace cistern::test {
namespace {

// Each run has three seeds. --gtest_shuffle --gtest_repeat=N tries others, and prints its seed.
void run_seeds(const std::function<void(uint64_t)> &run) {
    const uint64_t base =
        testing::GTEST_FLAG(shuffle)
            ? static_cast<uint64_t>(testing::UnitTest::GetInstance()->random_seed())
            : 0;
    for (uint64_t seed = 3 * base + 1; seed <= 3 * base + 3; ++seed) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        run(seed);
    }
}

// Returns how many pages were moved.
size_t run_model(Gpu *gpu, const std::string &keys, uint64_t seed) {
    Model model(gpu, keys, seed);
    for (int step = 0; step < 2000; ++step) {
        model.step();
        if (!testing::Test::HasFailure()) continue;
        ADD_FAILURE() << "at step " << step;
        return 0;
    }
    model.finish();
    return model.moved_pages();
}

class HeapOnTheHost : public testing::TestWithParam<const char *> {};

TEST_P(HeapOnTheHost, AgreesWithTheModel) {
    run_seeds([](uint64_t seed) { run_model(nullptr, GetParam(), seed); });
}

INSTANTIATE_TEST_SUITE_P(, HeapOnTheHost,
                         testing::Values("pool=heap", "limit=6MiB", "backing=native,limit=6MiB",
                                         "idle_limit=1MiB"));

// The streams key, the limit key, and whether the driver is old: no virtual memory, no stream ids.
class HeapOnTheSimulatedGpu
    : public testing::TestWithParam<std::tuple<std::string, std::string, bool>> {};

TEST_P(HeapOnTheSimulatedGpu, AgreesWithTheModel) {
    run_seeds([](uint64_t seed) {
        const auto &[streams, limit, old_driver] = GetParam();
        simulated::Profile profile;
        profile.virtual_memory = profile.rdma_pages = !old_driver;
        profile.stream_ids = !old_driver || seed % 3 == 0;
        profile.order = seed % 2 == 0 ? simulated::Order::random : simulated::Order::late;
        profile.seed = seed;
        const auto gpu = open_gpu(Backend::simulated_cuda, profile);
        run_model(gpu.get(), streams + limit, seed);
        expect_driver_left_clean(*gpu);
    });
}

INSTANTIATE_TEST_SUITE_P(, HeapOnTheSimulatedGpu,
                         testing::Combine(testing::Values("streams=checked", "streams=declared"),
                                          testing::Values("", ",limit=6MiB", ",idle_limit=1MiB"),
                                          testing::Bool()));

// The streams key. Fine pages under a tight limit put many of the model's blocks in aliases.
class AliasesOnTheSimulatedGpu : public testing::TestWithParam<std::string> {};

TEST_P(AliasesOnTheSimulatedGpu, AgreeWithTheModel) {
    size_t moved_pages = 0;
    run_seeds([&](uint64_t seed) {
        simulated::Profile profile;
        profile.granularity_bytes = 8 * kib;
        profile.stream_ids = seed % 3 != 0;
        profile.order = seed % 2 == 0 ? simulated::Order::random : simulated::Order::late;
        profile.seed = seed;
        const auto gpu = open_gpu(Backend::simulated_cuda, profile);
        moved_pages += run_model(gpu.get(), GetParam() + ",limit=2MiB", seed);
        expect_driver_left_clean(*gpu);
    });
    EXPECT_GE(moved_pages, 100U);
}

INSTANTIATE_TEST_SUITE_P(, AliasesOnTheSimulatedGpu,
                         testing::Values("streams=checked", "streams=declared"));

}  // namespace
}  // namespace cistern::test
