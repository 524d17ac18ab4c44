#include "test/conformance/fixture.hpp"
#include "test/migration/cargo.hpp"

namespace cistern::test {
namespace {

class Suspension : public EveryPool {
protected:
    void suspend(const std::string &options = "") const {
        require(cistern_pool_suspend(pool->get(), options.c_str()));
    }
    void resume(const char *options = nullptr) const {
        require(cistern_pool_resume(pool->get(), options));
    }
};

class GpuSuspension : public Suspension {};
class SmallDevice : public Suspension {};
class PlainAllocations : public EveryPool {};

TEST_P(Suspension, KeepsEveryAddressAndByteTimeAfterTime) {
    const Folder folder;
    const Cargo cargo{*pool};
    const size_t held = pool->held_after_trim();
    for (const std::string &options :
         {std::string{}, std::string{}, folder.options(), std::string{"threads=1"}}) {
        suspend(options);
        EXPECT_EQ(pool->stats().held_bytes, 0U);
        EXPECT_EQ(pool->stats().suspended_bytes, held);
        EXPECT_EQ(folder.entry_count(), 0);
        resume();
        EXPECT_EQ(pool->stats().held_bytes, held);
        EXPECT_EQ(pool->stats().suspended_bytes, 0U);
        ASSERT_TRUE(cargo.is_whole_in(*pool)) << options;
    }
}

TEST_P(Suspension, ServesAPoolThatGrowsAndShrinksBetweenRounds) {
    const Cargo first{*pool, 5, mib};
    for (const size_t largest : {80 * mib, 70 * mib, 2 * mib, 75 * mib}) {
        const Cargo more{*pool, 2, largest};
        suspend("threads=3");
        resume("threads=2");
        ASSERT_TRUE(first.is_whole_in(*pool));
        ASSERT_TRUE(more.is_whole_in(*pool));
        for (const Cargo::Item &item : more.items) require(cistern_free(item.ptr));
    }
}

TEST_P(Suspension, RefusesAllocationsAndCopiesButNotFrees) {
    Cargo cargo{*pool};
    char *block = cargo.items[1].ptr;
    char *on_stream = pool->alloc_on(default_stream(), kib);
    require(cistern_free(pool->alloc(kib)));
    suspend();
    void *ptr = nullptr;
    char byte = 0;
    auto region = sized<cistern_region_info>();
    cistern_capture *capture = nullptr;
    EXPECT_FAILS(cistern_alloc(pool->get(), kib, 0, &ptr), CISTERN_BUSY, {"suspended"});
    EXPECT_FAILS(cistern_alloc_async(pool->get(), kib, 0, default_stream(), &ptr), CISTERN_BUSY);
    EXPECT_FAILS(cistern_copy(&byte, block, 1), CISTERN_BUSY, {"cistern_copy", "resume"});
    EXPECT_FAILS(cistern_copy_async(block, &byte, 1, default_stream()), CISTERN_BUSY);
    EXPECT_FAILS(cistern_fill(block, &byte, 1, 1), CISTERN_BUSY);
    EXPECT_FAILS(cistern_region_query(block, &region), CISTERN_BUSY);
    EXPECT_FAILS(cistern_region_pin(block, 1), CISTERN_BUSY);
    EXPECT_FAILS(cistern_capture_begin(pool->get(), nullptr, &capture), CISTERN_BUSY);
    EXPECT_FAILS(cistern_pool_save(pool->get(), (Folder{} / "file").c_str(), nullptr),
                 CISTERN_BUSY);
    EXPECT_EQ(block_at(block + 5).base, block);

    EXPECT_OK(cistern_free_async(on_stream, default_stream()));
    cargo.free_every_other();
    const size_t before = pool->stats().suspended_bytes;
    require(cistern_free(block));
    cargo.items.erase(cargo.items.begin());
    suspend();
    resume();
    EXPECT_LE(pool->stats().held_bytes, before);
    EXPECT_TRUE(cargo.is_whole_in(*pool));
    resume();
    EXPECT_TRUE(holds(pool->alloc_painted(3 * mib, 1), 3 * mib, 1));
}

TEST_P(Suspension, WhatWasFreedMeanwhileIsNotTakenAgain) {
    char *kept = pool->alloc_painted(kib, 3);
    char *freed = pool->alloc(200 * mib);
    suspend("contents=drop");
    require(cistern_free(freed));
    resume();
    EXPECT_LE(pool->stats().held_bytes, 32 * mib);
    paint(kept, kib, 4);
    EXPECT_TRUE(holds(kept, kib, 4));
}

TEST_P(Suspension, ASuspendedPoolCanBeResetAndClosed) {
    const Cargo cargo{*pool, 6};
    suspend();
    EXPECT_FAILS(pool->close(), CISTERN_BUSY, {"live"});
    ASSERT_OK(cistern_pool_reset(pool->get()));
    EXPECT_OK(pool->close());
}

TEST_P(Suspension, AnEmptyPoolIsSuspendedToo) {
    suspend();
    void *ptr = nullptr;
    EXPECT_FAILS(cistern_alloc(pool->get(), 1, 0, &ptr), CISTERN_BUSY);
    resume();
    EXPECT_OK(cistern_alloc(pool->get(), 1, 0, &ptr));
}

TEST_P(Suspension, KeepsBlocksThatLieOnMovedPages) {
    pool.emplace(tight_spec());
    std::vector<char *> blocks = pool->alloc_many(12, 24 * mib);
    for (size_t index = 0; index < blocks.size(); index += 2) require(cistern_free(blocks[index]));
    const Cargo cargo{*pool, 2, 80 * mib};
    suspend();
    resume();
    EXPECT_TRUE(cargo.is_whole_in(*pool));
    suspend();
    require(cistern_free(cargo.items[1].ptr));
    resume();
    EXPECT_TRUE(holds(pool->alloc_painted(24 * mib, 5), 24 * mib, 5));
}

TEST_P(Suspension, ReportsOnlyLiveBytesAsProgress) {
    const Cargo cargo{*pool};
    require(cistern_free(pool->alloc(64 * mib)));
    std::vector<std::pair<size_t, size_t>> reports;
    require(cistern_pool_set_progress_callback(
        pool->get(),
        [](cistern_pool *, size_t done, size_t total, void *data) {
            static_cast<decltype(reports) *>(data)->emplace_back(done, total);
        },
        &reports));
    const size_t live = pool->stats().live_bytes;
    for (int round = 0; round < 4; ++round) {
        reports.clear();
        round % 2 == 0 ? suspend() : resume();
        ASSERT_GE(reports.size(), 2U);
        EXPECT_EQ(reports.front(), std::pair(size_t{0}, live));
        EXPECT_EQ(reports.back(), std::pair(live, live));
        EXPECT_TRUE(std::ranges::is_sorted(reports));
    }
}

TEST_P(Suspension, BadOptionsChangeNothing) {
    const Cargo cargo{*pool, 3, mib};
    EXPECT_INVALID(cistern_pool_suspend(nullptr, nullptr), {"pool"});
    EXPECT_INVALID(cistern_pool_suspend(pool->get(), "content=drop"), {"content"});
    EXPECT_INVALID(cistern_pool_suspend(pool->get(), "contents=tape"), {"tape"});
    EXPECT_INVALID(cistern_pool_suspend(pool->get(), "contents=file"), {"folder"});
    EXPECT_INVALID(cistern_pool_suspend(pool->get(), "threads=0"), {"threads"});
    EXPECT_FAILS(cistern_pool_suspend(pool->get(), "contents=file,folder=/no/such"),
                 CISTERN_IO_ERROR, {"/no/such"});
    EXPECT_TRUE(cargo.is_whole_in(*pool));
    suspend();
    EXPECT_INVALID(cistern_pool_resume(pool->get(), "device=99"), {"no device 99"});
    resume("keep_buffer=off");
    EXPECT_TRUE(cargo.is_whole_in(*pool));
}

TEST_P(GpuSuspension, BringsAllBackWhicheverBuffersAreKept) {
    const char *large = pool->alloc_painted(127 * mib, 3);  // the cargo then lies in two chunks
    const Cargo cargo{*pool, 5};
    const char *off = "keep_buffer=off";
    for (const auto &[out, in] :
         {std::pair{off, ""}, {"", ""}, {off, off}, {"", off}, {off, off}}) {
        suspend(out);
        resume(in);
        ASSERT_TRUE(holds(large, 127 * mib, 3) && cargo.is_whole_in(*pool)) << out << ", " << in;
    }
}

TEST_P(GpuSuspension, WaitsForWorkOnStreamsThatItWasNeverToldOf) {
    char *block = pool->alloc_painted(mib, 1);
    void *stream = gpu->create_stream();
    auto stall = gpu->stall(stream, std::chrono::milliseconds{25});
    gpu->queue_write(block, 2, mib, stream);
    suspend();
    resume();
    EXPECT_TRUE(holds(block, mib, 2));
    stall.reset();
    gpu->destroy_stream(stream);
}

TEST_P(GpuSuspension, AGraphFromBeforeStillRuns) {
    if (!gpu->traits().capture) GTEST_SKIP() << "the vendor has no graphs";
    char *source = pool->alloc_painted(mib, 6);
    char *target = pool->alloc_painted(mib, 0);
    void *stream = gpu->create_stream();
    cistern_capture *capture = nullptr;
    require(cistern_capture_begin(pool->get(), stream, &capture));
    gpu->begin_capture(stream);
    char *scratch = pool->alloc_on(stream, 3 * mib);
    gpu->queue_copy(scratch, source, mib, stream);
    gpu->queue_copy(target, scratch, mib, stream);
    require(cistern_free_async(scratch, stream));
    EXPECT_FAILS(cistern_pool_suspend(pool->get(), nullptr), CISTERN_BUSY, {"capture"});
    auto graph = gpu->end_graph(stream);
    require(cistern_capture_end(capture));
    ASSERT_NE(graph, nullptr);

    suspend();
    EXPECT_EQ(pool->stats().held_bytes, 0U);
    resume();
    graph->launch(stream);
    gpu->synchronize(stream);
    EXPECT_TRUE(holds(target, mib, 6));
    graph.reset();
    cistern_capture_release(capture);
    retire_stream(*gpu, stream, *pool, GetParam().keys);
}

TEST_P(GpuSuspension, AGraphStillReadsWhatWasFreedInItsCapture) {
    if (!gpu->traits().capture) GTEST_SKIP() << "the vendor has no graphs";
    for (const size_t size : small_and_large) {
        char *source = pool->alloc_painted(size, 6);
        char *target = pool->alloc_painted(size, 0);
        void *stream = gpu->create_stream();
        cistern_capture *capture = nullptr;
        require(cistern_capture_begin(pool->get(), stream, &capture));
        gpu->begin_capture(stream);
        gpu->queue_copy(target, source, size, stream);
        require(cistern_free_async(source, stream));
        auto graph = gpu->end_graph(stream);
        require(cistern_capture_end(capture));
        ASSERT_NE(graph, nullptr);

        for (const bool suspends : {false, true}) {
            paint(target, size, 0);
            if (suspends) suspend();
            resume();
            graph->launch(stream);
            gpu->synchronize(stream);
            EXPECT_TRUE(holds(target, size, 6)) << suspends;
        }
        graph.reset();
        cistern_capture_release(capture);
        retire_stream(*gpu, stream, *pool, GetParam().keys);
    }
}

TEST_P(SmallDevice, TheDriverGetsAllOfItBack) {
    const size_t before = gpu->free_bytes();
    const Cargo cargo{*pool};
    suspend();
    EXPECT_EQ(gpu->free_bytes(), before);
    EXPECT_EQ(gpu->simulation()->resources().mappings, 0U);
}

// To the pool, a driver that keeps a page looks the same as one that hands it on at once.
TEST_P(SmallDevice, WarnsOnlyIfTheDevicesFreeMemoryDoesNotRise) {
    struct Keeper {
        Gpu &gpu;
        std::vector<void *> kept{};
    } keeper{*gpu};
    const auto keep = [](cistern_region_event, const cistern_region_info *region, void *data) {
        auto &own = *static_cast<Keeper *>(data);
        own.kept.push_back(own.gpu.driver_alloc(CISTERN_MEMORY_DEVICE, region->size));
    };
    const auto note = [](cistern_log_level, const char *message, void *data) {
        *static_cast<std::string *>(data) += message;
    };
    // Each distinct warning is given once in a process.
    static size_t rounds = 0;
    const size_t size = (8 + 2 * (rounds++ % 24)) * mib;
    char *block = pool->alloc_painted(size, 1);
    std::string warnings;
    cistern_log_set_callback(note, &warnings);
    EXPECT_OK(cistern_pool_suspend(pool->get(), nullptr));
    EXPECT_OK(cistern_pool_resume(pool->get(), nullptr));
    EXPECT_EQ(warnings, "");

    EXPECT_OK(cistern_region_add_callback(keep, &keeper));
    EXPECT_OK(cistern_pool_suspend(pool->get(), nullptr));
    cistern_region_remove_callback(keep, &keeper);
    cistern_log_set_callback(nullptr, nullptr);
    EXPECT_NE(warnings.find("may be keeping it"), std::string::npos) << warnings;
    for (void *ptr : keeper.kept) gpu->driver_free(CISTERN_MEMORY_DEVICE, ptr);
    resume();
    EXPECT_TRUE(holds(block, size, 1));
}

TEST_P(SmallDevice, ResumesOnAnotherDeviceAndComesBack) {
    const size_t all = gpu->free_bytes();
    const Cargo cargo{*pool};
    require(cistern_free_async(pool->alloc_on(default_stream(), mib), default_stream()));
    for (const int device : {1, 1, 0}) {
        suspend();
        resume(("device=" + std::to_string(device)).c_str());
        EXPECT_TRUE(cargo.is_whole_in(*pool));
        EXPECT_EQ(pool->provider_info().device, device);
        EXPECT_EQ(block_at(cargo.items[0].ptr).device, device);
        EXPECT_TRUE(gpu->simulation()->reaches(device, cargo.items[1].ptr));
        EXPECT_EQ(gpu->free_bytes() == all, device == 1);

        void *stream = nullptr;
        require(cistern_stream_create(pool->get(), &stream));
        require(cistern_free_async(pool->alloc_on(stream, 30 * mib), stream));
        require(cistern_stream_destroy(pool->get(), stream));
    }
}

TEST_P(SmallDevice, AResumeDoesNotPretendToHaveMovedARunningPool) {
    EXPECT_OK(cistern_pool_resume(pool->get(), "device=0"));
    EXPECT_INVALID(cistern_pool_resume(pool->get(), "device=1"), {"not suspended"});
    EXPECT_EQ(pool->provider_info().device, 0);
}

TEST_P(SmallDevice, AResumeOnAFullDeviceFailsUntilThereIsRoom) {
    const Cargo cargo{*pool};
    suspend();
    const OpenPool other{spec()};
    char *hog = other.alloc(gpu->free_bytes() - 4 * mib);
    const size_t room = gpu->free_bytes();
    EXPECT_FAILS(cistern_pool_resume(pool->get(), nullptr), CISTERN_OUT_OF_MEMORY);
    EXPECT_EQ(gpu->free_bytes(), room);
    // It stays in the other pool, which is asked for it.
    require(cistern_free(hog));
    resume();
    EXPECT_TRUE(cargo.is_whole_in(*pool));
}

TEST_P(SmallDevice, APressureCallbackMaySuspendAnotherPool) {
    const Cargo cargo{*pool};
    const auto make_way = [](cistern_pool *, size_t, void *idle) {
        cistern_pool_suspend(static_cast<cistern_pool *>(idle), nullptr);
    };
    require(cistern_pressure_add_callback(make_way, pool->get()));
    const OpenPool other{spec()};
    char *hog = other.alloc(GetParam().profile.capacity_bytes - 4 * mib);
    cistern_pressure_remove_callback(make_way, pool->get());
    require(cistern_free(hog));
    resume();
    EXPECT_TRUE(cargo.is_whole_in(*pool));
}

TEST_P(SmallDevice, WhatHasFallenBackStaysWhereItIs) {
    pool.emplace(spec("fallback=pinned"));
    const Cargo cargo{*pool, 3, mib};
    pool->alloc(gpu->free_bytes() - 4 * mib);
    const Cargo spilled{*pool, 2, 40 * mib};
    ASSERT_EQ(block_at(spilled.items[1].ptr).kind, CISTERN_MEMORY_PINNED);
    suspend();
    EXPECT_EQ(gpu->free_bytes(), GetParam().profile.capacity_bytes);
    resume();
    EXPECT_TRUE(cargo.is_whole_in(*pool));
    EXPECT_TRUE(spilled.is_whole_in(*pool));
}

TEST_P(PlainAllocations, CannotKeepAddressesAndSaySo) {
    const Cargo cargo{*pool, 4, mib};
    EXPECT_FAILS(cistern_pool_suspend(pool->get(), nullptr), CISTERN_UNSUPPORTED,
                 {"cannot keep its addresses", "migrate"});
    EXPECT_TRUE(cargo.is_whole_in(*pool));
}

std::vector<Pair> simulated_gpus(const simulated::Profile &profile = {}) {
    return {{Backend::simulated_cuda, "pool=heap", profile},
            {Backend::simulated_hip7, "pool=heap,virtual_memory=on", profile},
            {Backend::simulated_level_zero, "pool=heap,backing=moving", profile}};
}

const std::vector<Pair> real_gpus{{Backend::real_cuda, "pool=heap"},
                                  {Backend::hip_over_cuda, "pool=heap"}};

INSTANTIATE_TEST_SUITE_P(Os, Suspension,
                         testing::Values(Pair{{}, "pool=heap"}, Pair{{}, "pool=heap,shareable"},
                                         Pair{{}, "pool=heap,backing=stable,idle_limit=0"}));
const Pair real_hip{Backend::real_hip, "pool=heap,virtual_memory=on"};
INSTANTIATE_TEST_SUITE_P(RealHip, Suspension, testing::Values(real_hip));
INSTANTIATE_TEST_SUITE_P(RealHip, GpuSuspension, testing::Values(real_hip));
INSTANTIATE_TEST_SUITE_P(RealHip, PlainAllocations,
                         testing::Values(Pair{Backend::real_hip, "pool=heap"}));
INSTANTIATE_TEST_SUITE_P(Simulated, Suspension, testing::ValuesIn(simulated_gpus()));
INSTANTIATE_TEST_SUITE_P(Simulated, GpuSuspension, testing::ValuesIn(simulated_gpus()));
INSTANTIATE_TEST_SUITE_P(Hardware, Suspension, testing::ValuesIn(real_gpus));
INSTANTIATE_TEST_SUITE_P(Hardware, GpuSuspension, testing::ValuesIn(real_gpus));
INSTANTIATE_TEST_SUITE_P(, SmallDevice,
                         testing::ValuesIn(simulated_gpus({.capacity_bytes = 128 * mib})));
INSTANTIATE_TEST_SUITE_P(
    , PlainAllocations,
    testing::Values(Pair{{}, "pool=direct"}, Pair{{}, "pool=heap,backing=native"},
                    Pair{Backend::simulated_cuda, "pool=heap,memory=managed"},
                    Pair{Backend::simulated_hip7, "pool=heap,memory=pinned"},
                    Pair{Backend::simulated_cuda, "pool=heap", simulated::no_virtual_memory}));

const auto intel_pages =
    testing::Values(Pair{Backend::real_level_zero, "pool=heap,backing=moving"});
INSTANTIATE_TEST_SUITE_P(RealLevelZero, Suspension, intel_pages);
INSTANTIATE_TEST_SUITE_P(RealLevelZero, GpuSuspension, intel_pages);
INSTANTIATE_TEST_SUITE_P(RealLevelZero, PlainAllocations,
                         testing::Values(Pair{Backend::real_level_zero, "pool=heap"},
                                         Pair{Backend::real_level_zero, "pool=heap,shareable"}));

}  // namespace
}  // namespace cistern::test
