// Sharing against what drivers and devices may be like, on the simulated GPU.
#include <sys/resource.h>

#include "test/sharing/peer.hpp"
#include "test/support/child.hpp"
#include "test/support/gpu_pool.hpp"
#include "test/support/wrapping_provider.hpp"

namespace cistern::test {
namespace {

using simulated::ExportedFile;
using simulated::ImportedFile;

class OnSimulation : public testing::TestWithParam<Backend> {
protected:
    void TearDown() override { expect_driver_left_clean(*gpu); }

    void become(const simulated::Profile &profile) {
        expect_driver_left_clean(*gpu);
        gpu.reset();
        gpu = open_gpu(GetParam(), profile);
    }

    [[nodiscard]] simulated::Control &driver() const { return *gpu->simulation(); }

    std::unique_ptr<Gpu> gpu = open_gpu(GetParam());
};

class EveryVendor : public OnSimulation {};
class Cuda : public OnSimulation {};
class LevelZero : public OnSimulation {};

INSTANTIATE_TEST_SUITE_P(, EveryVendor,
                         testing::Values(Backend::simulated_cuda, Backend::simulated_hip7,
                                         Backend::simulated_level_zero));
INSTANTIATE_TEST_SUITE_P(, Cuda, testing::Values(Backend::simulated_cuda));
INSTANTIATE_TEST_SUITE_P(, LevelZero, testing::Values(Backend::simulated_level_zero));

TEST_P(EveryVendor, AnswerAndOutcomeAgreeForEveryKindOfMemory) {
    for (const char *keys : {"memory=pinned", "memory=managed", "fallback=pinned"})
        EXPECT_FAILS(try_open(gpu->spec(std::string{keys} + ",shareable")), CISTERN_UNSUPPORTED,
                     {"leave out shareable"});
    void *stream = gpu->create_stream();
    for (const std::string keys :
         {"", "memory=pinned", "memory=managed", "shareable=off", "shareable",
          "shareable=1,backing=native", "SHAREABLE,pool=direct"}) {
        const OpenPool pool{gpu->spec(keys)};
        const bool shares = keys.size() > 8 && keys[0] != 'm' && keys != "shareable=off";
        for (char *block : {pool.alloc(kib), pool.alloc_on(stream, 3 * mib)}) {
            const size_t calls = gpu->working_calls();
            cistern_ipc_handle handle{};
            const cistern_status expected = shares ? CISTERN_OK : CISTERN_UNSUPPORTED;
            EXPECT_EQ(cistern_ipc_can_export(block + 256), expected) << keys;
            EXPECT_EQ(cistern_ipc_export(block + 256, &handle), expected) << keys;
            EXPECT_EQ(gpu->working_calls(), calls);
            if (shares) {
                EXPECT_OK(try_import(pool, handle));
            }
        }
        require(cistern_stream_release(pool.get(), stream));
    }
    gpu->destroy_stream(stream);
}

TEST_P(EveryVendor, AShareablePoolKeepsDeviceMemoryUnderUnifiedMemory) {
    expect_in_fresh_process([&] {
        const VariableScope unified{"CISTERN_UNIFIED_MEMORY", "1"};
        EXPECT_EQ(OpenPool{gpu->spec()}.provider_info().kind, CISTERN_MEMORY_MANAGED);
        EXPECT_EQ(OpenPool{gpu->spec("shareable")}.provider_info().kind, CISTERN_MEMORY_DEVICE);
    });
}

TEST_P(EveryVendor, CachedCallsReachNoDriver) {
    const Peer peer{gpu->spec("shareable"), GetParam()};
    const OpenPool pool{gpu->spec("shareable")};
    const cistern_ipc_handle theirs = peer.handle_of(peer.alloc(kib));
    ASSERT_OK(try_import(pool, theirs));
    pool.alloc(kib);
    char *own = pool.alloc(kib);
    const cistern_ipc_handle neighbour = peer.handle_of(peer.alloc(kib));
    const size_t calls = gpu->working_calls();
    handle_of(own);
    EXPECT_OK(try_import(pool, theirs));
    EXPECT_OK(try_import(pool, neighbour));
    EXPECT_EQ(gpu->working_calls(), calls);
}

TEST_P(EveryVendor, APeerReachesImportsFromBeforeAndAfterItWasLetIn) {
    for (const bool is_by_the_driver : {false, true}) {
        become({});
        const Peer peer{gpu->spec("shareable"), GetParam()};
        const OpenPool pool{gpu->spec()};
        char *before = opened(pool, peer.handle_of(peer.alloc(30 * mib)));
        gpu->select_device(1);
        if (!is_by_the_driver || !gpu->enable_peer(0))
            require(cistern_pool_allow_peer(pool.get(), 1));
        for (char *import : {before, opened(pool, peer.handle_of(peer.alloc(30 * mib)))}) {
            EXPECT_TRUE(driver().reaches(1, import) && driver().reaches(1, import + 30 * mib - 1));
            EXPECT_OK(cistern_ipc_close(import));
        }
    }
}

TEST_P(EveryVendor, ACachedImportThatAResetHasTakenIsNotOpenedAgain) {
    const Peer peer{gpu->spec("shareable,backing=native"), GetParam()};
    const OpenPool pool{gpu->spec()};
    const cistern_ipc_handle handle = peer.handle_of(peer.alloc(mib));
    ASSERT_OK(try_import(pool, handle));
    if (!gpu->reset_device()) GTEST_SKIP() << "this vendor has no reset";
    EXPECT_FAILS(try_import(pool, handle), CISTERN_UNAVAILABLE, {"has been reset"});
}

TEST_P(EveryVendor, DevicesAreMatchedByUuid) {
    const OpenPool pool{gpu->spec("shareable", 1)};
    char *block = pool.alloc_painted(mib, 3);
    const cistern_ipc_handle handle = handle_of(block);
    for (const int device : {0, 1}) {
        const Peer reversed{
            gpu->spec("", device), GetParam(), {.first_device = 1, .device_step = -1}};
        char *theirs = reversed.open(handle);
        EXPECT_EQ(reversed.must({Order::query, theirs}).block.device, 0);
        EXPECT_TRUE(reversed.holds(theirs, mib, 3));
        EXPECT_EQ(reversed.usage().violations, 0U);
    }
    const Peer elsewhere{gpu->spec(), GetParam(), {.device_count = 1, .first_device = 2}};
    EXPECT_TRUE(elsewhere.refuses(handle, CISTERN_UNSUPPORTED, "does not see"));
    const Peer cut_off{gpu->spec(), GetParam(), simulated::no_peers};
    EXPECT_TRUE(cut_off.refuses(handle, CISTERN_UNSUPPORTED, "no direct path"));

    const OpenPool on_first{gpu->spec()};
    void *current = gpu->current_context();
    char *own = opened(on_first, handle);
    EXPECT_EQ(gpu->current_context(), current);
    EXPECT_EQ(block_at(own).device, 1);
    EXPECT_TRUE(driver().reaches(0, own));
    EXPECT_OK(cistern_ipc_close(own));
}

TEST_P(EveryVendor, AHandleOfAnotherProviderIsRefusedBeforeAnyDriverCall) {
    const OpenPool host{"os,shareable"};
    const OpenPool device{gpu->spec("shareable")};
    const cistern_ipc_handle on_device = handle_of(device.alloc(kib));
    const size_t calls = gpu->working_calls();
    EXPECT_FAILS(try_import(device, handle_of(host.alloc(kib))), CISTERN_UNSUPPORTED,
                 {"for os memory"});
    EXPECT_FAILS(try_import(host, on_device), CISTERN_UNSUPPORTED, {gpu->provider_name().c_str()});
    EXPECT_EQ(gpu->working_calls(), calls);
}

// Opening in this process keeps the pages on its own simulated device, so they count against it.
TEST_P(EveryVendor, GrowingBlocksOnASmallDeviceLeaveNothingInTheCaches) {
    become({.capacity_bytes = 256 * mib});
    for (const char *backing :
         {"shareable", "shareable,backing=stable", "shareable,backing=native"}) {
        const OpenPool exporter{gpu->spec(backing)};
        const OpenPool importer{gpu->spec("ipc_cache_bytes=100%")};
        for (size_t round = 0; round < 1000; ++round) {
            char *block = exporter.alloc(8 * mib + round * (56 * mib / 999));
            ASSERT_OK(try_import(importer, handle_of(block)));
            ASSERT_OK(cistern_free(block));
        }
        EXPECT_OK(cistern_free(exporter.alloc(250 * mib)));
        EXPECT_EQ(exporter.held_after_trim() + importer.held_after_trim(), 0U);
        EXPECT_EQ(gpu->free_bytes(), 256 * mib);
    }
}

TEST_P(EveryVendor, ImportersThatExitWithoutClosingLeaveNothingBehind) {
    become({.capacity_bytes = 256 * mib});
    const OpenPool pool{gpu->spec("shareable")};
    if ((pool.provider_info().flags & CISTERN_PROVIDER_KEEPS_EXPORTS) != 0)
        GTEST_SKIP() << "this driver takes back nothing that was exported";
    std::optional<Usage> first;
    for (size_t size = 8 * mib; size <= 64 * mib; size += 8 * mib) {
        char *block = pool.alloc(size);
        Peer{gpu->spec(), GetParam()}.open(handle_of(block));
        ASSERT_OK(cistern_free(block));
        EXPECT_EQ(pool.held_after_trim(), 0U);
        EXPECT_EQ(gpu->free_bytes(), 256 * mib);
        if (!first) first = own_usage();
        EXPECT_TRUE(comes_to(*first));
    }
}

TEST_P(EveryVendor, EachFailingDriverCallGivesAnErrorAndLeaksNothing) {
    const Peer peer{gpu->spec("shareable,limit=64MiB"), GetParam()};
    char *theirs = peer.alloc(5 * mib);
    peer.paint(theirs, 5 * mib, 2);
    const OpenPool pool{gpu->spec("shareable,limit=64MiB")};
    for (const cistern_ipc_handle &handle :
         {peer.handle_of(theirs), handle_of(pool.alloc_painted(5 * mib, 2))}) {
        const auto import_once = [&] {
            char *ptr = opened(pool, handle);
            EXPECT_TRUE(holds(ptr + 5 * mib - 8, 8, 2));
            require(cistern_ipc_close(ptr));
            require(cistern_pool_trim(pool.get(), SIZE_MAX));
        };
        import_once();
        const auto before = std::pair{driver().resources(), own_usage()};
        for (size_t nth = 1;; ++nth) {
            driver().fail_call(nth);
            const cistern_status status = try_import(pool, handle);
            const std::string message = cistern_last_error();
            require(cistern_pool_trim(pool.get(), SIZE_MAX));
            const std::string symbol = driver().failed_call();
            driver().fail_call(0);
            if (symbol.empty()) break;
            if (status != CISTERN_OK) {
                EXPECT_NE(message.find(symbol), std::string::npos) << message;
            }
            import_once();
            ASSERT_TRUE(std::pair(driver().resources(), own_usage()) == before)
                << nth << ", " << symbol;
        }
    }
}

TEST(PoolThatHasExported, TakesOnePageForALargeBlock) {
    const auto gpu = open_gpu(Backend::simulated_cuda);
    const OpenPool pool{gpu->spec("shareable")};
    const auto pages_for = [&](size_t size) {
        const size_t before = gpu->simulation()->resources().pages;
        pool.alloc(size);
        return gpu->simulation()->resources().pages - before;
    };
    EXPECT_GT(pages_for(256 * mib), 8U);
    handle_of(pool.alloc(2 * mib));
    EXPECT_EQ(pages_for(256 * mib), 1U);
}

// The driver refuses a ticket whose allocation has gone since the exporter gave it.
TEST_P(EveryVendor, AnOpenThatRacesTheFreeSucceedsOrIsStale) {
    const Peer peer{gpu->spec("shareable,pool=direct"), GetParam()};
    const OpenPool pool{gpu->spec("ipc_cache_pages=0")};
    for (int round = 0; round < 200 && !HasFailure(); ++round) {
        char *theirs = peer.alloc(kib);
        const cistern_ipc_handle handle = peer.handle_of(theirs);
        const Background importer{[&] {
            const cistern_status status = try_import(pool, handle);
            EXPECT_TRUE(status == CISTERN_OK || status == CISTERN_STALE) << cistern_last_error();
        }};
        std::this_thread::sleep_for(std::chrono::microseconds{round});
        peer.free(theirs);
    }
}

TEST_P(EveryVendor, AStackedProviderSharesAndSoDoesAPoolOnAProviderThatWasNotAskedTo) {
    Wrapper::register_plugins();
    const Peer peer{gpu->spec(), GetParam()};
    const auto expect_shared = [&](const OpenPool &pool) {
        EXPECT_NE(pool.provider_info().flags & CISTERN_PROVIDER_SHAREABLE, 0U);
        EXPECT_TRUE(peer.holds(peer.open(handle_of(pool.alloc_painted(kib, 5))), kib, 5));
    };
    for (const char *wrapper : {"wrap", "wrap_all"}) {
        expect_shared(OpenPool{Wrapper::over(gpu->spec(), wrapper) + ",shareable"});
        expect_shared(OpenPool{Wrapper::over(gpu->spec("shareable"), wrapper)});
    }
    const OpenPool plain{gpu->spec()};
    expect_shared(OpenPool{cistern_pool_provider(plain.get()), "shareable"});
    EXPECT_FAILS(cistern_ipc_can_export(plain.alloc(kib)), CISTERN_UNSUPPORTED, {"add shareable"});
}

TEST_P(EveryVendor, ARegistrationEndsWithTheLastCloseOfItsBlock) {
    const Peer peer{"os,shareable"};
    const OpenPool pool{"os"};
    const OpenPool registrar{gpu->spec()};
    if (cistern_provider_supports(cistern_pool_provider(registrar.get()),
                                  CISTERN_FEATURE_REGISTRATION) != CISTERN_OK)
        GTEST_SKIP() << cistern_last_error();
    const cistern_ipc_handle handle = peer.handle_of(peer.alloc(128 * kib));
    char *neighbour = opened(pool, peer.handle_of(peer.alloc(128 * kib)));
    ASSERT_OK(cistern_host_register(registrar.get(), neighbour, 64 * kib));
    for (int round = 0; round < 2; ++round) {
        char *ptr = opened(pool, handle);
        ASSERT_EQ(opened(pool, handle), ptr);
        ASSERT_OK(cistern_host_register(registrar.get(), ptr + 64 * kib, 64 * kib));
        ASSERT_OK(cistern_ipc_close(ptr));
        EXPECT_FAILS(cistern_host_register(registrar.get(), ptr + 64 * kib, kib), CISTERN_BUSY);
        ASSERT_OK(cistern_ipc_close(ptr));
        EXPECT_FAILS(cistern_host_unregister(ptr + 64 * kib), CISTERN_UNKNOWN_POINTER);
    }
    EXPECT_OK(cistern_host_unregister(neighbour));
    EXPECT_OK(cistern_ipc_close(neighbour));
}

TEST_P(Cuda, WithoutDescriptorsForPagesItSharesPlainAllocations) {
    const simulated::Profile old{.page_descriptors = false};
    const Peer old_peer{gpu->spec("shareable"), GetParam(), old};
    const OpenPool pool{gpu->spec("shareable")};
    const OpenPool native{gpu->spec("shareable,backing=native")};
    EXPECT_OK(try_import(pool, old_peer.handle_of(old_peer.alloc(kib))));
    EXPECT_TRUE(
        old_peer.refuses(handle_of(pool.alloc(kib)), CISTERN_UNSUPPORTED, "backing=native"));
    EXPECT_TRUE(old_peer.holds(old_peer.open(handle_of(native.alloc_painted(kib, 1))), kib, 1));
}

TEST_P(Cuda, OpeningAndDroppingSpoilNoCapture) {
    for (const char *keys : {"shareable", "shareable,backing=native"}) {
        const Peer peer{gpu->spec(keys), GetParam()};
        const OpenPool pool{gpu->spec("ipc_cache_pages=0")};
        void *stream = gpu->create_stream();
        gpu->begin_capture(stream);
        EXPECT_OK(try_import(pool, peer.handle_of(peer.alloc(mib))));
        EXPECT_TRUE(gpu->end_capture(stream));
        gpu->destroy_stream(stream);
    }
}

TEST_P(LevelZero, IsNotShareableWithoutDmaBuf) {
    become({.dma_buf = false});
    EXPECT_FAILS(try_open(gpu->spec("shareable")), CISTERN_UNSUPPORTED,
                 {"cannot be shareable", "dma-buf"});
}

TEST_P(LevelZero, DescriptorsStayFlatWhoeverTheDriverThinksOwnsThem) {
    rlimit usual{};
    getrlimit(RLIMIT_NOFILE, &usual);
    const rlimit tight{64, usual.rlim_max};
    setrlimit(RLIMIT_NOFILE, &tight);
    for (const ExportedFile exported :
         {ExportedFile::driver_keeps_one, ExportedFile::fresh_each_time}) {
        for (const ImportedFile imported :
             {ImportedFile::closes_at_once, ImportedFile::closes_at_free, ImportedFile::borrows,
              ImportedFile::leaks_a_copy}) {
            become({.exported_file = exported, .imported_file = imported});
            const size_t before = own_usage().descriptors;
            const bool leaks = imported == ImportedFile::leaks_a_copy;
            report_exceptions([&] {
                const OpenPool pool{gpu->spec("shareable")};
                const cistern_ipc_handle handle = handle_of(pool.alloc(mib));
                for (int round = 0; round < 10'000; ++round) require(try_import(pool, handle));
                EXPECT_EQ(driver().calls("zeMemAllocDevice"), 2U);
                for (int round = 0; !leaks && round < 100; ++round) {
                    require(cistern_pool_trim(pool.get(), 0));
                    require(try_import(pool, handle));
                }
            });
            EXPECT_EQ(own_usage().descriptors, before + (leaks ? 1 : 0));
        }
    }
    setrlimit(RLIMIT_NOFILE, &usual);
}

}  // namespace
}  // namespace cistern::test
