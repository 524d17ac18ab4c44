// A fixture for the host, and for each vendor's GPU.
#pragma once

#include "test/support/gpu_pool.hpp"

namespace cistern::test {

class EveryPlace : public testing::TestWithParam<std::optional<Backend>> {
protected:
    void SetUp() override {
        if (!GetParam()) return;
        gpu = open_gpu(*GetParam(), {.capacity_bytes = 16 * gib});
        if (gpu == nullptr) GTEST_SKIP() << "no such GPU here";
    }

    void TearDown() override {
        if (gpu != nullptr) expect_driver_left_clean(*gpu);
    }

    [[nodiscard]] std::string spec(const std::string &memory = "device") const {
        return gpu == nullptr ? "os" : gpu->spec("memory=" + memory);
    }

    // By default, the other vendors' pools take plain allocations.
    [[nodiscard]] bool can_suspend() const {
        return GetParam() != Backend::simulated_hip7 && GetParam() != Backend::simulated_level_zero;
    }

    std::unique_ptr<Gpu> gpu;
};

#define CISTERN_IN_EVERY_PLACE(suite)                                                   \
    INSTANTIATE_TEST_SUITE_P(                                                           \
        , suite,                                                                        \
        testing::Values(std::nullopt, Backend::simulated_cuda, Backend::simulated_hip7, \
                        Backend::simulated_level_zero, Backend::real_cuda),             \
        [](const auto &place) { return place.param ? info_of(*place.param).name : "Os"; })

}  // namespace cistern::test
