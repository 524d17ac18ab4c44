// One program for each way of finding the driver, with the provider linked in and as a plugin.
#include "test/providers/routes/route.hpp"

#include "test/providers/fixture.hpp"
#include "test/support/modules.hpp"

namespace cistern::test {
namespace {

TEST(DriverRoute, ReachesTheHostsDriverAndKeepsItLoaded) {
    const bool linked = register_linked_providers();
    Host host = prepare_host();
    OwnedProvider provider = create_provider(host.spec, setup_with(host.symbols));
    host.symbols.clear();
    if (host.handle != nullptr) dlclose(host.handle);

    const cistern_provider_info info = describe(provider.get());
    EXPECT_EQ(info.driver_route, host.route);
    EXPECT_STREQ(info.device_name, "Simulated GPU 0");
    if (host.route == CISTERN_ROUTE_INJECTED) {
        EXPECT_STREQ(info.driver_path, "");
    } else {
        EXPECT_TRUE(std::filesystem::equivalent(info.driver_path, host.library));
    }
    const auto plugin = built_library("libcistern_" + vendor().provider + ".so");
    EXPECT_EQ(dlopen(plugin.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr, linked);

    {
        const OpenPool pool{provider.get(), nullptr};
        void *stream = nullptr;
        ASSERT_OK(cistern_stream_create(pool.get(), &stream));
        expect_working(pool, stream);
        EXPECT_OK(cistern_stream_destroy(pool.get(), stream));
    }
    provider.reset();

    void *driver = dlopen(host.library.c_str(), RTLD_NOW | RTLD_NOLOAD);
    ASSERT_NE(driver, nullptr) << "the driver was unloaded";
    simulated::Control &simulation =
        *reinterpret_cast<simulated::ControlFunction *>(dlsym(driver, simulated::control_symbol))();
    EXPECT_GT(simulation.calls(vendor().allocating_call), 0U);
    EXPECT_EQ(simulation.violations(), Violations{});
    EXPECT_EQ(simulation.resources(), simulated::Resources{});
}

}  // namespace
}  // namespace cistern::test
