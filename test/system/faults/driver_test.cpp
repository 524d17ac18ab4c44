// What the driver is asked, and what is left of the caller's state, where features meet.
#include <cistern/cuda.h>

#include "test/providers/fixture.hpp"

namespace cistern::test {
namespace {

class Driver : public SimulatedGpu {
protected:
    Driver() { require(cistern_plugin_register(cistern_plugin_cuda())); }

    size_t calls_of(std::initializer_list<const char *> symbols) {
        size_t sum = 0;
        for (const char *symbol : symbols) sum += simulation().calls(symbol);
        return sum;
    }
};

TEST_F(Driver, HearsNothingOfAHandleThatIsCutShortOrFromALaterVersion) {
    const OpenPool pool{gpu->spec("shareable")};
    cistern_ipc_handle cut{};
    require(cistern_ipc_export(pool.alloc(kib), &cut));
    cistern_ipc_handle later = cut;
    std::fill(cut.bytes + 128, std::end(cut.bytes), 0);
    ++later.bytes[4];
    const size_t calls = simulation().calls();
    void *ptr = nullptr;
    EXPECT_INVALID(cistern_ipc_open(pool.get(), &cut, &ptr), {"cut short"});
    EXPECT_FAILS(cistern_ipc_open(pool.get(), &later, &ptr), CISTERN_VERSION_MISMATCH,
                 {"same release"});
    EXPECT_EQ(simulation().calls(), calls);
}

TEST_F(Driver, IsNotAskedToExportManagedMemoryThatItCallsTheDevices) {
    const OpenPool pool{gpu->spec("shareable,backing=native")};
    void *managed = gpu->driver_alloc(CISTERN_MEMORY_MANAGED, kib);
    auto info = sized<cistern_pointer_info>();
    EXPECT_OK(cistern_classify(managed, &info));
    EXPECT_EQ(info.kind, CISTERN_MEMORY_MANAGED);
    const size_t calls = simulation().calls();
    cistern_ipc_handle handle{};
    EXPECT_FAILS(cistern_ipc_export(managed, &handle), CISTERN_UNKNOWN_POINTER);
    EXPECT_EQ(simulation().calls(), calls);
    gpu->driver_free(CISTERN_MEMORY_MANAGED, managed);
}

TEST_F(Driver, MayFailAnyCallOfATrimOnAnotherDeviceAndTheThreadKeepsItsContext) {
    void *elsewhere = gpu->primary_context();
    gpu->select_device(1);
    void *stream = gpu->create_stream();
    for (void *context : {elsewhere, static_cast<void *>(nullptr)}) {
        size_t failures = 0;
        for (size_t nth = 1;; ++nth) {
            const OpenPool pool{gpu->spec("", 1)};
            char *block = pool.alloc_on(stream, 4 * mib);
            gpu->queue_write(block, 1, 4 * mib, stream);
            require(cistern_free_async(block, stream));
            gpu->set_current_context(context);
            simulation().fail_call(nth);
            failures += cistern_pool_trim(pool.get(), 0) == CISTERN_OK ? 0U : 1U;
            const std::string symbol = simulation().failed_call();
            simulation().fail_call(0);
            EXPECT_EQ(gpu->current_context(), context) << symbol;
            EXPECT_EQ(pool.held_after_trim(), 0U) << symbol;
            if (symbol.empty()) break;
        }
        EXPECT_GT(failures, 0U);
    }
    gpu->destroy_stream(stream);
}

TEST_F(Driver, IsNeitherWaitedForNorGivenMemoryBackWhenACaptureMissesInAFullPool) {
    const auto frees_and_waits = [&] {
        return calls_of({"cuMemFree_v2", "cuMemUnmap", "cuMemRelease", "cuCtxSynchronize",
                         "cuStreamSynchronize", "cuEventSynchronize"});
    };
    void *stream = gpu->create_stream();
    for (const char *keys : {"", "backing=native"}) {
        const OpenPool pool{gpu->spec(keys)};
        char *result = pool.alloc_painted(4 * mib, 0);
        const size_t held_bytes = pool.held_after_trim();
        const size_t calls = frees_and_waits();
        gpu->begin_capture(stream);
        char *temporary = pool.alloc_on(stream, 16 * mib);
        gpu->queue_write(temporary, 7, 16 * mib, stream);
        gpu->queue_copy(result, temporary, kib, stream);
        EXPECT_OK(cistern_free_async(temporary, stream));
        const auto graph = gpu->end_graph(stream);
        ASSERT_NE(graph, nullptr);
        EXPECT_GT(pool.stats().held_bytes, held_bytes);
        EXPECT_EQ(frees_and_waits(), calls) << keys;

        char *next = pool.alloc_on(stream, 16 * mib);
        gpu->queue_write(next, 9, 16 * mib, stream);
        graph->launch(stream);
        gpu->synchronize(stream);
        EXPECT_TRUE(holds(result, kib, 7));
        EXPECT_TRUE(holds(next, 16 * mib, 9));
    }
    gpu->destroy_stream(stream);
}

TEST_F(Driver, ThatRefusesLargeReservationsIsWorkedAroundAndReported) {
    become({.largest_reservation_bytes = gib});
    std::string warnings;
    const auto note = [](cistern_log_level, const char *message, void *text) {
        *static_cast<std::string *>(text) += message;
    };
    const OpenPool pool{gpu->spec()};
    void *ptr = nullptr;
    cistern_log_set_callback(note, &warnings);
    EXPECT_OK(cistern_alloc(pool.get(), 100 * mib, 0, &ptr));
    EXPECT_TRUE(warnings.ends_with("uses smaller ranges")) << warnings;
    EXPECT_OK(cistern_alloc(pool.get(), 2 * gib, 0, &ptr));
    EXPECT_TRUE(warnings.ends_with("uses plain allocations")) << warnings;
    cistern_log_set_callback(nullptr, nullptr);
}

TEST_F(Driver, GetsEachPageBackOnceHoweverOftenAPoolIsSuspendedOrFailsToResume) {
    const OpenPool pool{gpu->spec()};
    char *kept = pool.alloc_painted(3 * mib, 1);
    for (const bool fails : {true, false}) {
        char *freed = pool.alloc(30 * mib);
        const size_t pages = simulation().resources().pages;
        const size_t releases = simulation().calls("cuMemRelease");
        for (int time = 0; time < 2; ++time) EXPECT_OK(cistern_pool_suspend(pool.get(), nullptr));
        EXPECT_OK(cistern_free(freed));
        EXPECT_EQ(simulation().calls("cuMemRelease") - releases, pages);
        if (fails) {
            simulation().fail_call(1, simulated::Failure::unknown, "cuMemMap");
            EXPECT_FAILS(cistern_pool_resume(pool.get(), nullptr), CISTERN_DRIVER_ERROR);
        }
        for (int time = 0; time < 2; ++time) EXPECT_OK(cistern_pool_resume(pool.get(), nullptr));
        EXPECT_LT(pool.stats().held_bytes, 16 * mib);
        EXPECT_EQ(calls_of({"cuMemCreate"}) - calls_of({"cuMemRelease"}),
                  simulation().resources().pages);
        EXPECT_TRUE(holds(kept, 3 * mib, 1));
    }
}

// As a network library's cache of registrations would do it.
TEST_F(Driver, StillHasABlockMappedWhenItsSubscriberHearsOfAMigration) {
    const OpenPool from{gpu->spec()};
    const OpenPool to{gpu->spec()};
    struct Registration {
        simulated::Control &driver;
        char *block;
        size_t timely_notices = 0;
    } registration{simulation(), from.alloc_painted(mib, 5)};
    const auto listen = [](cistern_region_event event, const cistern_region_info *region,
                           void *data) {
        auto &own = *static_cast<Registration *>(data);
        if (event == CISTERN_REGION_UNMAPPING && own.driver.reaches(0, own.block) &&
            address_of(own.block) - address_of(region->base) < region->size)
            ++own.timely_notices;
    };
    const auto id_of = [](const void *ptr) {
        auto region = sized<cistern_region_info>();
        require(cistern_region_query(ptr, &region));
        return region.id;
    };
    const uint64_t id = id_of(registration.block);
    require(cistern_region_pin(registration.block, mib));
    require(cistern_region_add_callback(listen, &registration));
    EXPECT_FAILS(cistern_pool_migrate(from.get(), to.get(), nullptr, nullptr), CISTERN_BUSY);
    EXPECT_EQ(registration.timely_notices, 0U);

    cistern_relocation *map = nullptr;
    EXPECT_OK(cistern_region_unpin(registration.block, mib));
    EXPECT_OK(cistern_pool_migrate(from.get(), to.get(), nullptr, &map));
    cistern_region_remove_callback(listen, &registration);
    EXPECT_EQ(registration.timely_notices, 1U);
    EXPECT_FALSE(simulation().reaches(0, registration.block));
    void *moved = nullptr;
    EXPECT_OK(cistern_relocate(map, registration.block, &moved));
    cistern_relocation_destroy(map);
    EXPECT_NE(id_of(moved), id);
    EXPECT_TRUE(holds(moved, mib, 5));
}

TEST_F(Driver, IsAskedForAllOfAnArrayOfFourBillionElements) {
    const OpenPool pool{gpu->spec("pool=direct")};
    const cistern_shape shape{sizeof shape,       8, 0, CISTERN_ELEMENT_REAL, 1, 3,
                              {2048, 2048, 1024}, {}};
    cistern_array *array = nullptr;
    ASSERT_OK(cistern_array_create(pool.get(), &shape, &array));
    EXPECT_EQ(simulation().resources().bytes, 34'359'738'368U);
    EXPECT_OK(cistern_array_release(array));
}

}  // namespace
}  // namespace cistern::test
