// debug=on, on the host and on each kind of a GPU's memory.
#include <filesystem>

#include "test/debug/listener.hpp"
#include "test/support/child.hpp"
#include "test/support/gpu_pool.hpp"

namespace cistern::test {
namespace {

struct Place {
    const char *name;
    std::optional<Backend> backend;
    const char *keys;
};

void PrintTo(const Place &place, std::ostream *out) {
    *out << place.name;
}

class Debugged : public testing::TestWithParam<Place> {
protected:
    void SetUp() override {
        if (GetParam().backend && (gpu = open_gpu(*GetParam().backend)) == nullptr)
            GTEST_SKIP() << "no such GPU here";
        pool.emplace(spec("debug=on"));
        if (gpu != nullptr) stream = gpu->create_stream();
    }

    void TearDown() override {
        if (stream != nullptr) {
            EXPECT_OK(cistern_stream_release(pool->get(), stream));
            gpu->destroy_stream(stream);
        }
        pool.reset();
        EXPECT_EQ(log.take(), "");
        if (gpu != nullptr) expect_driver_left_clean(*gpu);
    }

    [[nodiscard]] std::string spec(const std::string &more) const {
        const std::string keys = std::string{GetParam().keys} + "," + more;
        return gpu != nullptr ? gpu->spec(keys) : "os," + keys;
    }

    // As the program's own code would, past all of Cistern's checks.
    void scribble(char *where, size_t size) const {
        if (gpu == nullptr) {
            std::memset(where, 7, size);
            return;
        }
        gpu->queue_write(where, 7, size, stream);
        gpu->synchronize(stream);
    }

