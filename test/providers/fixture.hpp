// What the tests of the GPU providers share.
#pragma once

#include "test/providers/symbols.hpp"
#include "test/support/gpu.hpp"
#include "test/support/open_pool.hpp"

namespace cistern::simulated {

inline void PrintTo(const Resources &held, std::ostream *out) {
    *out << held.contexts << " contexts, " << held.streams << " streams, " << held.events
         << " events, " << held.allocations << " allocations, " << held.registrations
         << " registrations, " << held.reservations << " reservations, " << held.pages << " pages, "
         << held.mappings << " mappings, " << held.abandoned << " abandoned";
}

}  // namespace cistern::simulated

namespace cistern::test {

// The simulated CUDA driver under the real one's soname.
inline constexpr const char *installed_driver = "installed/libcuda.so.1";

using Bytes = std::vector<uint8_t>;
using Violations = std::vector<std::string>;

struct ProviderReleaser {
    void operator()(cistern_provider *provider) const { cistern_provider_release(provider); }
};
using OwnedProvider = std::unique_ptr<cistern_provider, ProviderReleaser>;

inline OwnedProvider create_provider(const std::string &spec,
                                     const cistern_provider_setup &setup = setup_with({})) {
    cistern_provider *provider = nullptr;
    require(cistern_provider_create(spec.c_str(), &setup, &provider));
    return OwnedProvider{provider};
}

inline cistern_status try_create(const std::string &spec, const cistern_provider_setup &setup) {
    cistern_provider *provider = nullptr;
    const cistern_status status = cistern_provider_create(spec.c_str(), &setup, &provider);
    cistern_provider_release(provider);
    return status;
}

// Allocates, writes, reads and frees, on a stream and off it.
inline void expect_working(const OpenPool &pool, void *stream = nullptr) {
    for (const size_t size : {size_t{100}, 3 * mib}) {
        char *block = pool.alloc_painted(size, 0x5a);
        EXPECT_TRUE(holds(block, size, 0x5a));
        EXPECT_OK(cistern_free_async(block, stream));
    }
    EXPECT_EQ(pool.held_after_trim(), 0U);
}

// Every test ends with no misuse of the simulated driver and nothing left in it.
class SimulatedGpu : public testing::Test {
protected:
    void TearDown() override { expect_clean(); }

    void expect_clean() {
        if (gpu == nullptr || gpu->simulation() == nullptr) return;
        EXPECT_EQ(gpu->violations(), Violations{});
        EXPECT_EQ(simulation().resources(), simulated::Resources{});
    }

    void become(const simulated::Profile &profile, Backend backend = Backend::simulated_cuda) {
        expect_clean();
        gpu.reset();
        gpu = open_gpu(backend, profile);
    }

    simulated::Control &simulation() { return *gpu->simulation(); }

    std::unique_ptr<Gpu> gpu = open_gpu(Backend::simulated_cuda);
};

// The same test on the simulated GPU and on a real one.
class EitherGpu : public SimulatedGpu, public testing::WithParamInterface<Backend> {
protected:
    void SetUp() override {
        become({}, GetParam());
        if (gpu == nullptr) GTEST_SKIP() << "no CUDA device here";
    }
};

}  // namespace cistern::test

#define CISTERN_ON_EITHER_GPU(suite)                                                               \
    INSTANTIATE_TEST_SUITE_P(, suite,                                                              \
                             testing::Values(Backend::simulated_cuda, Backend::real_cuda),         \
                             [](const auto &chosen) {                                              \
                                 return chosen.param == Backend::real_cuda ? "real" : "simulated"; \
                             })
