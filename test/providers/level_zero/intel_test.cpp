// Default pools against the ways of Intel's driver: on the real one, and on the simulated GPU once
// it has been taught them.
#include <cistern/foreign.h>
#include <cistern/ipc.h>
#include <dlfcn.h>
#include <fcntl.h>

#include <cstring>
#include <iomanip>
#include <random>
#include <set>

#include "providers/gpu/level_zero/functions.hpp"
#include "test/providers/level_zero/fixture.hpp"
#include "test/providers/vendors/every_gpu.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

class IntelDriver : public EveryGpu {
protected:
    void SetUp() override {
        become({.capacity_bytes = 4 * gib,
                .concurrent_managed_access = false,
                .top_addresses = true,
                .intel_quirks = true});
        if (gpu == nullptr) GTEST_SKIP() << "no such GPU here";
    }

    // Copies on a stream, while another thread makes the pool take and give back memory.
    void expect_copies_to_survive(const OpenPool &pool, const std::function<void()> &change) {
        char *to = pool.alloc(8 * mib);
        char *from = pool.alloc(8 * mib);
        void *stream = new_stream();
        std::atomic<size_t> changes{0};
        const Background other{[&] {
            change();
            ++changes;
        }};
        for (size_t round = 0; round < 300 || changes < 300; ++round) {
            const auto value = static_cast<uint8_t>(round);
            ASSERT_OK(cistern_fill_async(from, &value, 1, 4 * kib, stream));
            ASSERT_OK(cistern_copy_async(to, from, 4 * kib, stream));
            ASSERT_OK(cistern_stream_synchronize(pool.get(), stream));
            ASSERT_TRUE(holds(to, 4 * kib, value));
        }
    }

    void expect_no_allocation_in(const HostPages &own, size_t size) {
        const OpenPool pinned{gpu->spec("memory=pinned")};
        std::memset(own.page(0), 'A', size);
        void *theirs = gpu->driver_alloc(CISTERN_MEMORY_PINNED, size);
        std::memset(theirs, 'B', size);
        pinned.alloc_painted(size, 'C');
        EXPECT_TRUE(holds(own.page(0), size, 'A'));
        gpu->driver_free(CISTERN_MEMORY_PINNED, theirs);
    }

    [[nodiscard]] const ze::Api &api() {
        static const ze::Api real{ze::real_loader};
        return gpu->simulation() == nullptr ? real : simulated_api();
    }
};

INSTANTIATE_TEST_SUITE_P(, IntelDriver,
                         testing::Values(Backend::simulated_level_zero, Backend::real_level_zero),
                         testing::PrintToStringParamName());

TEST_P(IntelDriver, CopiesWhileAnotherThreadTrims) {
    const OpenPool pool{gpu->spec()};
    expect_copies_to_survive(pool, [&] {
        require(cistern_free(pool.alloc(128 * mib)));
        require(cistern_pool_trim(pool.get(), 0));
    });
}

TEST_P(IntelDriver, CopiesWhileAnotherThreadFragmentsThePool) {
    const OpenPool pool{gpu->spec()};
    std::array<char *, 12> blocks{};
    std::minstd_rand random{1};
    expect_copies_to_survive(pool, [&] {
        char *&block = blocks.at(random() % blocks.size());
        require(cistern_free(block));
        block = pool.alloc((1 + random() % 100) * mib);
    });
}

TEST_P(IntelDriver, RunsAQueuedCopyAfterATrimOfOtherBlocks) {
    const OpenPool pool{gpu->spec()};
    char *to = pool.alloc(8 * mib);
    char *from = pool.alloc_painted(8 * mib, 1);
    char *other = pool.alloc(64 * mib);
    void *stream = new_stream();
    const auto stall = gpu->stall(stream);
    ASSERT_OK(cistern_copy_async(to, from, 8 * mib, stream));
    ASSERT_OK(cistern_free(other));
    EXPECT_LT(pool.held_after_trim(), 64 * mib);
    EXPECT_FALSE(stall->released());
    stall->release();
    gpu->synchronize(stream);
    EXPECT_TRUE(holds(to, 8 * mib, 1));
}

TEST_P(IntelDriver, CopiesAllOfABlockToAPeerThoughItsAddressIsReused) {
    if (gpu->device_count() < 2) GTEST_SKIP() << "it needs two devices";
    constexpr size_t size = 24 * mib;
    const OpenPool source{gpu->spec("", 0)};
    const OpenPool target{gpu->spec("", 1)};
    gpu->select_device(1);
    void *stream = new_stream();
    char *to = target.alloc(size);
    source.alloc(8 * mib);
    for (uint8_t round = 1; round <= 3; ++round) {
        char *from = source.alloc_painted(size, round);
        ASSERT_OK(cistern_copy_async(to, from, size, stream));
        gpu->synchronize(stream);
        EXPECT_TRUE(holds(to, size, round));
        ASSERT_OK(cistern_free(from));
        ASSERT_OK(cistern_pool_trim(source.get(), 0));
    }
}

