// What is HIP's own, in each of its releases.
#include "test/providers/fixture.hpp"
#include "test/support/child.hpp"
#include "test/support/gpu_hip.hpp"

namespace cistern::test {
namespace {

using namespace gpu::hip;
using simulated::Failure;
using Names = std::vector<std::string_view>;

class EveryHip : public testing::TestWithParam<Backend> {
protected:
    void TearDown() override {
        EXPECT_EQ(api.hipGetLastError(), Status::success);
        EXPECT_EQ(gpu->violations(), Violations{});
        EXPECT_EQ(simulation.resources(), simulated::Resources{});
    }

    // With no keys but these.
    [[nodiscard]] std::string spec(const std::string &keys = "") const {
        return "hip" + keys + ",driver=\"" + path + "\"";
    }

    [[nodiscard]] std::vector<cistern_symbol> table_of(const Names &names) const {
        std::vector<cistern_symbol> symbols;
        for (const std::string_view name : names)
            symbols.push_back(
                {name.data(), reinterpret_cast<void (*)()>(dlsym(api.library, name.data()))});
        return symbols;
    }

    [[nodiscard]] std::vector<cistern_symbol> table_without(const Names &left_out) const {
#define NAME(need, name, parameters) #name,
        Names names{CISTERN_HIP_FUNCTIONS(NAME) CISTERN_HIP_NEWER_FUNCTIONS(NAME)
                        CISTERN_HIP_PLAIN_FUNCTIONS(NAME)};
        for (const std::string_view name : left_out) std::erase(names, name);
        return table_of(names);
    }

