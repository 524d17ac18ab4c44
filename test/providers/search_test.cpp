// The driver search when things are missing, partial or in each other's way. What is loaded stays
// loaded, so each test has a process of its own.
#include "test/providers/fixture.hpp"
#include "test/support/child.hpp"
#include "test/support/gpu_cuda.hpp"

namespace cistern::test {
namespace {

constexpr const char *complete = "libsimulated_cuda.so";
constexpr const char *partial = "libpartial_cuda.so";
constexpr const char *stub = "libstub_cuda.so";

void *load(const char *name, int scope) {
    return dlopen(simulated_library_path(name).c_str(), RTLD_NOW | scope);
}

std::string choosing(const char *name) {
    return "cuda,driver=\"" + simulated_library_path(name) + "\"";
}

void expect_driver(const std::string &spec, const char *name, cistern_driver_route route) {
    const OpenPool pool{spec};
    EXPECT_EQ(pool.provider_info().driver_path, simulated_library_path(name));
    EXPECT_EQ(pool.provider_info().driver_route, route);
    expect_working(pool);
}

TEST(DriverSearch, IsUnavailableWithNoDriverAndWorksOnceOneIsLoaded) {
    if (dlopen(gpu::cuda::real_driver, RTLD_LAZY) != nullptr) {
        GTEST_SKIP() << "a CUDA driver is installed here";
    }
    expect_in_fresh_process([] {
        EXPECT_FAILS(try_open("cuda:0"), CISTERN_UNAVAILABLE,
                     {"no CUDA driver", "libcuda.so.1", "install", "driver=PATH"});
        EXPECT_EQ(dlerror(), nullptr);
        load(installed_driver, RTLD_LOCAL);
        expect_driver("cuda:0", installed_driver, CISTERN_ROUTE_LOADED);
    });
}

void expect_complete_one_to_win(const char *first, const char *second) {
    expect_in_fresh_process([&] {
        load(first, RTLD_GLOBAL);
        load(second, RTLD_GLOBAL);
        expect_driver("cuda", complete, CISTERN_ROUTE_GLOBAL);
    });
}

TEST(DriverSearch, TakesEveryFunctionFromTheCompleteLibraryBehindAPartialOne) {
    expect_complete_one_to_win(partial, complete);
}

TEST(DriverSearch, TakesEveryFunctionFromTheCompleteLibraryBeforeAPartialOne) {
    expect_complete_one_to_win(complete, partial);
}

TEST(DriverSearch, GoesPastAPartialGlobalLibraryToALocalOne) {
    expect_in_fresh_process([] {
        load(partial, RTLD_GLOBAL);
        EXPECT_FAILS(try_open("cuda,load_driver=off"), CISTERN_UNAVAILABLE,
                     {partial, "lacks cuDeviceGet"});
        load(installed_driver, RTLD_LOCAL);
        expect_driver("cuda", installed_driver, CISTERN_ROUTE_LOADED);
    });
}

TEST(DriverSearch, PrefersTheChosenLibraryToAGlobalOne) {
    expect_in_fresh_process([] {
        const gpu::cuda::Api global{load(installed_driver, RTLD_GLOBAL)};
        expect_driver(choosing(complete), complete, CISTERN_ROUTE_OPENED);
        // Every loaded driver is asked about the foreign side of a copy.
        EXPECT_EQ(global.simulation->calls(), global.simulation->calls("cuPointerGetAttributes"));
    });
}

TEST(DriverSearch, NeverFallsBackFromAChosenLibraryThatIsUnfit) {
    expect_in_fresh_process([] {
        load(installed_driver, RTLD_GLOBAL);
        EXPECT_FAILS(try_open(choosing("libabsent.so")), CISTERN_UNAVAILABLE,
                     {"libabsent.so", "No such file"});
        EXPECT_FAILS(try_open(choosing(partial)), CISTERN_UNAVAILABLE, {partial, "lacks"});
        EXPECT_FAILS(try_open("cuda,driver=libc.so.6"), CISTERN_UNAVAILABLE, {"lacks cuInit"});
        EXPECT_FAILS(try_open(choosing(complete) + ",load_driver=off"), CISTERN_UNAVAILABLE,
                     {complete, "not loaded"});
        EXPECT_INVALID(try_open("cuda,driver=\"\""), {"driver"});
        EXPECT_EQ(load(partial, RTLD_NOLOAD), nullptr);
    });
}

TEST(DriverSearch, CallsAStubAStubAndLetsGoOfIt) {
    expect_in_fresh_process([] {
        EXPECT_FAILS(try_open(choosing(stub)), CISTERN_UNAVAILABLE, {stub, "only a stub"});
        EXPECT_EQ(load(stub, RTLD_NOLOAD), nullptr);
    });
}

TEST(DriverSearch, ServesTwoDriversInOneProcess) {
    expect_in_fresh_process([] {
        const OpenPool first{choosing(complete)};
        const OpenPool second{choosing(installed_driver)};
        char *there = second.alloc(mib);
        EXPECT_OK(cistern_copy(there, first.alloc_painted(mib, 7), mib));
        EXPECT_TRUE(holds(there, mib, 7));
    });
}

}  // namespace
}  // namespace cistern::test
