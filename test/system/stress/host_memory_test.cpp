// What a failed allocation or driver call must not lose, and bookkeeping that must not grow.
#include "test/system/stress/host_memory.hpp"

#include <future>

#include "test/support/gpu_pool.hpp"

namespace cistern::test {
namespace {

using stress::bookkeeping_bytes;
using stress::fail_own_allocation;

// A static libcistern looks for plugins beside the program.
std::unique_ptr<Gpu> open_simulated(const simulated::Profile &profile = {}) {
    setenv("CISTERN_PLUGIN_PATH", simulated_library_path("..").c_str(), 1);
    return open_gpu(Backend::simulated_cuda, profile);
}

// Runs the scenario with its call's first step failing, then its second, until there is none left.
// scenario(faulty) passes that call to faulty, which gives its status.
template <typename Arm, typename Scenario>
void fail_each_step(Arm arm, Scenario scenario) {
    size_t nth = 0;
    for (bool has_hit = true; has_hit && !testing::Test::HasFailure();) {
        SCOPED_TRACE(++nth);
        scenario([&](auto call) {
            arm(nth);
            const cistern_status status = call();
            has_hit = arm(0) == 0;
            return status;
        });
    }
    EXPECT_GT(nth, 1U);
}

TEST(HostFault, InAFirstAllocationLeavesThePoolAbleToSuspend) {
    fail_each_step(fail_own_allocation, [](auto faulty) {
        const OpenPool pool("os,debug=off");
        void *ptr = nullptr;
        faulty([&] { return cistern_alloc(pool.get(), mib, 0, &ptr); });
        EXPECT_OK(cistern_pool_suspend(pool.get(), nullptr));
    });
}

TEST(HostFault, UnderMemoryPressureIsOnlyOutOfMemory) {
    const auto gpu = open_simulated({.capacity_bytes = 8 * mib});
    fail_each_step(fail_own_allocation, [&](auto faulty) {
        const OpenPool sibling(gpu->spec());
        const OpenPool pool(gpu->spec());
        sibling.alloc(6 * mib);
        void *ptr = nullptr;
        EXPECT_FAILS(faulty([&] { return cistern_alloc(pool.get(), 6 * mib, 0, &ptr); }),
                     CISTERN_OUT_OF_MEMORY);
    });
    expect_driver_left_clean(*gpu);
}

TEST(HostFault, InAdviceLeavesItUnapplied) {
    const auto gpu = open_simulated();
    fail_each_step(fail_own_allocation, [&](auto faulty) {
        const OpenPool pool(gpu->spec("memory=managed"));
        char *block = pool.alloc(mib);
        const cistern_status status =
            faulty([&] { return cistern_advise(block, mib, CISTERN_ADVICE_READ_MOSTLY, 0); });
        EXPECT_EQ(gpu->hints(block)->read_mostly, status == CISTERN_OK);
    });
}

class OnSimulatedGpu : public testing::Test {
protected:
    ~OnSimulatedGpu() override { expect_driver_left_clean(*gpu); }

    template <typename Scenario>
    void fail_each_driver_call(Scenario scenario) {
        const auto arm = [this](size_t nth) {
            return gpu->simulation()->fail_own_call(nth, simulated::Failure::unknown);
        };
        fail_each_step(arm, scenario);
    }

