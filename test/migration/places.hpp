// A fixture for each pair of places that blocks can come from and go to.
#pragma once

#include <map>

#include "test/conformance/fixture.hpp"
#include "test/migration/cargo.hpp"

namespace cistern::test {

class TwoPlaces : public testing::TestWithParam<std::tuple<Pair, Pair>> {
protected:
    void SetUp() override {
        const auto &[source, target] = GetParam();
        for (const Pair *pair : {&source, &target}) {
            if (!pair->backend || gpus.contains(*pair->backend)) continue;
            auto gpu = open_gpu(*pair->backend, pair->profile);
            if (gpu == nullptr) GTEST_SKIP() << "this machine has no such GPU";
            gpus[*pair->backend] = std::move(gpu);
        }
        reopen();
    }

    void TearDown() override {
        from.reset();
        to.reset();
        for (const auto &[backend, gpu] : gpus) expect_driver_left_clean(*gpu);
    }

    void reopen() {
        const auto spec = [this](const Pair &pair) {
            return pair.backend ? gpus.at(*pair.backend)->spec(pair.keys) : "os," + pair.keys;
        };
        from.reset();
        to.reset();
        from.emplace(spec(std::get<0>(GetParam())));
        to.emplace(spec(std::get<1>(GetParam())));
    }

    std::map<Backend, std::unique_ptr<Gpu>> gpus;
    std::optional<OpenPool> from;
    std::optional<OpenPool> to;
    const Folder folder;
    const std::string path = folder / "checkpoint";
};

inline auto every_pair_of_vendors() {
    const auto places =
        testing::Values(Pair{{}, "pool=heap"}, Pair{Backend::simulated_cuda, "pool=heap"},
                        Pair{Backend::simulated_hip7, "pool=heap"},
                        Pair{Backend::simulated_level_zero, "pool=heap", {.top_addresses = true}});
    return testing::Combine(places, places);
}

inline auto every_pair_of_kinds(Backend backend) {
    const auto places = testing::Values(
        Pair{{}, "pool=direct"}, Pair{backend, "pool=heap,backing=native"},
        Pair{backend, "pool=heap,memory=managed"}, Pair{backend, "pool=direct,memory=pinned"});
    return testing::Combine(places, places);
}

}  // namespace cistern::test