    const bool is_hip5 = GetParam() == Backend::simulated_hip5;
    const bool is_hip7 = GetParam() == Backend::simulated_hip7;
    const std::string path = simulated_library_path(info_of(GetParam()).driver);
    const Api api{path};
    simulated::Control &simulation = *api.simulation;
    std::unique_ptr<Gpu> gpu = open_gpu(GetParam());
};

INSTANTIATE_TEST_SUITE_P(, EveryHip,
                         testing::Values(Backend::simulated_hip5, Backend::simulated_hip6,
                                         Backend::simulated_hip7),
                         [](const auto &chosen) { return info_of(chosen.param).name; });

TEST_P(EveryHip, SaysNoDeviceWhicheverCodeTheRuntimeUses) {
    gpu.reset();
    gpu = open_gpu(GetParam(), {.device_count = 0});
    EXPECT_FAILS(try_open(spec()), CISTERN_UNAVAILABLE, {"sees no device"});
    EXPECT_FAILS(try_create("hip", setup_with(table_without({"hipInit"}))), CISTERN_UNAVAILABLE,
                 {"sees no device"});
}

TEST_P(EveryHip, UsesVirtualMemoryOnlyWhenAskedAndNeverAliasesPages) {
    const auto supports = [](const OpenPool &pool) {
        return cistern_provider_supports(cistern_pool_provider(pool.get()),
                                         CISTERN_FEATURE_VIRTUAL_MEMORY);
    };
    const OpenPool plain{spec()};
    expect_working(plain);
    EXPECT_FAILS(supports(plain), CISTERN_UNSUPPORTED, {is_hip5 ? "5.3" : "virtual_memory=on"});
    EXPECT_EQ(simulation.calls("hipMemCreate"), 0U);

    const OpenPool asked{spec(",virtual_memory=on")};
    expect_working(asked);
    EXPECT_EQ(supports(asked), is_hip5 ? CISTERN_UNSUPPORTED : CISTERN_OK);
    EXPECT_EQ(simulation.calls("hipMemCreate") == 0, is_hip5);
    EXPECT_EQ(asked.provider_info().flags & CISTERN_PROVIDER_ALIASES_PAGES, 0U);
}

TEST_P(EveryHip, AdvisesCoarseGrainAndSurvivesARefusal) {
    const OpenPool pool{spec(",memory=managed,pool=direct")};
    EXPECT_TRUE(simulation.hints(pool.alloc(mib) + mib - 1).coarse_grain);
    simulation.fail_call(1, Failure::unsupported, "hipMemAdvise");
    char *refused = pool.alloc_painted(mib, 7);
    EXPECT_FALSE(simulation.hints(refused).coarse_grain);
    EXPECT_TRUE(holds(refused, mib, 7));
}

TEST_P(EveryHip, SaysThatManagedPagesMigrateOnlyWithXnack) {
    for (const char *value : {"0", "1"}) {
        const VariableScope xnack{"HSA_XNACK", value};
        const uint64_t flags = OpenPool{spec()}.provider_info().flags;
        EXPECT_EQ((flags & CISTERN_PROVIDER_MANAGED_MIGRATES) != 0, *value == '1');
    }
}

TEST_P(EveryHip, WorksOnItsOwnDeviceAndAnyStreamAndLeavesTheCurrentDevice) {
    for (const int own : {0, 1}) {
        ASSERT_EQ(api.hipSetDevice(1 - own), Status::success);
        gpu->select_device(1 - own);
        void *stream = gpu->create_stream();
        const OpenPool pool{spec(":" + std::to_string(own))};
        char *block = pool.alloc_on(stream, mib);
        EXPECT_TRUE(simulation.reaches(own, block));
        EXPECT_FALSE(simulation.reaches(1 - own, block));
        EXPECT_OK(cistern_free_async(block, stream));
        expect_working(pool);
        int current = -1;
        api.hipGetDevice(&current);
        EXPECT_EQ(current, 1 - own);
        gpu->destroy_stream(stream);
    }
}

TEST_P(EveryHip, TakesTheLegacyHandleForTheNullStream) {
    const OpenPool pool{spec()};
    void *legacy = reinterpret_cast<void *>(legacy_stream);
    char *block = pool.alloc_on(legacy, 64);
    EXPECT_OK(cistern_fill_async(block, "\3", 1, 64, legacy));
    gpu->synchronize(nullptr);
    EXPECT_EQ(gpu->read(block, 64), Bytes(64, 3));
}

TEST_P(EveryHip, LeavesNoErrorOfItsOwnAndFromHip7KeepsThePrograms) {
    const OpenPool pool{spec()};
    void *stream = gpu->create_stream();
    void *ptr = nullptr;
    auto info = sized<cistern_pointer_info>();
    const auto poll_and_classify = [&] {
        char *block = pool.alloc_on(stream, mib);
        gpu->queue_write(block, 1, 64, stream);
        EXPECT_OK(cistern_free_async(block, stream));
        EXPECT_NE(pool.alloc(mib), block);
        EXPECT_OK(cistern_classify(&info, &info));
    };
    (void)pool.alloc(8 * mib);
    poll_and_classify();
    EXPECT_EQ(api.hipPeekAtLastError(), Status::success);
    EXPECT_FAILS(cistern_alloc(pool.get(), 80 * gib - 2 * mib, 0, &ptr), CISTERN_OUT_OF_MEMORY,
                 {"hipMalloc"});
    EXPECT_EQ(api.hipPeekAtLastError(), Status::success);

    if (is_hip7) {
        const auto make_an_error = [&] {
            const Unobserved unobserved{&simulation};
            EXPECT_EQ(api.hipSetDevice(99), Status::invalid_device);
        };
        make_an_error();
        poll_and_classify();
        EXPECT_EQ(api.hipGetLastError(), Status::invalid_device);
        make_an_error();
        EXPECT_FAILS(cistern_alloc(pool.get(), 80 * gib - 2 * mib, 0, &ptr), CISTERN_OUT_OF_MEMORY);
        EXPECT_NE(api.hipGetLastError(), Status::success);
    }
    gpu->destroy_stream(stream);
}

TEST_P(EveryHip, LeavesACaptureIntactThatBeganAfterAFreeOnItsStream) {
    const OpenPool pool{spec()};
    void *captured = gpu->create_stream();
    void *other = gpu->create_stream();
    char *block = pool.alloc_on(captured, mib);
    gpu->queue_write(block, 1, 64, captured);
    EXPECT_OK(cistern_free_async(block, captured));
    gpu->begin_capture(captured);
    for (int count = 0; count < 8; ++count) {
        EXPECT_NE(pool.alloc(mib), block);
        EXPECT_NE(pool.alloc_on(other, mib), nullptr);
    }
    EXPECT_TRUE(gpu->end_capture(captured));
    gpu->destroy_stream(captured);
    gpu->destroy_stream(other);
}

TEST_P(EveryHip, WillNotPinWhatTheProgramHasPinned) {
    const OpenPool pool{spec()};
    Bytes bytes(64 * kib);
    ASSERT_EQ(api.hipHostRegister(&bytes[32 * kib], 32 * kib, host_register_portable),
              Status::success);
    EXPECT_FAILS(cistern_host_register(pool.get(), bytes.data(), bytes.size()), CISTERN_BUSY,
                 {"already"});
    EXPECT_EQ(api.hipHostUnregister(&bytes[32 * kib]), Status::success);
}

TEST_P(EveryHip, AllocatesWithATableOfTenFunctionsAndNamesAnyThatIsMissing) {
    const Names needed{"hipRuntimeGetVersion",
                       "hipGetLastError",
                       "hipGetDeviceCount",
                       "hipGetDevice",
                       "hipSetDevice",
                       "hipDeviceGetAttribute",
                       "hipDeviceTotalMem",
                       "hipThreadExchangeStreamCaptureMode",
                       "hipMalloc",
                       "hipFree"};
    for (const std::string_view name : needed)
        EXPECT_INVALID(try_create("hip", setup_with(table_without({name}))), {name.data()});
    const OwnedProvider provider = create_provider("hip", setup_with(table_of(needed)));
    EXPECT_STREQ(describe(provider.get()).device_name, "HIP device 0");
    EXPECT_FAILS(cistern_provider_supports(provider.get(), CISTERN_FEATURE_STREAMS),
                 CISTERN_UNSUPPORTED, {"hipStreamCreateWithFlags"});
    const OpenPool pool{provider.get(), nullptr};
    EXPECT_TRUE(simulation.reaches(0, pool.alloc(mib)));
}

TEST_P(EveryHip, AcceptsTheOtherNamesOfAFunction) {
    const auto symbols =
        table_without({"hipHostMalloc", "hipHostFree", "hipMemsetD8Async", "hipStreamGetDevice"});
    const OwnedProvider provider = create_provider("hip,memory=pinned", setup_with(symbols));
    const OpenPool pool{provider.get(), nullptr};
    void *stream = gpu->create_stream();
    char *block = pool.alloc_on(stream, 64);
    EXPECT_OK(cistern_fill_async(block, "\xf0", 1, 64, stream));
    gpu->synchronize(stream);
    EXPECT_EQ(block[63], '\xf0');
    EXPECT_OK(cistern_free(block));
    EXPECT_EQ(pool.held_after_trim(), 0U);
    for (const char *name :
         {"hipHostAlloc", "hipFreeHost", "hipMemsetAsync", "hipGetStreamDeviceId"})
        EXPECT_GT(simulation.calls(name), 0U) << name;
    gpu->destroy_stream(stream);
}

TEST_P(EveryHip, RefusesAContextAndARuntimeBeforeHip5) {
    EXPECT_INVALID(try_create(spec(), setup_with({}, &simulation)), {"no context"});
    auto symbols = table_without({"hipRuntimeGetVersion"});
    const auto old_version = +[](int *version) {
        *version = release(4, 5);
        return Status::success;
    };
    symbols.push_back({"hipRuntimeGetVersion", reinterpret_cast<void (*)()>(old_version)});
    EXPECT_FAILS(try_create("hip", setup_with(symbols)), CISTERN_UNAVAILABLE, {"HIP 5"});
}

}  // namespace
}  // namespace cistern::test