    const std::unique_ptr<Gpu> gpu = open_simulated();
};

TEST_F(OnSimulatedGpu, AFaultInAnArenasCloseLosesNoMemory) {
    fail_each_driver_call([&](auto faulty) {
        OpenPool pool(gpu->spec("pool=arena"));
        require(cistern_free(pool.alloc(100)));
        EXPECT_OK(faulty([&] { return pool.close(); }));
        EXPECT_EQ(gpu->simulation()->resources().allocations, 0U);
    });
}

TEST_F(OnSimulatedGpu, ATrimGivesBackTheFallbackThatAnotherThreadsTrimFailedTo) {
    struct Race {
        Gpu &gpu;
        OpenPool pool;
        std::future<size_t> held_after_other_trim{};
        std::atomic<bool> has_begun{false};
    } race{*gpu, OpenPool(gpu->spec("fallback=managed"))};
    void *ballast = gpu->driver_alloc(CISTERN_MEMORY_DEVICE, gpu->free_bytes());
    require(cistern_free(race.pool.alloc(4 * mib)));
    const auto on_unmapping = [](cistern_region_event, const cistern_region_info *, void *data) {
        Race &own = *static_cast<Race *>(data);
        if (own.has_begun.exchange(true)) return;
        own.held_after_other_trim =
            std::async(std::launch::async, [&own] { return own.pool.held_after_trim(); });
        // It waits for this thread's segment.
        EXPECT_EQ(own.held_after_other_trim.wait_for(std::chrono::milliseconds(50)),
                  std::future_status::timeout);
        own.gpu.simulation()->fail_call(1, simulated::Failure::unknown, "cuMemFree_v2");
    };
    require(cistern_region_add_callback(on_unmapping, &race));
    EXPECT_FAILS(cistern_pool_trim(race.pool.get(), 0), CISTERN_DRIVER_ERROR);
    EXPECT_EQ(race.held_after_other_trim.get(), 0U);
    cistern_region_remove_callback(on_unmapping, &race);
    gpu->driver_free(CISTERN_MEMORY_DEVICE, ballast);
}

TEST_F(OnSimulatedGpu, AFaultInATrimsFenceSpoilsNoCapture) {
    fail_each_driver_call([&](auto faulty) {
        const OpenPool pool(gpu->spec());
        void *vanishing = gpu->create_stream();
        void *captured = gpu->create_stream();
        char *block = pool.alloc(mib);
        require(cistern_record_stream(block, vanishing));
        require(cistern_free(block));
        gpu->destroy_stream(vanishing);
        gpu->begin_capture(captured);
        faulty([&] { return cistern_pool_trim(pool.get(), 0); });
        EXPECT_TRUE(gpu->end_capture(captured));
        gpu->destroy_stream(captured);
    });
}

TEST_F(OnSimulatedGpu, AFaultInAnArraysReleaseLosesNeitherCopy) {
    auto shape = sized<cistern_shape>();
    shape.element_bytes = 100;
    const OpenPool device(gpu->spec("pool=direct"));
    const OpenPool host(gpu->spec("pool=direct,memory=pinned"));
    fail_each_driver_call([&](auto faulty) {
        cistern_array *array = nullptr;
        require(cistern_array_create_mirrored(device.get(), host.get(), &shape, &array));
        EXPECT_OK(faulty([&] { return cistern_array_release(array); }));
        EXPECT_EQ(device.stats().live_blocks + host.stats().live_blocks, 0U);
    });
}

TEST_F(OnSimulatedGpu, AnArrayWhoseMemoryCannotBeFreedIsStillThere) {
    auto shape = sized<cistern_shape>();
    shape.element_bytes = 100;
    const OpenPool pool(gpu->spec("pool=direct"));
    cistern_array *array = nullptr;
    auto info = sized<cistern_array_info>();
    require(cistern_array_create(pool.get(), &shape, &array));
    require(cistern_array_describe(array, &info));
    require(cistern_region_pin(info.device, 1));
    EXPECT_FAILS(cistern_array_release(array), CISTERN_BUSY, {"pinned"});
    require(cistern_region_unpin(info.device, 1));
    EXPECT_OK(cistern_array_release(array));
    EXPECT_EQ(pool.stats().live_blocks, 0U);
}

TEST_F(OnSimulatedGpu, AStreamThatIsReleasedAndUsedInTurnDoesNotKeepVanishedOnesLanes) {
    const OpenPool pool(gpu->spec());
    void *lasting = gpu->create_stream();
    for (int round = 0; round < 400; ++round) {
        void *passing = gpu->create_stream();
        for (void *stream : {lasting, passing})
            require(cistern_free_async(pool.alloc_on(stream, mib), stream));
        require(cistern_stream_release(pool.get(), lasting));
        gpu->destroy_stream(passing);
    }
    gpu->destroy_stream(lasting);
    EXPECT_LT(gpu->simulation()->resources().events, 100U);
}

// The save takes the pool between two of the call's steps at the provider.
TEST(Operation, ThatBeginsInTheMiddleOfATrimOrAResetIsWaitedFor) {
    for (const bool resets : {false, true}) {
        struct Scene {
            OpenPool pool;
            std::string path = testing::TempDir() + "middle." + std::to_string(getpid());
            std::future<cistern_status> save{};
        } scene{OpenPool{resets ? "os,pool=direct,debug=off" : "os,debug=off"}};
        const std::vector<char *> blocks = scene.pool.alloc_many(8, 2 * mib);
        if (!resets) free_all(blocks);
        const auto interrupt = [](cistern_region_event, const cistern_region_info *, void *data) {
            Scene &it = *static_cast<Scene *>(data);
            if (it.save.valid()) return;
            it.save = std::async(std::launch::async, cistern_pool_save, it.pool.get(),
                                 it.path.c_str(), nullptr);
            it.save.wait_for(std::chrono::milliseconds(50));
        };
        require(cistern_region_add_callback(interrupt, &scene));
        EXPECT_OK(resets ? cistern_pool_reset(scene.pool.get())
                         : cistern_pool_trim(scene.pool.get(), 0));
        EXPECT_EQ(scene.save.get(), CISTERN_OK);
        cistern_region_remove_callback(interrupt, &scene);
        EXPECT_EQ(scene.pool.stats().held_bytes, 0U);
        EXPECT_EQ(std::remove(scene.path.c_str()), 0);
    }
}

TEST(Bookkeeping, OfTheAddressMapDoesNotGrowWithThePlacesThatPoolsHaveBeen) {
    const OpenPool outer("os,debug=off");
    char *buffer = outer.alloc(gib);
    const auto visit = [&](size_t first, size_t end) {
        for (size_t place = first; place < end; ++place) {
            const OpenPool inner("fixed,size=64KiB,address=" +
                                 std::to_string(address_of(buffer + place * 2 * mib + 256)));
            EXPECT_EQ(block_at(inner.alloc(100)).pool, inner.get());
        }
        return bookkeeping_bytes();
    };
    const size_t before = visit(0, 200);
    EXPECT_LT(visit(200, 500), before + 128 * kib);
    EXPECT_EQ(block_at(buffer + 256).base, buffer);
}

TEST(Bookkeeping, OfAThreadsCacheGoesBackAtATrim) {
    const OpenPool pool("os,debug=off");
    const auto bytes_after_trim = [&](size_t count) {
        for (size_t size = 16; size <= kib; size += 16) free_all(pool.alloc_many(count, size));
        require(cistern_pool_trim(pool.get(), 0));
        return bookkeeping_bytes();
    };
    const size_t before = bytes_after_trim(1);
    EXPECT_LT(bytes_after_trim(1000), before + 32 * kib);
}

}  // namespace
}  // namespace cistern::test