TEST_P(IntelDriver, KeepsPagesFromAPeerAndCopiesThemThroughTheHost) {
    if (gpu->device_count() < 2) GTEST_SKIP() << "it needs two devices";
    constexpr size_t size = 24 * mib;
    const OpenPool pages{gpu->spec("backing=moving", 0)};
    const OpenPool plain{gpu->spec("", 1)};
    char *mapped = pages.alloc_painted(size, 1);
    char *other = plain.alloc(size);
    EXPECT_FAILS(cistern_pool_allow_peer(pages.get(), 1), CISTERN_UNSUPPORTED, {"backing"});
    EXPECT_FAILS(cistern_copy_async(other, mapped, size, new_stream()), CISTERN_UNSUPPORTED,
                 {"backing=native"});
    ASSERT_OK(cistern_copy(other, mapped, size));
    EXPECT_TRUE(holds(other, size, 1));
    paint(other, size, 2);
    ASSERT_OK(cistern_copy(mapped, other, size));
    EXPECT_TRUE(holds(mapped, size, 2));
}

TEST_P(IntelDriver, LetsAPeerReachImportsFromBeforeAndAfterItWasAllowed) {
    if (gpu->device_count() < 2) GTEST_SKIP() << "it needs two devices";
    const OpenPool exporter{gpu->spec("shareable,pool=direct")};
    // A copy needs no leave, and no other kernel runs here, so the calls are what tells.
    static const ze::Api *driver = nullptr;
    static std::map<void *, std::set<ze::Device>> resident;
    driver = &api();
    resident.clear();
    auto symbols = table_of(api(), {"zeContextMakeMemoryResident"});
    const auto make_resident = +[](ze::Context context, ze::Device device, void *ptr, size_t size) {
        resident[ptr].insert(device);
        return driver->zeContextMakeMemoryResident(context, device, ptr, size);
    };
    symbols.push_back({"zeContextMakeMemoryResident", reinterpret_cast<void (*)()>(make_resident)});
    const OpenPool importer{create_provider("level_zero:0", setup_with(symbols)).get(), nullptr};
    const auto import_one = [&] {
        cistern_ipc_handle handle{};
        void *ptr = nullptr;
        require(cistern_ipc_export(exporter.alloc_painted(4 * mib, 6), &handle));
        require(cistern_ipc_open(importer.get(), &handle, &ptr));
        return ptr;
    };
    void *before = import_one();
    EXPECT_EQ(resident[before].size(), 1U);
    ASSERT_OK(cistern_pool_allow_peer(importer.get(), 1));
    gpu->select_device(1);
    for (void *import : {before, import_one()}) {
        EXPECT_EQ(resident[import].size(), 2U);
        EXPECT_EQ(gpu->read(import, kib), Bytes(kib, 6));
        EXPECT_OK(cistern_ipc_close(import));
    }
}

TEST_P(IntelDriver, LeavesAManagedBlockToTheHostWhileItsNeighbourIsInUse) {
    const OpenPool pool{gpu->spec("memory=managed")};
    const int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    void *stream = new_stream();
    for (const size_t size : {size_t{256}, mib / 2}) {
        const std::vector blocks = pool.alloc_many(2, size);
        for (char *block : blocks) std::memset(block, 1, size);
        ASSERT_OK(cistern_fill_async(blocks[0], "\7", 1, size, stream));
        EXPECT_EQ(read(zeros, blocks[1], 16), 16) << std::strerror(errno);
        gpu->synchronize(stream);
        EXPECT_TRUE(holds(blocks[0], size, 7));
    }
    close(zeros);
}

TEST_P(IntelDriver, GivesAnUnregisteredRangeToNoAllocation) {
    constexpr size_t size = 8 * mib;
    const OpenPool pool{gpu->spec()};
    const HostPages own{size / host_page_bytes};
    for (int round = 0; round < 2; ++round) {
        ASSERT_OK(cistern_host_register(pool.get(), own.page(0), size));
        ASSERT_OK(cistern_host_unregister(own.page(0)));
        EXPECT_EQ(classified(own.page(0)).kind, CISTERN_MEMORY_HOST);
        expect_no_allocation_in(own, size);
    }
}

