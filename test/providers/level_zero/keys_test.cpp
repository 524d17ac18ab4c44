// The provider's keys, and the features that depend on the driver.
#include <cistern/foreign.h>
#include <cistern/managed.h>

#include "test/providers/level_zero/fixture.hpp"

namespace cistern::test {
namespace {

TEST_F(LevelZero, NumbersTheGpusAloneAndNamesASubDevice) {
    const OpenPool pool{"level_zero:1.0" + gpu->spec_suffix()};
    const cistern_provider_info info = pool.provider_info();
    EXPECT_STREQ(info.name, "level_zero:1.0");
    EXPECT_STREQ(info.device_name, "Simulated GPU 1.0");
    EXPECT_EQ(info.device_count, 2);
    char *block = pool.alloc_painted(mib, 7);
    EXPECT_EQ(block_at(block).device, 1);
    EXPECT_TRUE(holds(block, mib, 7));
    EXPECT_FAILS(try_open("level_zero:0.2" + gpu->spec_suffix()), CISTERN_UNAVAILABLE,
                 {"no sub-device 2", "has 2"});
}

TEST_F(LevelZero, AllocatesFromTheChosenMemory) {
    static uint32_t ordinal = 0;
    const auto symbols = table_with(
        "zeMemAllocDevice", +[](ze::Context context, const ze::DeviceDescriptor *descriptor,
                                size_t size, size_t alignment, ze::Device device, void **ptr) {
            ordinal = descriptor->ordinal;
            return simulated_api().zeMemAllocDevice(context, descriptor, size, alignment, device,
                                                    ptr);
        });
    const auto provider = create_provider("level_zero,memory_ordinal=1", setup_with(symbols));
    OpenPool{provider.get(), nullptr}.alloc(100);
    EXPECT_EQ(ordinal, 1U);
    EXPECT_EQ(describe(provider.get()).total_bytes, simulated::discrete.capacity_bytes / 2);
    EXPECT_FAILS(cistern_provider_supports(provider.get(), CISTERN_FEATURE_VIRTUAL_MEMORY),
                 CISTERN_UNSUPPORTED, {"memory_ordinal"});
    EXPECT_INVALID(try_open(gpu->spec("memory_ordinal=2")), {"no memory_ordinal 2", "lists 2"});
    EXPECT_INVALID(try_open(gpu->spec("memory_ordinal=1B")), {"memory_ordinal", "whole number"});
}

TEST_F(LevelZero, MakesDeviceMemoryResidentUnlessToldOtherwise) {
    const std::pair<const char *, size_t> cases[]{
        {"pool=heap", 1},      {"pool=direct", 1},
        {"resident=off", 0},   {"pool=direct,resident=off", 0},
        {"memory=managed", 0}, {"memory=managed,resident=on", 1},
        {"memory=pinned", 0},  {"memory=pinned,resident=on", 1}};
    for (const auto &[keys, calls] : cases) {
        use({});
        const OpenPool pool{gpu->spec(keys)};
        EXPECT_TRUE(holds(pool.alloc_painted(100, 1), 100, 1));
        EXPECT_EQ(simulation().calls("zeContextMakeMemoryResident"), calls) << keys;
    }
}

TEST_F(LevelZero, DoesWithoutResidencyOnlyIfItWasNotAskedFor) {
    for (const bool asked : {false, true}) {
        const OpenPool pool{gpu->spec(asked ? "pool=direct,resident=on" : "pool=direct")};
        simulation().fail_call(1, simulated::Failure::unsupported, "zeContextMakeMemoryResident");
        void *ptr = nullptr;
        EXPECT_EQ(cistern_alloc(pool.get(), 100, 0, &ptr),
                  asked ? CISTERN_UNSUPPORTED : CISTERN_OK);
    }
    const auto symbols = table({"zeContextMakeMemoryResident"});
    EXPECT_FAILS(try_create("level_zero,resident=on", setup_with(symbols)), CISTERN_UNSUPPORTED,
                 {"zeContextMakeMemoryResident"});
}

TEST_F(LevelZero, FreesMemoryThatIsInUseByThePolicy) {
    void *stream = gpu->create_stream();
    for (const bool blocking : {true, false}) {
        const OpenPool pool{gpu->spec(std::string{"pool=direct,free_policy="} +
                                      (blocking ? "blocking" : "deferred"))};
        char *block = pool.alloc(100);
        gpu->queue_write(block, 1, 100, stream);
        EXPECT_OK(cistern_free(block));
        EXPECT_EQ(simulation().resources().allocations, blocking ? 0U : 1U);
        EXPECT_EQ(gpu->is_idle(stream), blocking);
        simulation().run_all();
    }
    EXPECT_EQ(simulation().calls("zeMemFree"), 0U);
}

TEST_F(LevelZero, RefusesAFreePolicyThatTheDriverDoesNotList) {
    use({.level_zero_minor = 2});
    EXPECT_FAILS(try_open(gpu->spec("free_policy=blocking")), CISTERN_UNSUPPORTED,
                 {"free_policy", "ZE_extension_memory_free_policies"});
    EXPECT_OK(try_open(gpu->spec("free_policy=immediate")));
}

TEST_F(LevelZero, AllocatesAboveTheDevicesLargestSize) {
    for (const char *keys : {"memory=device", "memory=managed", "memory=pinned"}) {
        const OpenPool pool{gpu->spec(std::string{"pool=direct,"} + keys)};
        char *end = pool.alloc(5 * gib) + 5 * gib;
        paint(end - 64, 64, 9);
        EXPECT_TRUE(holds(end - 64, 64, 9));
    }
}

// The simulated GPU has a larger page size from 1 GiB on, and refuses what is no multiple of it.
TEST_F(LevelZero, ReservesAddressesInThePageSizeOfTheReservation) {
    const OpenPool pool{gpu->spec("limit=258M,backing=moving")};
    EXPECT_EQ(pool.provider_info().granularity_bytes, 2 * mib);
    pool.alloc(100);
    EXPECT_EQ(simulation().calls("zeVirtualMemReserve"), 1U);
    EXPECT_EQ(simulation().resources().pages, 1U);
}

TEST_F(LevelZero, SaysWhichExtensionAnOldDriverLacks) {
    use({.virtual_memory = false, .level_zero_minor = 4});
    const OpenPool pool{gpu->spec()};
    cistern_provider *provider = cistern_pool_provider(pool.get());
    size_t bytes = 0;
    EXPECT_FAILS(cistern_provider_available(provider, &bytes), CISTERN_UNSUPPORTED, {"usablemem"});
    EXPECT_FAILS(cistern_provider_supports(provider, CISTERN_FEATURE_REGISTRATION),
                 CISTERN_UNSUPPORTED, {"memmap_sysmem"});
    EXPECT_FAILS(cistern_provider_supports(provider, CISTERN_FEATURE_VIRTUAL_MEMORY),
                 CISTERN_UNSUPPORTED);
    EXPECT_TRUE(holds(pool.alloc_painted(3 * mib, 1), 3 * mib, 1));
}

TEST_F(LevelZero, RegistersOnlyWholePages) {
    const OpenPool host{"os"};
    const OpenPool pool{gpu->spec()};
    char *pages = host.alloc(128 * kib, 64 * kib);
    EXPECT_INVALID(cistern_host_register(pool.get(), pages + 1, 64 * kib), {"whole pages"});
    EXPECT_INVALID(cistern_host_register(pool.get(), pages, 100), {"whole pages"});
    ASSERT_OK(cistern_host_register(pool.get(), pages, 64 * kib));
    EXPECT_EQ(simulation().resources().registrations, 1U);
    EXPECT_OK(cistern_host_unregister(pages));
}

TEST_F(LevelZero, GivesTheHintsThatItHasAndRefusesTheRest) {
    for (const int minor : {14, 4}) {
        use({.level_zero_minor = minor});
        const OpenPool pool{gpu->spec("memory=managed")};
        void *stream = gpu->create_stream();
        char *block = pool.alloc_painted(mib, 3);
        EXPECT_OK(cistern_prefetch(block, mib, 0, stream));
        EXPECT_OK(cistern_advise(block, mib, CISTERN_ADVICE_READ_MOSTLY, 0));
        EXPECT_OK(cistern_advise(block, mib, CISTERN_ADVICE_PREFERRED_LOCATION, 1));
        gpu->synchronize(stream);
        EXPECT_EQ(gpu->hints(block), (simulated::Hints{true, 1, {}, 0}));

        EXPECT_EQ(
            cistern_advise(block, mib, CISTERN_ADVICE_PREFERRED_LOCATION, CISTERN_DEVICE_HOST),
            minor >= 7 ? CISTERN_OK : CISTERN_UNSUPPORTED);
        EXPECT_EQ(gpu->hints(block)->preferred_location, minor >= 7 ? simulated::host : 1);
        for (const int device : {CISTERN_DEVICE_HOST, 1}) {
            EXPECT_FAILS(cistern_prefetch(block, mib, device, stream), CISTERN_UNSUPPORTED,
                         {"own device"});
        }
        EXPECT_FAILS(cistern_advise(block, mib, CISTERN_ADVICE_ACCESSED_BY, 0), CISTERN_UNSUPPORTED,
                     {"accessed-by"});
        EXPECT_TRUE(holds(block, mib, 3));
        EXPECT_OK(cistern_free(block));
        EXPECT_EQ(gpu->hints(block), (simulated::Hints{.last_prefetch = 0}));
    }
}

TEST_F(LevelZero, MakesPresentAndFutureAllocationsResidentForAPeer) {
    const OpenPool pool{gpu->spec("pool=direct")};
    const auto calls = [&] { return simulation().calls("zeContextMakeMemoryResident"); };
    ASSERT_OK(cistern_free(pool.alloc(100)));
    char *block = pool.alloc(100);
    EXPECT_FALSE(simulation().reaches(1, block));
    ASSERT_OK(cistern_pool_allow_peer(pool.get(), 1));
    EXPECT_TRUE(simulation().reaches(1, block));
    EXPECT_EQ(calls(), 3U);
    pool.alloc(100);
    EXPECT_EQ(calls(), 5U);
}

}  // namespace
}  // namespace cistern::test
