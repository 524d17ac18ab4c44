// Contexts, devices and tables from the caller.
#include <cistern/foreign.h>

#include "test/providers/level_zero/fixture.hpp"
#include "test/providers/vendors/every_gpu.hpp"
#include "test/support/child.hpp"

namespace cistern::test {
namespace {

TEST_F(LevelZero, SharesOneContextAmongTheProvidersThatAreGivenNone) {
    const OpenPool first{gpu->spec("", 0)};
    const OpenPool second{gpu->spec("", 1)};
    char *block = second.alloc(mib);
    char *source = first.alloc_painted(mib, 5);
    const size_t copies = simulation().calls("zeCommandListAppendMemoryCopy");
    ASSERT_OK(cistern_copy(block, source, mib));
    EXPECT_EQ(simulation().calls("zeCommandListAppendMemoryCopy"), copies + 1);
    EXPECT_TRUE(holds(block, mib, 5));
    EXPECT_EQ(simulation().resources().contexts, 1U);
}

TEST_F(LevelZero, UsesTheCallersContextAndSubDevice) {
    ze::DriverHandle driver = nullptr;
    ze::Device parts[2]{};
    uint32_t count = 2;
    ze::check(api.zeDeviceGetSubDevices(api.gpus(driver).at(1), &count, parts));
    const ze::ContextDescriptor descriptor;
    ze::Context context = nullptr;
    ze::check(api.zeContextCreate(driver, &descriptor, &context));
    {
        const auto symbols = table({"zeContextCreate", "zeContextDestroy"});
        cistern_provider_setup setup = setup_with(symbols, context);
        setup.device = parts[1];
        const OpenPool pool{create_provider("level_zero", setup).get(), nullptr};
        EXPECT_STREQ(pool.provider_info().device_name, "Simulated GPU 1.1");
        EXPECT_EQ(pool.provider_info().device, 1);

        // A list reaches only its own context's memory, so this goes through the host.
        const OpenPool other{gpu->spec("", 1)};
        char *block = pool.alloc(mib);
        ASSERT_OK(cistern_copy(block, other.alloc_painted(mib, 6), mib));
        EXPECT_TRUE(holds(block, mib, 6));

        EXPECT_OK(try_create("level_zero:1.1", setup));
        EXPECT_INVALID(try_create("level_zero:0", setup), {"sub-device of device 1"});
        EXPECT_INVALID(try_create("level_zero:1.0", setup), {"names another"});
        setup.device = &count;
        EXPECT_INVALID(try_create("level_zero", setup), {"no GPU that the loader lists"});
        EXPECT_INVALID(try_create("level_zero", setup_with(symbols)), {"zeContextCreate"});
    }
    ze::check(api.zeContextDestroy(context));
}

TEST_F(LevelZero, AllocatesWithSixFunctionsAndNamesWhatAFeatureLacks) {
    std::vector<cistern_symbol> symbols = table();
    symbols.resize(6);
    const auto provider =
        create_provider("level_zero", setup_with(symbols, gpu->primary_context()));
    const OpenPool pool{provider.get(), nullptr};
    EXPECT_EQ(block_at(pool.alloc(3 * mib)).kind, CISTERN_MEMORY_DEVICE);
    EXPECT_FAILS(cistern_provider_supports(provider.get(), CISTERN_FEATURE_STREAMS),
                 CISTERN_UNSUPPORTED, {"lacks zeDeviceGetCommandQueueGroupProperties"});
    symbols.pop_back();
    EXPECT_INVALID(try_create("level_zero", setup_with(symbols)), {"lacks zeMemFree"});
}

TEST_F(LevelZero, BlamesTheTableForAllThatAFeatureLacksAtOnce) {
    const std::pair<cistern_feature, std::array<const char *, 2>> cases[]{
        {CISTERN_FEATURE_VIRTUAL_MEMORY, {"zeVirtualMemQueryPageSize", "zeVirtualMemMap"}},
        {CISTERN_FEATURE_TRANSFERS, {"zeEventCreate", "zeCommandListAppendMemoryFill"}},
        {CISTERN_FEATURE_HINTS, {"zeEventCreate", "zeDeviceGetMemoryAccessProperties"}},
        {CISTERN_FEATURE_REGISTRATION, {"zeMemAllocHost", "zeDriverGetExtensionProperties"}},
        {CISTERN_FEATURE_SHARING, {"zeMemGetAddressRange", "zeMemGetAllocProperties"}}};
    for (const auto &[feature, names] : cases) {
        const auto symbols = table({names[0], names[1]});
        const auto provider = create_provider("level_zero", setup_with(symbols));
        EXPECT_FAILS(cistern_provider_supports(provider.get(), feature), CISTERN_UNSUPPORTED,
                     {"the injected table lacks", names[0], names[1]});
    }
}

TEST_F(LevelZero, BlamesTheTableForAllThatTheSetupAndTheKeysNeed) {
    const auto bare = table({"zeMemFree", "zeContextCreate", "zeContextDestroy"});
    EXPECT_INVALID(try_create("level_zero", setup_with(bare)),
                   {"table lacks zeMemFree, zeContextCreate, zeContextDestroy"});
    const auto symbols = table({"zeDriverGetExtensionProperties", "zeDeviceGetMemoryProperties"});
    EXPECT_FAILS(
        try_create("level_zero,free_policy=blocking,memory_ordinal=1", setup_with(symbols)),
        CISTERN_UNSUPPORTED,
        {"table lacks zeDriverGetExtensionProperties, zeDeviceGetMemoryProperties"});
    size_t bytes = 0;
    EXPECT_FAILS(cistern_provider_available(
                     create_provider("level_zero", setup_with(symbols)).get(), &bytes),
                 CISTERN_UNSUPPORTED, {"table lacks zeDriverGetExtensionProperties"});
}

TEST_F(LevelZero, RegistersWithATableThatLacksExtensionsUnlessTheDriverKeepsRanges) {
    const HostPages own{1};
    const auto symbols = table({"zeDriverGetExtensionFunctionAddress"});
    for (const bool keeps : {false, true}) {
        use({.intel_quirks = keeps});
        const OpenPool pool{create_provider("level_zero", setup_with(symbols)).get(), nullptr};
        EXPECT_EQ(cistern_host_register(pool.get(), own.page(0), host_page_bytes),
                  keeps ? CISTERN_UNSUPPORTED : CISTERN_OK);
        EXPECT_EQ(simulation().resources().registrations, keeps ? 0U : 1U);
        EXPECT_EQ(cistern_host_unregister(own.page(0)),
                  keeps ? CISTERN_UNKNOWN_POINTER : CISTERN_OK);
    }
}

TEST_F(LevelZero, OpensADeviceThatHasNoPciAddress) {
    const auto symbols = table_with(
        "zeDevicePciGetPropertiesExt",
        +[](ze::Device, ze::PciProperties *) { return ze::Status::uninitialized; });
    const OpenPool pool{create_provider("level_zero", setup_with(symbols)).get(), nullptr};
    EXPECT_STREQ(pool.provider_info().pci_address, "");
    EXPECT_TRUE(holds(pool.alloc_painted(mib, 1), mib, 1));
}

TEST(LevelZeroObserver, ClassifiesWithNoPoolOpenAndStartsNothing) {
    expect_in_fresh_process([] {
        const ze::Api api{simulated_library_path("installed/libze_loader.so.1")};
        EXPECT_EQ(classified(&api).kind, CISTERN_MEMORY_HOST);
        EXPECT_EQ(api.simulation->calls("zeInit"), 0U);

        ze::check(api.zeInit(0));
        ze::DriverHandle driver = nullptr;
        ze::Device device = api.gpus(driver).at(1);
        const ze::ContextDescriptor descriptor;
        const ze::DeviceDescriptor on_device;
        const ze::HostDescriptor on_host;
        ze::Context context = nullptr;
        void *pointers[3]{};
        ze::check(api.zeContextCreate(driver, &descriptor, &context));
        ze::check(api.zeMemAllocDevice(context, &on_device, 64, 256, device, &pointers[0]));
        ze::check(api.zeMemAllocHost(context, &on_host, 64, 256, &pointers[1]));
        ze::check(
            api.zeMemAllocShared(context, &on_device, &on_host, 64, 256, device, &pointers[2]));
        const std::array kinds{CISTERN_MEMORY_DEVICE, CISTERN_MEMORY_PINNED,
                               CISTERN_MEMORY_MANAGED};
        for (size_t index = 0; index < kinds.size(); ++index) {
            const cistern_pointer_info info = classified(pointers[index]);
            EXPECT_EQ(info.kind, kinds[index]);
            EXPECT_EQ(info.device, kinds[index] == CISTERN_MEMORY_PINNED ? -1 : 1);
            EXPECT_STREQ(info.provider, "level_zero");
        }
        EXPECT_EQ(api.simulation->resources().contexts, 1U);
        EXPECT_EQ(api.simulation->violations(), Violations{});
    });
}

}  // namespace
}  // namespace cistern::test
