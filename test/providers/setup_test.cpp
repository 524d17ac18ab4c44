// Opening a provider: devices, profiles, injected tables and the caller's own context.
#include <map>

#include "test/providers/fixture.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

class Opening : public SimulatedGpu {
protected:
    static std::vector<cistern_symbol> all_but(std::string_view name) {
        return symbols_of(dlopen(simulated_library_path().c_str(), RTLD_NOW), name);
    }
};

TEST_F(Opening, DescribesTheDevice) {
    become({.device_count = 3, .capacity_bytes = 5 * gib, .granularity_bytes = 4 * mib});
    const OpenPool pool{gpu->spec("limit=20%", 2)};
    const cistern_provider_info info = pool.provider_info();
    EXPECT_STREQ(info.name, "cuda:2");
    EXPECT_STREQ(info.device_name, "Simulated GPU 2");
    EXPECT_EQ(info.kind, CISTERN_MEMORY_DEVICE);
    EXPECT_EQ(info.device_count, 3);
    EXPECT_EQ(info.granularity_bytes, 4 * mib);
    EXPECT_EQ(info.alignment_bytes, 256U);
    EXPECT_EQ(pool.stats().limit_bytes, gib);

    pool.alloc(6 * mib);
    size_t available = 0;
    ASSERT_OK(cistern_provider_available(cistern_pool_provider(pool.get()), &available));
    EXPECT_EQ(available, 5 * gib - pool.stats().held_bytes);
}

TEST_F(Opening, SaysHowManyDevicesThereAre) {
    EXPECT_FAILS(try_open(gpu->spec("", 2)), CISTERN_UNAVAILABLE, {"no device 2", "2 devices"});
    EXPECT_INVALID(try_open("cuda:0.1" + gpu->spec_suffix()), {"sub-devices"});
}

TEST_F(Opening, IsUnavailableWithNoDeviceWhileHostPoolsWork) {
    become({.device_count = 0});
    EXPECT_FAILS(try_open(gpu->spec()), CISTERN_UNAVAILABLE, {"no device", "CUDA_VISIBLE_DEVICES"});
    expect_working(OpenPool{"os"});
    become({});
    expect_working(OpenPool{gpu->spec()});
}

TEST_F(Opening, CreatesNoContextBeforeFirstUseAndThenOnlyOnItsDevice) {
    become({.device_count = 4});
    expect_working(OpenPool{"os"});
    EXPECT_EQ(simulation().calls(), 0U);

    const OpenPool pool{gpu->spec("", 3)};
    EXPECT_EQ(try_open(gpu->spec("memory=pinned", 1)), CISTERN_OK);
    EXPECT_EQ(pool.held_after_trim(), 0U);
    std::array<char, 2> foreign{};
    EXPECT_OK(cistern_copy(&foreign[0], &foreign[1], 1));
    EXPECT_EQ(simulation().calls("cuDevicePrimaryCtxRetain"), 0U);

    expect_working(pool);
    for (int device = 0; device < 4; ++device) {
        EXPECT_EQ(gpu->has_primary_context(device), device == 3) << device;
    }
}

TEST_F(Opening, KeepsOneReferenceToTheContextWhenThreadsRaceToIt) {
    const OpenPool pool{gpu->spec("pool=direct")};
    on_threads(8, [&](size_t) { pool.alloc(256); });
    EXPECT_EQ(simulation().resources().contexts, 1U);
}

TEST_F(Opening, WorksUnderEveryProfileWithEveryKindThatItHas) {
    for (const simulated::Profile &profile :
         {simulated::discrete, simulated::integrated, simulated::no_managed_memory,
          simulated::no_concurrent_managed_access, simulated::no_virtual_memory,
          simulated::no_stream_ids, simulated::Profile{.always_needs_a_context = true}}) {
        become(profile);
        for (const std::string kind : {"device", "pinned", "managed"}) {
            const std::string spec = gpu->spec("memory=" + kind);
            if (kind == "managed" && !profile.managed_memory) {
                EXPECT_FAILS(try_open(spec), CISTERN_UNSUPPORTED, {"no managed memory"});
                continue;
            }
            const OpenPool pool{spec};
            expect_working(pool);
            const cistern_status paged = cistern_provider_supports(
                cistern_pool_provider(pool.get()), CISTERN_FEATURE_VIRTUAL_MEMORY);
            if (kind == "device" && profile.virtual_memory) {
                EXPECT_OK(paged);
            } else {
                EXPECT_FAILS(paged, CISTERN_UNSUPPORTED, {"virtual memory"});
            }
        }
    }
}

TEST_F(Opening, GrowsPastTheLargestReservation) {
    become({.largest_reservation_bytes = gib});
    const OpenPool pool{gpu->spec()};
    char *first = pool.alloc_painted(16 * mib, 1);
    for (char *block : pool.alloc_many(6, 500 * mib)) paint(block + 500 * mib - 1, 1, 2);
    EXPECT_GT(simulation().resources().reservations, 1U);
    EXPECT_TRUE(holds(first, 16 * mib, 1));

    // No one range can hold this.
    char *huge = pool.alloc(2 * gib);
    paint(huge + 2 * gib - 1, 1, 3);
    EXPECT_EQ(simulation().resources().allocations, 1U);
}

