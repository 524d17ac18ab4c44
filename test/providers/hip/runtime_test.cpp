// Finding a HIP runtime, and the real one, which needs no GPU for this.
#include "test/providers/fixture.hpp"
#include "test/support/child.hpp"
#include "test/support/gpu_hip.hpp"

namespace cistern::test {
namespace {

using namespace gpu::hip;

// Each test loads what it needs in a process of its own.

TEST(HipSearch, PrefersAnOlderRuntimeThatIsLoadedAndOfTwoTheNewer) {
    expect_in_fresh_process([] {
        for (const char *name : {"rocm5/libamdhip64.so.5", "rocm7/libamdhip64.so.7"}) {
            const Api loaded{simulated_library_path(name)};
            const OwnedProvider provider = create_provider("hip");
            EXPECT_EQ(describe(provider.get()).driver_route, CISTERN_ROUTE_LOADED);
            EXPECT_EQ(describe(provider.get()).driver_path, simulated_library_path(name));
        }
    });
}

TEST(HipSearch, ClassifiesByTheLoadedRuntimesOwnAbiWithNoPoolOpen) {
    for (const char *name : {"rocm5/libamdhip64.so.5", "rocm7/libamdhip64.so.7"}) {
        expect_in_fresh_process([&] {
            const Api api{simulated_library_path(name)};
            std::array<void *, 4> pointers{&name};
            api.hipMalloc(&pointers[1], 64);
            api.hipHostMalloc(&pointers[2], 64, 0);
            api.hipMallocManaged(&pointers[3], 64, attach_global);
            const std::array kinds{CISTERN_MEMORY_HOST, CISTERN_MEMORY_DEVICE,
                                   CISTERN_MEMORY_PINNED, CISTERN_MEMORY_MANAGED};
            for (size_t index = 0; index < kinds.size(); ++index) {
                auto info = sized<cistern_pointer_info>();
                EXPECT_OK(cistern_classify(pointers[index], &info));
                EXPECT_EQ(info.kind, kinds[index]);
            }
            EXPECT_EQ(api.simulation->violations(), Violations{});
        });
    }
}

TEST(HipSearch, AutoGivesEachVendorItsOwnKeysAndChecksTheOthers) {
    const std::string spec = "auto,load_driver=off,virtual_memory=on,resident=off";
    expect_in_fresh_process([&] {
        EXPECT_STREQ(OpenPool{spec}.provider_info().name, "os");
        const Api loaded{simulated_library_path("rocm7/libamdhip64.so.7")};
        const OpenPool pool{spec};
        EXPECT_STREQ(pool.provider_info().name, "hip:0");
        EXPECT_OK(cistern_provider_supports(cistern_pool_provider(pool.get()),
                                            CISTERN_FEATURE_VIRTUAL_MEMORY));
        EXPECT_INVALID(try_open(spec + ",free_policy=never"), {"never", "deferred"});
        EXPECT_INVALID(try_open(spec + ",residnet=on"), {"unknown key \"residnet\""});
    });
}

class RealHipRuntime : public testing::Test {
protected:
    void SetUp() override {
        if (api.library == nullptr) GTEST_SKIP() << "no libamdhip64 here";
    }

    const Api api = real_runtime();
};

TEST_F(RealHipRuntime, HasEveryFunctionThatItsReleaseShould) {
    int version = 0;
    ASSERT_EQ(api.hipRuntimeGetVersion(&version), Status::success);
    EXPECT_GE(version, release(5));
#define EXPECT_EXPORTED(need, name, parameters) \
    EXPECT_NE(dlsym(api.library, #name), nullptr) << #name;
    CISTERN_HIP_FUNCTIONS(EXPECT_EXPORTED)
    CISTERN_HIP_PLAIN_FUNCTIONS(EXPECT_EXPORTED)
    CISTERN_HIP_APPLICATION_FUNCTIONS(EXPECT_EXPORTED)
    EXPECT_TRUE(version < release(5, 7) || api.hipStreamGetDevice != nullptr);
}

TEST_F(RealHipRuntime, WithNoDeviceSaysSoPrintsNothingAndOwnsNoPointer) {
    if (api.hipInit(0) == Status::success) GTEST_SKIP() << "this machine has an AMD GPU";
    expect_in_fresh_process([] {
        for (int attempt = 0; attempt < 2; ++attempt)
            EXPECT_FAILS(try_open("hip"), CISTERN_UNAVAILABLE,
                         {"sees no device", "HIP_VISIBLE_DEVICES"});
        auto info = sized<cistern_pointer_info>();
        EXPECT_OK(cistern_classify(&info, &info));
        EXPECT_EQ(info.kind, CISTERN_MEMORY_HOST);
    });
}

}  // namespace
}  // namespace cistern::test
