// How a look-up finds drivers that no provider has opened. This program links the providers
// statically, so it has none until a test registers one.
#include <cistern/cuda.h>

#include "test/providers/vendors/every_gpu.hpp"
#include "test/support/child.hpp"
#include "test/support/gpu_cuda.hpp"

namespace cistern::gpu::cuda {
namespace {

using test::classified;
using test::expect_in_fresh_process;
using test::kib;
using test::require;

// As a program that opens the driver RTLD_LOCAL has it.
Api load_driver() {
    return Api{test::simulated_library_path(test::installed_driver)};
}

void *start_and_allocate(const Api &api) {
    Context context = nullptr;
    Address address = 0;
    check(api.cuInit(0));
    check(api.cuCtxCreate_v2(&context, 0, 1));
    check(api.cuMemAlloc_v2(&address, kib));
    return to_pointer(address);
}

TEST(Observer, LoadsNoDriverAndSeesOneThatComesLater) {
    expect_in_fresh_process([] {
        const int on_host = 0;
        require(cistern_plugin_register(cistern_plugin_cuda()));
        EXPECT_EQ(classified(&on_host).kind, CISTERN_MEMORY_HOST);
        EXPECT_EQ(dlopen(real_driver, RTLD_LAZY | RTLD_NOLOAD), nullptr);
        const void *foreign = start_and_allocate(load_driver());
        EXPECT_EQ(classified(foreign).kind, CISTERN_MEMORY_DEVICE);
        EXPECT_EQ(classified(foreign).device, 1);
    });
}

TEST(Observer, StartsNoDriverAndWorksInAChildThatDoes) {
    expect_in_fresh_process([] {
        require(cistern_plugin_register(cistern_plugin_cuda()));
        const Api api = load_driver();
        EXPECT_EQ(classified(&api).kind, CISTERN_MEMORY_HOST);
        EXPECT_EQ(api.simulation->calls(), api.simulation->calls("cuPointerGetAttributes"));
        EXPECT_TRUE(test::passes_in_fork(
            [&] { EXPECT_EQ(classified(start_and_allocate(api)).kind, CISTERN_MEMORY_DEVICE); }));
    });
}

TEST(Observer, MakesNoGuessWhileADriverLacksItsProvider) {
    expect_in_fresh_process([] {
        const Api api = load_driver();
        const void *foreign = start_and_allocate(api);
        EXPECT_EQ(classified(foreign).kind, CISTERN_MEMORY_UNKNOWN);
        EXPECT_EQ(classified(&api).kind, CISTERN_MEMORY_UNKNOWN);
        require(cistern_plugin_register(cistern_plugin_cuda()));
        EXPECT_EQ(classified(foreign).kind, CISTERN_MEMORY_DEVICE);
        EXPECT_EQ(classified(&api).kind, CISTERN_MEMORY_HOST);
    });
}

TEST(Observer, MakesNoGuessInAChildOfTheProcessThatStartedTheDriver) {
    expect_in_fresh_process([] {
        require(cistern_plugin_register(cistern_plugin_cuda()));
        const void *foreign = start_and_allocate(load_driver());
        EXPECT_EQ(classified(foreign).kind, CISTERN_MEMORY_DEVICE);
        EXPECT_TRUE(test::passes_in_fork(
            [&] { EXPECT_EQ(classified(foreign).kind, CISTERN_MEMORY_UNKNOWN); }));
    });
}

TEST(Observer, KeepsAwayFromADriverThatHasShutDown) {
    static const void *foreign = nullptr;
    const auto look_late = [] {
        if (classified(foreign).kind == CISTERN_MEMORY_UNKNOWN) (void)std::fputs("unknown", stderr);
    };
    const auto body = [&] {
        ASSERT_EQ(std::atexit(look_late), 0);
        require(cistern_plugin_register(cistern_plugin_cuda()));
        foreign = start_and_allocate(load_driver());
        EXPECT_EQ(classified(foreign).kind, CISTERN_MEMORY_DEVICE);
    };
    expect_in_fresh_process(body, "^unknown$");
}

// If a look-up held a lock over the driver's call, the threads could never all be inside it.
TEST(LookUps, AskTheDriverAllAtOnce) {
    constexpr size_t threads = 16;
    static std::atomic<size_t> inside{0};
    const auto meet = +[](unsigned, PointerAttribute *, void **, Address) {
        ++inside;
        while (inside < threads) std::this_thread::yield();
        return Status::success;
    };
    expect_in_fresh_process([&] {
        require(cistern_plugin_register(cistern_plugin_cuda()));
        void *library = dlopen(test::simulated_library_path().c_str(), RTLD_NOW);
        auto symbols = test::symbols_of(library, "cuPointerGetAttributes");
        symbols.push_back({"cuPointerGetAttributes", reinterpret_cast<void (*)()>(meet)});
        const test::OwnedProvider provider =
            test::create_provider("cuda", test::setup_with(symbols));
        test::on_threads(
            threads, [](size_t index) { EXPECT_EQ(classified(&index).kind, CISTERN_MEMORY_HOST); });
        EXPECT_EQ(inside, threads);
    });
}

}  // namespace
}  // namespace cistern::gpu::cuda