    Listener log;
    std::shared_ptr<Gpu> gpu;
    std::optional<OpenPool> pool;
    void *stream = nullptr;
};

class DebuggedWithFaults : public Debugged {
protected:
    void SetUp() override {
        Debugged::SetUp();
        if (pool && !says(pool->json(), R"("checker": null)"))
            GTEST_SKIP() << "the memory checker would stop at the fault";
    }
};

class DebuggedHeapOnGpu : public Debugged {};

TEST_P(Debugged, ABlockIsExactlyAsLongAsWasAskedAndStartsPoisoned) {
    for (const size_t alignment : {size_t{0}, 4 * kib, mib}) {
        char *block = pool->alloc(1001, alignment);
        EXPECT_EQ(address_of(block) % std::max<size_t>(alignment, 16), 0U);
        EXPECT_EQ(block_at(block + 1000).size, 1001U);
        EXPECT_FALSE(is_live(block + 1001));
        EXPECT_TRUE(holds(block, 1001, 0xff));
        scribble(block, 1001);
        EXPECT_EQ(pool->stats().live_bytes, 1001U);
        EXPECT_FAILS(cistern_free(block + 1), CISTERN_UNKNOWN_POINTER);
        EXPECT_NE(log.take().find("free of the middle of the 1001-byte block"), std::string::npos);
        EXPECT_OK(cistern_free(block));
    }
    EXPECT_OK(cistern_pool_verify(pool->get()));
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(Debugged, AFreedAddressIsNotReusedSoon) {
    char *first = pool->alloc_on(stream, 500);
    ASSERT_OK(cistern_free_async(first, stream));
    for (int round = 0; round < 20; ++round) {
        char *later = pool->alloc_on(stream, 500);
        EXPECT_NE(later, first);
        ASSERT_OK(cistern_free_async(later, stream));
    }
}

TEST_P(Debugged, DelaysAndGuardsGiveWayBeforeAnAllocationFails) {
    const OpenPool small{spec("debug=on,limit=8MiB")};
    for (int round = 0; round < 6; ++round) ASSERT_OK(cistern_free(small.alloc(3 * mib)));
    char *whole = small.alloc(8 * mib);
    void *none = nullptr;
    EXPECT_FAILS(cistern_alloc(small.get(), mib, 0, &none), CISTERN_OUT_OF_MEMORY, {"debug=off"});
    EXPECT_OK(cistern_free(whole));
    log.take();
}

TEST_P(Debugged, OfTwoFreesThatRaceOneIsRefusedAndReported) {
    for (int round = 0; round < 20; ++round) {
        char *block = pool->alloc(64 * kib);
        std::atomic<int> freed{0};
        const auto release = [&] { freed += cistern_free(block) == CISTERN_OK ? 1 : 0; };
        std::thread other{release};
        release();
        other.join();
        EXPECT_EQ(freed, 1);
        EXPECT_TRUE(says(log.take(), "second free of the 65536-byte block"));
    }
}

TEST_P(Debugged, AShrinkingReallocMovesTheGuardUp) {
    void *block = pool->alloc_painted(1000, 1);
    ASSERT_OK(cistern_realloc(pool->get(), 900, 0, &block));
    EXPECT_EQ(block_at(block).size, 900U);
    EXPECT_TRUE(holds(block, 900, 1));
}

TEST_P(Debugged, BlocksSurviveAMigrationAndACheckpoint) {
    char *block = pool->alloc_painted(300'001, 5);
    ASSERT_OK(cistern_block_set_label(block, "field"));
    const OpenPool plain{"os"};
    const std::string path = testing::TempDir() + "debugged." + std::to_string(getpid());
    ASSERT_OK(cistern_pool_save(pool->get(), path.c_str(), nullptr));
    ASSERT_OK(cistern_pool_migrate(pool->get(), plain.get(), nullptr, nullptr));
    EXPECT_EQ(pool->stats().held_bytes, 0U);
    ASSERT_OK(cistern_pool_load(pool->get(), path.c_str(), nullptr, nullptr));
    std::filesystem::remove(path);
    for (cistern_pool *where : {plain.get(), pool->get()}) {
        uint64_t handle = 0;
        void *found = nullptr;
        ASSERT_OK(cistern_handle_find(where, "field", &handle));
        ASSERT_OK(cistern_handle_resolve(where, handle, 0, &found));
        EXPECT_TRUE(holds(found, 300'001, 5));
    }
    EXPECT_OK(cistern_pool_verify(pool->get()));
}

TEST_P(DebuggedWithFaults, AnOverrunByOneByteIsReportedAtTheFree) {
    for (const size_t size : {size_t{1}, size_t{256}, 300 * kib + 1}) {
        char *block = pool->alloc(size);
        ASSERT_OK(cistern_block_set_label(block, "halo"));
        scribble(block + size, 1);
        EXPECT_OK(cistern_free(block));
        const std::string message = log.take();
        EXPECT_TRUE(
            says(message, "overrun of the " + std::to_string(size) + R"(-byte block "halo")"));
        EXPECT_TRUE(says(message, "1 byte changed, the first at offset " + std::to_string(size)));
        EXPECT_FAILS(cistern_pool_verify(pool->get()), CISTERN_CORRUPTED, {"overrun"});
        EXPECT_OK(cistern_pool_verify(pool->get()));
    }
}

TEST_P(DebuggedWithFaults, AnUnderrunOfALiveBlockIsFoundOnceAndItsDataStays) {
    char *block = pool->alloc_painted(100, 3);
    scribble(block - 8, 8);
    EXPECT_FAILS(cistern_pool_verify(pool->get()), CISTERN_CORRUPTED,
                 {"underrun", "8 bytes changed, the first at offset -8"});
    EXPECT_TRUE(says(log.take(), "underrun"));
    EXPECT_OK(cistern_pool_verify(pool->get()));
    EXPECT_TRUE(holds(block, 100, 3));
}

TEST_P(DebuggedWithFaults, AWriteAfterFreeIsFoundBeforeTheMemoryIsReused) {
    char *block = pool->alloc(3 * mib);
    ASSERT_OK(cistern_free(block));
    scribble(block + 2 * mib + 5, 3);
    EXPECT_EQ(pool->held_after_trim(), 0U);
    const std::string message = log.take();
    EXPECT_TRUE(says(message, "write after free of the 3145728-byte block at 0x"));
    EXPECT_TRUE(says(message, "3 bytes changed, the first at offset 2097157"));
}

TEST_P(DebuggedHeapOnGpu, AnOverrunThatIsStillQueuedAtTheFreeIsFound) {
    char *block = pool->alloc_on(stream, 1000);
    const auto stall = gpu->stall(stream, std::chrono::milliseconds(20));
    gpu->queue_write(block, 1, 1001, stream);
    ASSERT_OK(cistern_free_async(block, stream));
    EXPECT_TRUE(says(log.take(), "overrun"));
    EXPECT_EQ(gpu->read(block, 1000), std::vector<uint8_t>(1000, 0xdd));
}

TEST_P(DebuggedHeapOnGpu, WorkOnARecordedStreamStillSeesTheBlocksData) {
    char *block = pool->alloc_painted(1000, 9);
    char *copy = pool->alloc(1000);
    const auto stall = gpu->stall(stream);
    gpu->queue_copy(copy, block, 1000, stream);
    ASSERT_OK(cistern_record_stream(block, stream));
    ASSERT_OK(cistern_free(block));
    stall->release();
    gpu->synchronize(stream);
    EXPECT_TRUE(holds(copy, 1000, 9));
    EXPECT_OK(cistern_pool_verify(pool->get()));
}

TEST_P(DebuggedHeapOnGpu, ACaptureStaysIntactAndItsMemoryIsLeftAlone) {
    if (!gpu->traits().capture) GTEST_SKIP() << "this vendor has no captures";
    char *input = pool->alloc_painted(1000, 4);
    char *output = pool->alloc(1000);
    cistern_capture *capture = nullptr;
    ASSERT_OK(cistern_capture_begin(pool->get(), stream, &capture));
    gpu->begin_capture(stream);
    char *temporary = pool->alloc_on(stream, 1000);
    gpu->queue_copy(temporary, input, 1000, stream);
    gpu->queue_copy(output, temporary, 1000, stream);
    EXPECT_OK(cistern_record_stream(input, stream));
    EXPECT_OK(cistern_free_async(temporary, stream));
    auto graph = gpu->end_graph(stream);
    ASSERT_OK(cistern_capture_end(capture));
    ASSERT_NE(graph, nullptr);
    ASSERT_OK(cistern_pool_suspend(pool->get(), nullptr));
    ASSERT_OK(cistern_free(input));
    ASSERT_OK(cistern_pool_resume(pool->get(), nullptr));
    graph->launch(stream);
    gpu->synchronize(stream);
    EXPECT_TRUE(holds(output, 1000, 4));
    EXPECT_OK(cistern_pool_verify(pool->get()));
    graph.reset();
    cistern_capture_release(capture);
}

TEST_P(DebuggedHeapOnGpu, GuardsAreCheckedBeforeASuspendAndWorkAfterTheResume) {
    char *block = pool->alloc_painted(1000, 2);
    char *freed_meanwhile = pool->alloc(1000);
    scribble(block + 1000, 1);
    ASSERT_OK(cistern_pool_suspend(pool->get(), nullptr));
    EXPECT_FAILS(cistern_pool_verify(pool->get()), CISTERN_CORRUPTED, {"overrun"});
    EXPECT_FAILS(cistern_pool_verify(pool->get()), CISTERN_BUSY, {"suspended"});
    EXPECT_OK(cistern_free(freed_meanwhile));
    ASSERT_OK(cistern_pool_resume(pool->get(), nullptr));
    EXPECT_OK(cistern_pool_verify(pool->get()));
    EXPECT_TRUE(holds(block, 1000, 2));
    scribble(block - 1, 1);
    EXPECT_FAILS(cistern_pool_verify(pool->get()), CISTERN_CORRUPTED, {"underrun"});
    log.take();
}

const std::vector<Place> heaps_on_gpu{
    {"SimulatedCuda", Backend::simulated_cuda, "pool=heap"},
    {"SimulatedCudaDeclared", Backend::simulated_cuda, "streams=declared"},
    {"SimulatedLevelZero", Backend::simulated_level_zero, "pool=heap,backing=moving"},
    {"RealCuda", Backend::real_cuda, "pool=heap"},
    {"RealCudaDeclared", Backend::real_cuda, "streams=declared"}};

std::vector<Place> everywhere() {
    std::vector<Place> places{{"Heap", {}, "pool=heap"},
                              {"Direct", {}, "pool=direct"},
                              {"Arena", {}, "pool=arena"},
                              {"SimulatedHip", Backend::simulated_hip6, "pool=direct"},
                              {"SimulatedPinned", Backend::simulated_cuda, "memory=pinned"},
                              {"SimulatedManaged", Backend::simulated_cuda, "memory=managed"},
                              {"RealPinned", Backend::real_cuda, "memory=pinned"},
                              {"RealManaged", Backend::real_cuda, "memory=managed"}};
    places.insert(places.end(), heaps_on_gpu.begin(), heaps_on_gpu.end());
    return places;
}

const auto name_of = [](const testing::TestParamInfo<Place> &place) { return place.param.name; };

INSTANTIATE_TEST_SUITE_P(, Debugged, testing::ValuesIn(everywhere()), name_of);
INSTANTIATE_TEST_SUITE_P(, DebuggedWithFaults, testing::ValuesIn(everywhere()), name_of);
INSTANTIATE_TEST_SUITE_P(, DebuggedHeapOnGpu, testing::ValuesIn(heaps_on_gpu), name_of);

TEST(Debugging, TheVariableTurnsItOnUnlessTheSpecSaysOtherwise) {
    const VariableScope variable{"CISTERN_DEBUG", "yes"};
    EXPECT_OK(cistern_pool_verify(OpenPool{"os"}.get()));
    EXPECT_FAILS(cistern_pool_verify(OpenPool{"os,debug=off"}.get()), CISTERN_UNSUPPORTED,
                 {"debug=on"});
    const VariableScope bad{"CISTERN_DEBUG", "maybe"};
    EXPECT_INVALID(try_open("os"), {"CISTERN_DEBUG", "maybe"});
}

TEST(Debugging, TheVariableLeavesTheContentsOfAFileAlone) {
    const VariableScope variable{"CISTERN_DEBUG", "on"};
    const std::string path = testing::TempDir() + "kept." + std::to_string(getpid());
    const std::string spec = "file,size=8MiB,path=" + path;
    OpenPool{spec + ",debug=off"}.alloc_painted(1000, 6);
    EXPECT_TRUE(holds(OpenPool{spec}.alloc(1000), 1000, 6));
    std::filesystem::remove(path);
}

TEST(Debugging, TheVariableLeavesTheProgramsOwnBufferAlone) {
    const VariableScope variable{"CISTERN_DEBUG", "on"};
    const std::vector<char> before(mib, 7);
    std::vector<char> buffer = before;
    OpenPool{"fixed,size=1MiB,address=" + std::to_string(address_of(buffer.data()))}.alloc(1000);
    EXPECT_TRUE(buffer == before);
}

TEST(Debugging, AnOverrunOnADeviceIsFoundAtExit) {
    expect_in_fresh_process(
        [] {
            static Gpu *gpu = open_gpu(Backend::simulated_cuda).release();
            static auto *pool = new OpenPool{gpu->spec("debug=on")};
            gpu->queue_write(pool->alloc(100), 1, 101, nullptr);
            gpu->synchronize(nullptr);
        },
        "^cistern: error: cuda:0: overrun of the 100-byte block");
}

TEST(Debugging, TheLogsCallbackMayEndTheProcess) {
    expect_in_fresh_process([] {
        cistern_log_set_callback([](cistern_log_level, const char *, void *) { std::exit(0); },
                                 nullptr);
        static auto *pool = new OpenPool{"os,debug=on"};
        char *block = pool->alloc(100);
        require(cistern_free(block));
        cistern_free(block);
        FAIL() << "nothing was logged";
    });
}

TEST(Debugging, ANamedPoolIsSharedWhetherOrNotItIsDebugged) {
    const OpenPool first{"os,name=both,debug=on"};
    EXPECT_EQ(OpenPool{"os,name=both"}.get(), first.get());
}

TEST(Debugging, APlainPoolsCheckpointLoadsAtItsOriginalAddresses) {
    const std::string path = testing::TempDir() + "plain." + std::to_string(getpid());
    char *block = nullptr;
    {
        const OpenPool plain{"os,debug=off"};
        block = plain.alloc_painted(1024, 8);
        ASSERT_OK(cistern_pool_save(plain.get(), path.c_str(), nullptr));
    }
    const OpenPool debugged{"os,debug=on"};
    EXPECT_OK(cistern_pool_load(debugged.get(), path.c_str(), "addresses=original", nullptr));
    std::filesystem::remove(path);
    EXPECT_TRUE(holds(block, 1024, 8));
    EXPECT_OK(cistern_free(block));
    EXPECT_EQ(debugged.held_after_trim(), 0U);
}

TEST(Debugging, AChildThatIsForkedWhileAnotherThreadVerifiesCanFreeEveryBlock) {
    const OpenPool pool{"os,debug=on"};
    const std::vector<char *> blocks = pool.alloc_many(50, 1000);
    std::atomic<bool> is_over{false};
    std::thread verifier{[&] {
        while (!is_over) EXPECT_OK(cistern_pool_verify(pool.get()));
    }};
    for (int round = 0; round < 10; ++round) {
        EXPECT_TRUE(passes_in_fork([&] {
            free_all(blocks);
            EXPECT_EQ(pool.held_after_trim(), 0U);
        }));
    }
    is_over = true;
    verifier.join();
}

}  // namespace
}  // namespace cistern::test
