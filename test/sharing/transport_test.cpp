// How descriptors travel, and how the helper thread behaves in someone else's process.
#include <sys/resource.h>

#include <bit>
#include <latch>

#include "src/core/base/threads.hpp"
#include "src/platform/socket.hpp"
#include "src/sharing/extension.hpp"
#include "src/sharing/importing/client.hpp"
#include "src/sharing/seat.hpp"
#include "test/sharing/peer.hpp"
#include "test/support/child.hpp"

namespace cistern::test {
namespace {

using platform::Descriptor;

std::string socket_of(const cistern_ipc_handle &handle) {
    return sharing::socket_name(std::bit_cast<sharing::Handle>(handle).share.endpoint);
}

class LimitScope {
public:
    LimitScope(decltype(RLIMIT_NOFILE) resource, size_t value) : resource_{resource} {
        getrlimit(resource, &before_);
        const rlimit lower{value, before_.rlim_max};
        setrlimit(resource, &lower);
    }
    LimitScope(const LimitScope &) = delete;
    ~LimitScope() { setrlimit(resource_, &before_); }

private:
    decltype(RLIMIT_NOFILE) resource_;
    rlimit before_{};
};

TEST(Transport, WorksBetweenSiblingsThatAreDeniedPidfd) {
    for (const int error : {EPERM, ENOSYS}) {
        const Peer exporter{"os,shareable"};
        const Peer importer{"os"};
        for (const Peer *peer : {&exporter, &importer}) {
            if (peer->ask({.order = Order::deny_pidfd, .value = error}).status != CISTERN_OK)
                GTEST_SKIP() << "no seccomp here";
        }
        char *block = exporter.alloc(mib);
        exporter.paint(block, mib, 1);
        EXPECT_TRUE(importer.holds(importer.open(exporter.handle_of(block)), mib, 1));
    }
}

TEST(Transport, AnotherUserGetsNothingInEitherDirection) {
    Peer stranger{"os,shareable"};
    if (stranger.ask({Order::become_nobody}).status != CISTERN_OK)
        GTEST_SKIP() << "it takes root to be two users";
    const OpenPool pool{"os,shareable"};
    EXPECT_TRUE(stranger.refuses(handle_of(pool.alloc(kib)), CISTERN_UNAVAILABLE, "another user"));
    const cistern_ipc_handle theirs = stranger.handle_of(stranger.alloc(kib));
    EXPECT_FAILS(try_import(pool, theirs), CISTERN_UNAVAILABLE, {"another user"});

    // The exporter makes its own check.
    Descriptor socket;
    const sharing::Request request{std::bit_cast<sharing::Handle>(theirs), 0};
    sharing::Parcel parcel;
    ASSERT_EQ(platform::connect_to(socket_of(theirs), socket), 0);
    platform::send_message(socket, &request, sizeof request);
    platform::wait_for_input(std::array{socket.get()}, std::chrono::seconds{20});
    EXPECT_EQ(
        platform::receive_message(socket, &parcel.reply, sizeof parcel.reply, &parcel.descriptors),
        ECONNRESET);
    EXPECT_TRUE(parcel.descriptors.empty());
    stranger.kill();
}

TEST(Transport, AnExporterThatHangsCostsAnErrorAndServesAgainLater) {
    const Peer exporter{"os,shareable"};
    const OpenPool hasty{"os,ipc_timeout_ms=30"};
    const OpenPool patient{"os,ipc_timeout_ms=60000"};
    const cistern_ipc_handle handle = exporter.handle_of(exporter.alloc(kib));
    const auto before = std::pair{own_usage(), exporter.usage()};
    exporter.stop();
    for (int tries = 0; tries < 3; ++tries)
        EXPECT_FAILS(try_import(hasty, handle), CISTERN_BUSY, {"30 ms", "ipc_timeout_ms"});
    EXPECT_EQ(own_usage(), before.first);
    exporter.resume();
    EXPECT_OK(try_import(patient, handle));
    exporter.stop();
    EXPECT_OK(try_import(patient, handle));
    exporter.resume();
}

TEST(Transport, CallersThatSayNothingOrNonsenseHoldNobodyUp) {
    const OpenPool pool{"os,shareable,ipc_timeout_ms=60000"};
    const cistern_ipc_handle handle = handle_of(pool.alloc(kib));
    Usage usage = own_usage();
    std::vector<Descriptor> callers(40);
    for (size_t index = 0; index < callers.size(); ++index) {
        ASSERT_EQ(platform::connect_to(socket_of(handle), callers[index]), 0);
        const std::string nonsense(index % 4 == 0 ? sizeof(sharing::Request) : index * 20, 'x');
        if (index % 2 == 0)
            platform::send_message(callers[index], nonsense.data(), nonsense.size(),
                                   std::array{0, 1});
    }
    EXPECT_OK(try_import(pool, handle));
    EXPECT_OK(cistern_pool_trim(pool.get(), SIZE_MAX));
    usage.descriptors += callers.size();
    EXPECT_TRUE(comes_to(usage));
}

TEST(Transport, AnImporterGetsOnlyItsPagesAndCannotHarmTheExporter) {
    const OpenPool pool{"os,shareable,pool=direct"};
    pool.alloc(kib);
    const sharing::Delivery delivery =
        sharing::fetch(std::bit_cast<sharing::Handle>(handle_of(pool.alloc(kib))), 0, 60000);
    const int page = delivery.tickets.at(0).descriptor;
    EXPECT_EQ(lseek(page, 0, SEEK_END), getpagesize());
    EXPECT_NE(ftruncate(page, 0), 0);
    EXPECT_NE(ftruncate(delivery.descriptors.at(0).get(), 0), 0);
}

TEST(Transport, RunningOutOfDescriptorsIsAClearErrorThatPasses) {
    const Peer exporter{"os,shareable,limit=64MiB"};
    const cistern_ipc_handle theirs = exporter.handle_of(exporter.alloc(40 * mib));
    const OpenPool pool{"os,shareable"};
    char *block = pool.alloc(kib);
    const Usage before = own_usage();
    bool has_failed = false;
    for (size_t limit = before.descriptors - 1; limit < before.descriptors + 24; ++limit) {
        const LimitScope few{RLIMIT_NOFILE, limit};
        if (const cistern_status status = try_import(pool, theirs); status != CISTERN_OK) {
            EXPECT_FAILS(status, CISTERN_OUT_OF_MEMORY, {"ulimit -n"});
            has_failed = true;
        }
        require(cistern_pool_trim(pool.get(), SIZE_MAX));
    }
    EXPECT_TRUE(has_failed);
    EXPECT_TRUE(comes_to(before));
    {
        const LimitScope none{RLIMIT_NOFILE, 0};
        cistern_ipc_handle handle{};
        void *ptr = nullptr;
        EXPECT_FAILS(cistern_ipc_export(block, &handle), CISTERN_OUT_OF_MEMORY, {"ulimit -n"});
        EXPECT_FAILS(cistern_alloc(pool.get(), 100 * mib, 0, &ptr), CISTERN_OUT_OF_MEMORY,
                     {"ulimit -n"});
    }
    EXPECT_OK(try_import(pool, theirs));
    EXPECT_OK(try_import(pool, handle_of(block)));
}

// A seat that the exporter cannot take in yet may have anything open.
TEST(Transport, ASeatWaitsWhileTheExporterIsOutOfDescriptors) {
    const OpenPool pool{"os,shareable"};
    const auto handle = std::bit_cast<sharing::Handle>(handle_of(pool.alloc(kib)));
    const sharing::Delivery delivery = sharing::fetch(handle, 0, 60000);
    sharing::Seat seat;
    std::unique_lock unattended{sharing::exports_lock};
    ASSERT_EQ(seat.take(delivery.descriptors.at(1),
                        [&](sharing::Seat &own) {
                            own.set_used_count(1);
                            own.mark(0, sharing::Mark::of(handle.share.stamp, true),
                                     std::memory_order_release);
                        }),
              0);
    {
        const LimitScope none{RLIMIT_NOFILE, 0};
        unattended.unlock();
        EXPECT_FAILS(cistern_pool_suspend(pool.get(), nullptr), CISTERN_OUT_OF_MEMORY,
                     {"ulimit -n"});
    }
    EXPECT_FAILS(cistern_pool_suspend(pool.get(), nullptr), CISTERN_BUSY, {"is open"});
    seat.leave();
    EXPECT_OK(cistern_pool_suspend(pool.get(), nullptr));
}

TEST(Transport, AnImporterThatHangsStopsNoFreeAndLetsGoLater) {
    const OpenPool pool{"os,shareable,pool=direct,ipc_timeout_ms=100"};
    const Peer importer{"os"};
    const std::vector<char *> blocks = pool.alloc_many(20, mib);
    for (char *block : blocks) importer.close(importer.open(handle_of(block)));
    EXPECT_EQ(importer.usage().shared_mappings, blocks.size());
    importer.stop();
    free_all(blocks);
    EXPECT_EQ(pool.held_after_trim(), 0U);
    importer.resume();
    EXPECT_TRUE(soon([&] { return importer.usage().shared_mappings == 0; }));
}

TEST(Transport, ALimitOnFileSizesIsAnErrorAndNoSignal) {
    const OpenPool pool{"os,shareable"};
    char *block = pool.alloc(kib);
    cistern_ipc_handle handle{};
    void *ptr = nullptr;
    const auto [exported, allocated] = [&] {
        const LimitScope small{RLIMIT_FSIZE, mib};
        return std::pair{cistern_ipc_export(block, &handle),
                         cistern_alloc(pool.get(), 100 * mib, 0, &ptr)};
    }();
    EXPECT_EQ(exported, CISTERN_IO_ERROR);
    EXPECT_FAILS(allocated, CISTERN_OUT_OF_MEMORY, {"ulimit -f"});
}

TEST(Transport, ALargeShareableHostPoolTakesFewDescriptors) {
    const size_t before = own_usage().descriptors;
    const OpenPool pool{"os,shareable"};
    (void)pool.alloc_many(2048, mib);
    EXPECT_LT(own_usage().descriptors - before, 128U);
}

TEST(HelperThread, StartsAtTheFirstExportAndEndsWithTheLastPool) {
    on_another_thread([] {});  // a sanitizer starts one of its own with the first
    OpenPool first{"os,shareable,pool=direct"};
    OpenPool second{"os,shareable,pool=direct"};
    const Usage before = own_usage();
    char *blocks[]{first.alloc(kib), second.alloc(kib)};
    EXPECT_OK(cistern_ipc_can_export(blocks[0]));
    EXPECT_EQ(own_usage().threads, before.threads);
    handle_of(blocks[0]);
    const cistern_ipc_handle handle = handle_of(blocks[1]);
    EXPECT_EQ(own_usage().threads, before.threads + 1);
    ASSERT_OK(cistern_free(blocks[0]));
    ASSERT_OK(first.close());
    EXPECT_OK(try_import(second, handle));
    ASSERT_OK(cistern_free(blocks[1]));
    ASSERT_OK(second.close());
    EXPECT_TRUE(comes_to(before));
}

TEST(HelperThread, OfAnImporterLastsAsLongAsItHasMappings) {
    on_another_thread([] {});
    const Peer exporter{"os,shareable,pool=direct"};
    const OpenPool pool{"os"};
    const Usage before = own_usage();
    const auto is_as_before = [&] {
        const Usage now = own_usage();
        return now.threads <= before.threads && now.descriptors == before.descriptors;
    };
    char *block = exporter.alloc(kib);
    ASSERT_OK(try_import(pool, exporter.handle_of(block)));
    EXPECT_FALSE(is_as_before());
    ASSERT_OK(cistern_pool_trim(pool.get(), 0));
    EXPECT_TRUE(soon(is_as_before));
    ASSERT_OK(try_import(pool, exporter.handle_of(block)));
    exporter.free(block);
    EXPECT_TRUE(soon(is_as_before));
}

TEST(HelperThread, TakesNoneOfTheProgramsSignals) {
    expect_in_fresh_process([] {
        const OpenPool pool{"os,shareable"};
        handle_of(pool.alloc(kib));
        sigset_t own;
        sigemptyset(&own);
        sigaddset(&own, SIGUSR1);
        sigset_t before;
        pthread_sigmask(SIG_BLOCK, &own, &before);
        EXPECT_EQ(sigismember(&before, SIGTERM), 0);
        kill(getpid(), SIGUSR1);
        int taken = 0;
        sigwait(&own, &taken);
        EXPECT_EQ(taken, SIGUSR1);
    });
}

TEST(Fork, AChildLeavesItsParentsExportsAloneAndCanImportThem) {
    const OpenPool pool{"os,shareable"};
    const OpenPool importer{"os"};
    char *block = pool.alloc_painted(mib, 1);
    const cistern_ipc_handle handle = handle_of(block);
    const cistern_ipc_handle other = handle_of(pool.alloc_painted(40 * mib, 3));
    char *inherited = opened(importer, handle);
    const size_t descriptors = own_usage().descriptors;
    EXPECT_TRUE(passes_in_fork([&] {
        EXPECT_LE(own_usage().descriptors, descriptors - 3);
        EXPECT_FAILS(cistern_ipc_can_export(block), CISTERN_UNSUPPORTED, {"forked child"});
        EXPECT_OK(cistern_free(block));
        EXPECT_OK(cistern_pool_close(pool.get()));
        paint(inherited, mib, 2);
        EXPECT_OK(cistern_ipc_close(inherited));
        EXPECT_TRUE(holds(opened(importer, other), mib, 3));
    }));
    EXPECT_TRUE(holds(block, mib, 2));
    EXPECT_OK(try_import(pool, handle));
    EXPECT_OK(cistern_ipc_close(inherited));
}

TEST(Fork, AChildKeepsNothingThatIsOnlyCachedOrThatItHasClosed) {
    for (const char *backing : {"os,shareable", "os,shareable,pool=direct"}) {
        const Peer exporter{backing};
        const Peer other{backing};
        // The second is of no use in a child, but what it has open is.
        for (const char *spec : {"os", "os,shareable"}) {
            const OpenPool pool{spec};
            char *ptr = opened(pool, other.handle_of(other.alloc(kib)));
            paint(ptr, kib, 5);
            const size_t open_mappings = own_usage().shared_mappings;
            const size_t open_bytes = pool.stats().imported_bytes;
            ASSERT_OK(try_import(pool, exporter.handle_of(exporter.alloc(mib))));
            EXPECT_GT(own_usage().shared_mappings, open_mappings);
            EXPECT_TRUE(passes_in_fork([&] {
                EXPECT_EQ(own_usage().shared_mappings, open_mappings);
                EXPECT_EQ(pool.stats().imported_bytes, open_bytes);
                EXPECT_EQ(ptr[kib - 1], 5);
                EXPECT_OK(cistern_ipc_close(ptr));
                EXPECT_EQ(own_usage().shared_mappings, 0U);
            }));
            EXPECT_OK(cistern_ipc_close(ptr));
        }
    }
}

TEST(Fork, AChildThatCanGetNoSeatGetsNoMapping) {
    const Peer exporter{"os,shareable"};
    const OpenPool pool{"os"};
    char *ptr = opened(pool, exporter.handle_of(exporter.alloc(kib)));
    std::optional<LimitScope> none{std::in_place, RLIMIT_NOFILE, 0};
    EXPECT_TRUE(passes_in_fork([&] {
        none.reset();
        EXPECT_EQ(own_usage().shared_mappings, 0U);
        EXPECT_FALSE(is_live(ptr));
        EXPECT_OK(cistern_ipc_close(ptr));
    }));
    EXPECT_OK(cistern_ipc_close(ptr));
}

#ifndef __SANITIZE_THREAD__  // which forbids a thread in the child of a process with several
TEST(Fork, AChildLetsGoOfWhatItHasCachedItself) {
    const Peer exporter{"os,shareable,pool=direct,ipc_timeout_ms=60000"};
    const OpenPool pool{"os"};
    char *block = exporter.alloc(mib);
    const cistern_ipc_handle handle = exporter.handle_of(block);
    ASSERT_OK(try_import(pool, handle));
    EXPECT_TRUE(passes_in_fork([&] {
        EXPECT_OK(try_import(pool, handle));
        EXPECT_EQ(pool.stats().imported_bytes, mib);
        exporter.free(block);
        EXPECT_EQ(own_usage().shared_mappings, 0U);
    }));
    EXPECT_EQ(own_usage().shared_mappings, 0U);
}

TEST(Fork, AChildCanExportBlocksOfItsOwn) {
    const OpenPool pool{"os,shareable"};
    const cistern_ipc_handle handle = handle_of(pool.alloc(kib));
    EXPECT_TRUE(passes_in_fork([&] {
        const OpenPool own{"os,shareable"};
        const cistern_ipc_handle childs = handle_of(own.alloc(kib));
        EXPECT_NE(socket_of(childs), socket_of(handle));
        EXPECT_OK(try_import(own, childs));
    }));
    EXPECT_OK(try_import(pool, handle));
}

TEST(Fork, AChildCanExportWhileItsParentsLastPoolWasClosing) {
    cistern_pool *closing = nullptr;
    void *block = nullptr;
    ASSERT_OK(cistern_pool_open("os,shareable", &closing));
    ASSERT_OK(cistern_alloc(closing, kib, 0, &block));
    const cistern_ipc_handle handle = handle_of(block);
    ASSERT_OK(cistern_free(block));

    // A close takes the pool off the list, and then waits for queries.
    std::latch in_query{1};
    std::latch has_forked{1};
    std::thread querier{[&] {
        const core::QueryScope scope;
        in_query.count_down();
        has_forked.wait();
    }};
    in_query.wait();
    std::thread closer{[&] { EXPECT_OK(cistern_pool_close(closing)); }};
    while (cistern_pool_provider(closing) != nullptr) std::this_thread::yield();
    EXPECT_TRUE(passes_in_fork([&] {
        const OpenPool own{"os,shareable"};
        const cistern_ipc_handle childs = handle_of(own.alloc(kib));
        EXPECT_NE(socket_of(childs), socket_of(handle));
        EXPECT_OK(try_import(own, childs));
    }));
    has_forked.count_down();
    querier.join();
    closer.join();
}
#endif

}  // namespace
}  // namespace cistern::test