TEST_P(IntelDriver, RegistersSafelyOrNotAtAllWithATableThatLacksExtensions) {
    constexpr size_t size = 8 * mib;
    constexpr const char *lookup = "zeDriverGetExtensionFunctionAddress";
    // The driver may go on knowing the range, so it must never be anything else.
    static const auto &own = *new HostPages{size / host_page_bytes};
    for (const char *also : {"", "zeMemGetAllocProperties"}) {
        const auto symbols = table_of(api(), {lookup, also});
        const OpenPool pool{create_provider("level_zero", setup_with(symbols)).get(), nullptr};
        const cistern_status status = cistern_host_register(pool.get(), own.page(0), size);
        if (status == CISTERN_OK) {
            ASSERT_OK(cistern_host_unregister(own.page(0)));
        } else {
            EXPECT_FAILS(status, CISTERN_UNSUPPORTED, {lookup});
        }
        expect_no_allocation_in(own, size);
    }
}

TEST_P(IntelDriver, LeavesTheProgramsOwnImportedPointerAlone) {
    const OpenPool pool{gpu->spec()};
    const HostPages own{4};
    ze::DriverHandle driver = nullptr;
    ASSERT_FALSE(api().gpus(driver).empty());
    ze::ImportedPointers extension;
    for (gpu::Entry *entry : extension.entries) {
        ze::check(api().zeDriverGetExtensionFunctionAddress(
            driver, entry->name, reinterpret_cast<void **>(&entry->address)));
    }
    ASSERT_TRUE(extension.zexDriverImportExternalPointer(driver, own.page(0), 4 * host_page_bytes));
    EXPECT_FAILS(cistern_host_register(pool.get(), own.page(1), host_page_bytes), CISTERN_BUSY);
    EXPECT_TRUE(extension.zexDriverReleaseImportedPointer(driver, own.page(0)));
}

TEST_P(IntelDriver, CopiesRegisteredMemoryInStreamOrderOnEveryDevice) {
    const HostPages own{1};
    ASSERT_OK(cistern_host_register(OpenPool{gpu->spec()}.get(), own.page(0), host_page_bytes));
    for (int device = 0; device < gpu->device_count(); ++device) {
        const OpenPool pool{gpu->spec("", device)};
        gpu->select_device(device);
        void *stream = new_stream();
        char *block = pool.alloc_painted(host_page_bytes, 5);
        std::memset(own.page(0), 0, host_page_bytes);
        const auto stall = gpu->stall(stream);
        ASSERT_OK(cistern_copy_async(own.page(0), block, host_page_bytes, stream));
        EXPECT_FALSE(stall->released());
        stall->release();
        gpu->synchronize(stream);
        EXPECT_TRUE(holds(own.page(0), host_page_bytes, 5));
    }
    EXPECT_OK(cistern_host_unregister(own.page(0)));
}

TEST_P(IntelDriver, CopiesAndFillsWhileTheComputeEngineIsHeld) {
    void *buffer = gpu->driver_alloc(CISTERN_MEMORY_DEVICE, 32 * mib);
    std::ostringstream stack;
    stack << "fixed,size=32MiB,address=" << buffer
          << ",upstream=" << std::quoted(gpu->spec(), '"', '"');
    for (const std::string &spec : {gpu->spec(), stack.str()}) {
        const OpenPool pool{spec};
        const std::vector blocks = pool.alloc_many(2, 6 * mib);
        const auto stall = gpu->stall(new_stream(), 5s);
        ASSERT_OK(cistern_fill(blocks[0], "abcd", 4, 6 * mib));
        ASSERT_OK(cistern_copy(blocks[1], blocks[0], 6 * mib));
        EXPECT_EQ(read_back(blocks[1] + 6 * mib - 6, 6), "cdabcd");
        EXPECT_FALSE(stall->released()) << spec;
    }
    gpu->driver_free(CISTERN_MEMORY_DEVICE, buffer);
}

// The pool's lists keep order by themselves, and the harness's do not.
TEST_P(IntelDriver, WaitsForAListWithAnEventThatAnInOrderListHasUsed) {
    const OpenPool pool{gpu->spec()};
    void *in_order = nullptr;
    void *stream = new_stream();
    ASSERT_OK(cistern_stream_create(pool.get(), &in_order));
    ASSERT_OK(cistern_fill_async(pool.alloc(kib), "\1", 1, kib, in_order));
    ASSERT_OK(cistern_stream_synchronize(pool.get(), in_order));
    const auto stall = gpu->stall(stream, 100ms);
    EXPECT_OK(cistern_stream_synchronize(pool.get(), stream));
    EXPECT_TRUE(stall->released());
    EXPECT_OK(cistern_stream_destroy(pool.get(), in_order));
}