TEST_F(Opening, SaysWhatIsFreeWhenTheDeviceRunsOut) {
    become({.capacity_bytes = 64 * mib});
    for (const char *keys : {"pool=heap", "pool=heap,backing=native", "pool=direct"}) {
        const OpenPool pool{gpu->spec(keys)};
        char *most = pool.alloc(40 * mib);
        void *ptr = nullptr;
        EXPECT_FAILS(cistern_alloc(pool.get(), 40 * mib, 0, &ptr), CISTERN_OUT_OF_MEMORY,
                     {"free on the device"});
        EXPECT_OK(cistern_free(most));
        expect_working(pool);
    }
}

TEST_F(Opening, NamesWhatAnInjectedTableLacks) {
    auto symbols = all_but("cuMemAlloc_v2");
    symbols.push_back({"cuMemAlloc", symbols.front().address});
    EXPECT_INVALID(try_create("cuda", setup_with(symbols)), {"lacks cuMemAlloc_v2"});
    const std::vector<cistern_symbol> few{symbols.front()};
    EXPECT_INVALID(try_create("cuda", setup_with(few)),
                   {"lacks cuDeviceGetCount, cuDeviceGet, ", "cuMemAlloc_v2, cuMemFree_v2;"});
    symbols.back().name = nullptr;
    EXPECT_INVALID(try_create("cuda", setup_with(symbols)), {"no name"});
    EXPECT_FAILS(try_create("cuda,memory=pinned", setup_with(all_but("cuMemFreeHost"))),
                 CISTERN_UNSUPPORTED, {"pinned", "cuMemFreeHost"});
    EXPECT_FAILS(try_create("cuda,memory=managed", setup_with(all_but("cuMemAllocManaged"))),
                 CISTERN_UNSUPPORTED, {"managed", "cuMemAllocManaged"});
}

TEST_F(Opening, LosesOnlyTheFeatureThatAMissingFunctionServes) {
    const std::map<std::string, std::vector<cistern_feature>> losses{
        {"cuMemMap", {CISTERN_FEATURE_VIRTUAL_MEMORY}},
        {"cuMemGetAllocationGranularity", {CISTERN_FEATURE_VIRTUAL_MEMORY}},
        {"cuEventQuery", {CISTERN_FEATURE_STREAMS, CISTERN_FEATURE_TRANSFERS}},
        {"cuMemcpyAsync", {CISTERN_FEATURE_TRANSFERS}},
        {"cuPointerGetAttributes", {CISTERN_FEATURE_CLASSIFICATION}},
        {"cuMemAllocManaged", {}},
        {"cuStreamGetId", {}},
        {"cuLaunchHostFunc", {}},
        {"cuGetErrorString", {}},
    };
    for (const auto &[name, lost] : losses) {
        const OwnedProvider provider = create_provider("cuda", setup_with(all_but(name)));
        for (const cistern_feature feature :
             {CISTERN_FEATURE_VIRTUAL_MEMORY, CISTERN_FEATURE_STREAMS, CISTERN_FEATURE_TRANSFERS,
              CISTERN_FEATURE_CLASSIFICATION}) {
            const cistern_status status = cistern_provider_supports(provider.get(), feature);
            if (std::count(lost.begin(), lost.end(), feature) == 0) {
                EXPECT_OK(status) << name;
            } else {
                EXPECT_FAILS(status, CISTERN_UNSUPPORTED, {name.c_str()});
            }
        }
        const OpenPool pool{provider.get(), nullptr};
        EXPECT_OK(cistern_free(pool.alloc(mib))) << name;
    }
}

TEST_F(Opening, TakesItsDeviceFromTheCallersContext) {
    gpu->select_device(1);
    const cistern_provider_setup setup = setup_with({}, gpu->create_context());
    EXPECT_STREQ(describe(create_provider("cuda" + gpu->spec_suffix(), setup).get()).name,
                 "cuda:1");
    EXPECT_OK(try_create(gpu->spec("", 1), setup));
    EXPECT_INVALID(try_create(gpu->spec("", 0), setup), {"on device 1", "names device 0"});
}

using OwnContext = EitherGpu;
CISTERN_ON_EITHER_GPU(OwnContext);

TEST_P(OwnContext, ServesEveryKindWithoutThePrimaryContext) {
    void *context = gpu->create_context();
    for (const std::string kind : {"device", "pinned", "managed"}) {
        const OwnedProvider provider =
            create_provider(gpu->spec("memory=" + kind), setup_with({}, context));
        const OpenPool pool{provider.get(), nullptr};
        expect_working(pool);
        EXPECT_EQ(gpu->current_context(), nullptr);
        EXPECT_FALSE(gpu->has_primary_context(0));
    }
    // It was only borrowed.
    gpu->set_current_context(context);
    EXPECT_EQ(gpu->current_context(), context);
}

}  // namespace
}  // namespace cistern::test
