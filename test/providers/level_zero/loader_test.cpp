// The real loader, which needs no GPU for this. It starts once, so each test has its own process.
#include <cistern/foreign.h>

#include "test/providers/level_zero/fixture.hpp"
#include "test/support/child.hpp"

namespace cistern::test {
namespace {

class RealLoader : public testing::Test {
protected:
    void SetUp() override {
        if (!passes_in_fork([] { _exit(ze::Api{ze::real_loader}.zeInit == nullptr ? 1 : 0); }))
            GTEST_SKIP() << ze::real_loader << " cannot be loaded here";
        if (ze::has_real_driver()) GTEST_SKIP() << "the loader has a real driver here";
    }

    static bool has_simulated_driver() { return access(driver().c_str(), F_OK) == 0; }

    static std::string driver() {
        return simulated_library_path("libsimulated_level_zero_driver.so");
    }
};

void expect_unavailable_and_no_claim_on_host_memory() {
    for (int attempt = 0; attempt < 2; ++attempt)
        EXPECT_FAILS(try_open("level_zero"), CISTERN_UNAVAILABLE, {"no driver", "install"});
    auto info = sized<cistern_pointer_info>();
    EXPECT_OK(cistern_classify(&info, &info));
    EXPECT_EQ(info.kind, CISTERN_MEMORY_HOST);
}

TEST_F(RealLoader, HasEveryFunctionThatIsNotNewer) {
    expect_in_fresh_process([] {
        const ze::Api api{ze::real_loader};
#define EXPECT_EXPORTED(need, name, parameters) EXPECT_NE(api.name, nullptr) << #name;
        CISTERN_LEVEL_ZERO_FUNCTIONS(EXPECT_EXPORTED)
    });
}

TEST_F(RealLoader, IsUnavailableWithNoDriver) {
    expect_in_fresh_process(expect_unavailable_and_no_claim_on_host_memory);
}

// The loader then unloads the driver, but an old one keeps its functions.
TEST_F(RealLoader, IsUnavailableWithADriverThatHasNoDevice) {
    if (!has_simulated_driver()) GTEST_SKIP() << "built without the Level Zero headers";
    expect_in_fresh_process([] {
        const auto gpu = open_gpu(Backend::simulated_level_zero_under_loader, {.device_count = 0});
        const size_t calls = gpu->simulation()->calls("zeDriverGet");
        expect_unavailable_and_no_claim_on_host_memory();
        EXPECT_EQ(gpu->simulation()->calls("zeDriverGet"), calls);
    });
}

TEST_F(RealLoader, HasItsValidationLayerBetweenTheProviderAndTheSimulatedGpu) {
    if (!has_simulated_driver()) GTEST_SKIP() << "built without the Level Zero headers";
    expect_in_fresh_process([] {
        const auto gpu = open_gpu(Backend::simulated_level_zero_under_loader);
        const OpenPool pool{gpu->spec("pool=direct")};
        EXPECT_NE(std::string{pool.provider_info().driver_path}.find(ze::real_loader),
                  std::string::npos);
        EXPECT_TRUE(holds(pool.alloc_painted(100, 1), 100, 1));
        EXPECT_EQ(gpu->simulation()->calls("zeMemAllocDevice"), 1U);

        // The layer's answer, which the simulated GPU never gives and is not asked for.
        const ze::Api api{ze::real_loader};
        ze::DriverHandle driver = nullptr;
        const ze::DeviceDescriptor descriptor;
        void *ptr = nullptr;
        EXPECT_EQ(api.zeMemAllocDevice(static_cast<ze::Context>(gpu->primary_context()),
                                       &descriptor, 100, 3, api.gpus(driver).at(0), &ptr),
                  ze::Status::unsupported_alignment);
        EXPECT_EQ(gpu->simulation()->calls("zeMemAllocDevice"), 1U);
        EXPECT_EQ(gpu->violations(), Violations{});
    });
}

// Debian 12's layer refuses a null address in both calls.
TEST_F(RealLoader, LetsThePoolMapPagesAndClassifyNull) {
    if (!has_simulated_driver()) GTEST_SKIP() << "built without the Level Zero headers";
    expect_in_fresh_process([] {
        const auto gpu = open_gpu(Backend::simulated_level_zero_under_loader);
        const OpenPool pool{gpu->spec("backing=moving")};
        pool.alloc(100);
        EXPECT_EQ(gpu->simulation()->resources().mappings, 1U);
        auto info = sized<cistern_pointer_info>();
        EXPECT_OK(cistern_classify(nullptr, &info));
    });
}

}  // namespace
}  // namespace cistern::test