// The driver itself makes the call wait for a small one.
TEST_P(IntelDriver, KeepsAFillOfPlainHostMemoryBehindTheCopiesOfIt) {
    constexpr size_t size = 8 * mib;
    const OpenPool pool{gpu->spec()};
    void *stream = new_stream();
    char *block = pool.alloc(size);
    std::string host(size, 1);
    auto stall = gpu->stall(stream, 50ms);
    ASSERT_OK(cistern_copy_async(block, host.data(), size, stream));
    ASSERT_OK(cistern_fill_async(host.data(), "\2", 1, size, stream));
    gpu->synchronize(stream);
    EXPECT_TRUE(holds(block, size, 1));

    stall = gpu->stall(stream, 50ms);
    ASSERT_OK(cistern_copy_async(host.data(), block, size, stream));
    ASSERT_OK(cistern_fill_async(host.data(), "\3", 1, size, stream));
    gpu->synchronize(stream);
    EXPECT_TRUE(holds(host.data(), size, 3));
}

TEST_P(IntelDriver, SaysThatTrimmedMemoryComesBackLateAndItDoes) {
    constexpr size_t size = 128 * mib;
    const OpenPool pool{gpu->spec()};
    EXPECT_NE(pool.provider_info().flags & CISTERN_PROVIDER_RELEASES_LATE, 0U);
    char *block = pool.alloc(size);
    const size_t while_held = gpu->free_bytes();
    ASSERT_OK(cistern_free(block));
    ASSERT_EQ(pool.held_after_trim(), 0U);
    const auto deadline = Clock::now() + 15s;
    while (gpu->free_bytes() < while_held + size && Clock::now() < deadline)
        std::this_thread::sleep_for(50ms);
    EXPECT_GE(gpu->free_bytes(), while_held + size);
}

TEST_P(IntelDriver, KeepsDeviceBlocksOutOfEachOthersCompressionUnits) {
    for (const char *keys : {"", "shareable", "pool=direct", "pool=arena"}) {
        const OpenPool pool{gpu->spec(keys)};
        for (const size_t size : {1U, 256U, 257U, 700U, 33'000U}) {
            for (char *block : pool.alloc_many(3, size))
                EXPECT_EQ(reinterpret_cast<uintptr_t>(block) % 512, 0U) << keys << ", " << size;
        }
    }
}

// The simulated GPU has only immediate lists.
TEST(RealLevelZero, RunsARecordedListAgainAfterATrimOfOtherBlocks) {
    const auto gpu = open_gpu(Backend::real_level_zero);
    if (gpu == nullptr) GTEST_SKIP() << "no such GPU here";
    const ze::Api api{ze::real_loader};
    const auto call = [](const char *name, auto... arguments) {
        void *function = dlsym(dlopen(ze::real_loader, RTLD_NOW | RTLD_NOLOAD), name);
        ze::check(reinterpret_cast<ze::Status (*)(decltype(arguments)...)>(function)(arguments...));
    };
    const OpenPool pool{gpu->spec()};
    char *to = pool.alloc(8 * mib);
    char *from = pool.alloc(8 * mib);
    char *other = pool.alloc(64 * mib);

    ze::DriverHandle driver = nullptr;
    ze::Device device = api.gpus(driver).front();
    struct {
        unsigned type = 0xf;
        const void *next = nullptr;
        uint32_t ordinal = 0;
        uint32_t flags = 0;
    } const list_descriptor;
    const ze::QueueDescriptor queue_descriptor;
    ze::List list = nullptr;
    void *queue = nullptr;
    call("zeCommandListCreate", gpu->primary_context(), device, &list_descriptor, &list);
    call("zeCommandQueueCreate", gpu->primary_context(), device, &queue_descriptor, &queue);
    ze::check(api.zeCommandListAppendMemoryCopy(list, to, from, 8 * mib, nullptr, 0, nullptr));
    call("zeCommandListClose", list);
    for (uint8_t round = 1; round <= 2; ++round) {
        paint(from, 8 * mib, round);
        call("zeCommandQueueExecuteCommandLists", queue, 1U, &list, static_cast<void *>(nullptr));
        call("zeCommandQueueSynchronize", queue, ze::forever);
        EXPECT_TRUE(holds(to, 8 * mib, round));
        require(cistern_free(std::exchange(other, nullptr)));
        EXPECT_LT(pool.held_after_trim(), 64 * mib);
    }
    ze::check(api.zeCommandListDestroy(list));
    call("zeCommandQueueDestroy", queue);
}

}  // namespace
}  // namespace cistern::test
