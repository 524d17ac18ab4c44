// What keeps an operation off, and what goes on beside one.
#include "test/conformance/fixture.hpp"
#include "test/migration/cargo.hpp"
#include "test/sharing/peer.hpp"
#include "test/support/mock_provider.hpp"

namespace cistern::test {
namespace {

class Busy : public EveryPool {
protected:
    void expect_busy(const char *word) const {
        const OpenPool other{"os"};
        EXPECT_FAILS(cistern_pool_suspend(pool->get(), nullptr), CISTERN_BUSY, {word});
        EXPECT_FAILS(cistern_pool_migrate(pool->get(), other.get(), nullptr, nullptr), CISTERN_BUSY,
                     {word});
        EXPECT_OK(cistern_pool_save(pool->get(), (Folder{} / "file").c_str(), nullptr));
    }

    void expect_free_to_go() const {
        EXPECT_OK(cistern_pool_suspend(pool->get(), nullptr));
        EXPECT_OK(cistern_pool_resume(pool->get(), nullptr));
    }

    [[nodiscard]] Peer start_peer() const { return Peer{spec(), GetParam().backend}; }
};

TEST_P(Busy, NotForCallersThatAreToWait) {
    char *block = pool->alloc_painted(mib, 3);
    std::atomic<bool> is_over{false};
    std::atomic<size_t> rounds{0};
    std::thread caller{[&] {
        for (; !is_over; ++rounds) {
            void *fresh = nullptr;
            EXPECT_OK(cistern_alloc(pool->get(), (1 + rounds % 7) * mib, 0, &fresh));
            EXPECT_OK(cistern_free(fresh));
        }
    }};
    for (int round = 0; round < 10; ++round) {
        for (const size_t before = rounds; rounds == before;) std::this_thread::yield();
        EXPECT_OK(cistern_pool_suspend(pool->get(), "callers=wait"));
        char byte = 0;
        std::thread copier{[&] { EXPECT_OK(cistern_copy(&byte, block, 1)); }};
        std::this_thread::yield();
        EXPECT_OK(cistern_pool_resume(pool->get(), nullptr));
        copier.join();
    }
    is_over = true;
    caller.join();
    require(cistern_pool_suspend(pool->get(), nullptr));
    void *refused = nullptr;
    EXPECT_FAILS(cistern_alloc(pool->get(), mib, 0, &refused), CISTERN_BUSY, {"suspended"});
    require(cistern_pool_resume(pool->get(), nullptr));
}

TEST_P(Busy, WhileSomethingIsPinned) {
    char *block = pool->alloc(mib);
    require(cistern_region_pin(block, 1));
    expect_busy("pinned");
    require(cistern_region_unpin(block, 1));
    expect_free_to_go();
}

TEST_P(Busy, WhileAnotherProcessHasABlockOpenButNotOnceItIsOnlyCached) {
    char *block = pool->alloc_painted(mib, 3);
    const Peer one = start_peer();
    const Peer two = start_peer();
    const cistern_ipc_handle handle = handle_of(block);
    // The second round opens from the caches.
    for (int round = 0; round < 2; ++round) {
        char *first = one.open(handle);
        char *second = two.open(handle);
        expect_busy("cistern_ipc_close");
        one.close(first);
        expect_busy("cistern_ipc_close");
        two.close(second);
    }
    expect_free_to_go();
    EXPECT_TRUE(one.refuses(handle, CISTERN_STALE, ""));
    paint(block, 8, 4);
    EXPECT_TRUE(one.holds(one.open(handle_of(block)), 8, 4));
}

TEST_P(Busy, NotForAnImporterThatHasDiedOrForAnotherPool) {
    const OpenPool other{spec()};
    const Peer lasting = start_peer();
    lasting.open(handle_of(other.alloc(kib)));
    const cistern_ipc_handle handle = handle_of(pool->alloc(kib));
    Peer dying = start_peer();
    dying.open(handle);
    expect_busy("open");
    dying.kill();
    // It takes the dead one's seat.
    const Peer later = start_peer();
    later.open(handle_of(other.alloc(kib)));
    expect_free_to_go();
}

TEST_P(Busy, AnOperationBarsOnlyItsPoolsBlocksAndAFailedOneLeavesThemShared) {
    const OpenPool other{spec()};
    const OpenPool small{"os,limit=4MiB"};
    const Peer cached{spec("ipc_timeout_ms=300"), GetParam().backend};
    const Peer fresh{spec("ipc_timeout_ms=300"), GetParam().backend};
    const cistern_ipc_handle handle = handle_of(pool->alloc_painted(8 * mib, 3));
    const cistern_ipc_handle others = handle_of(other.alloc(kib));
    for (const auto *each : {&handle, &others}) cached.close(cached.open(*each));

    char *theirs = cached.open(handle);
    EXPECT_FAILS(cistern_pool_suspend(pool->get(), nullptr), CISTERN_BUSY);
    cached.close(theirs);
    EXPECT_FAILS(cistern_pool_migrate(pool->get(), small.get(), nullptr, nullptr),
                 CISTERN_OUT_OF_MEMORY);
    const Folder folder;
    EXPECT_NE(
        cistern_pool_suspend(pool->get(), ("contents=file,folder=" + (folder / "none")).c_str()),
        CISTERN_OK);
    theirs = cached.open(handle);
    EXPECT_TRUE(cached.holds(theirs, 8 * mib, 3));
    cached.close(theirs);

    size_t reports = 0;
    std::function<void()> meanwhile = [&] {
        if (reports++ != 0) return;
        for (const Peer *peer : {&cached, &fresh})
            EXPECT_TRUE(peer->refuses(handle, CISTERN_BUSY, ""));
        cached.close(cached.open(others));
    };
    require(cistern_pool_set_progress_callback(
        pool->get(),
        [](cistern_pool *, size_t, size_t, void *data) {
            (*static_cast<std::function<void()> *>(data))();
        },
        &meanwhile));
    expect_free_to_go();
    EXPECT_NE(reports, 0U);
    EXPECT_TRUE(cached.refuses(handle, CISTERN_STALE, ""));
}

TEST_P(Busy, SubscribersHearBeforePagesGoAndAfterTheyAreBack) {
    char *block = pool->alloc_painted(5 * mib, 1);
    ptrdiff_t mapped_bytes = 0;
    const auto listen = [](cistern_region_event event, const cistern_region_info *region,
                           void *data) {
        *static_cast<ptrdiff_t *>(data) +=
            (event == CISTERN_REGION_MAPPED ? 1 : -1) * static_cast<ptrdiff_t>(region->size);
    };
    const auto region_id = [&] {
        auto region = sized<cistern_region_info>();
        require(cistern_region_query(block, &region));
        return region.id;
    };
    const size_t held = pool->held_after_trim();
    const uint64_t id = region_id();
    require(cistern_region_add_callback(listen, &mapped_bytes));
    EXPECT_OK(cistern_pool_suspend(pool->get(), nullptr));
    EXPECT_EQ(mapped_bytes, -static_cast<ptrdiff_t>(held));
    EXPECT_OK(cistern_pool_resume(pool->get(), nullptr));
    EXPECT_EQ(mapped_bytes, 0);
    EXPECT_NE(region_id(), id);
    EXPECT_OK(cistern_pool_suspend(pool->get(), nullptr));
    EXPECT_OK(cistern_pool_reset(pool->get()));
    EXPECT_OK(pool->close());
    EXPECT_EQ(mapped_bytes, -static_cast<ptrdiff_t>(held));
    cistern_region_remove_callback(listen, &mapped_bytes);
}

INSTANTIATE_TEST_SUITE_P(, Busy,
                         testing::Values(Pair{{}, "pool=heap,shareable"},
                                         Pair{Backend::simulated_cuda, "pool=heap,shareable"}));
INSTANTIATE_TEST_SUITE_P(Hardware, Busy,
                         testing::Values(Pair{Backend::real_cuda, "pool=heap,shareable"}));

class BusyOnTheHost : public Busy {};

TEST_P(BusyOnTheHost, WhileAnotherPoolDrawsOnIt) {
    for (const char *keys : {"mock,pool=heap", "mock,pool=direct"}) {
        Mock mock;
        mock.source = pool->get();
        const OpenPool inner{keys};
        char *block = inner.alloc(kib, 256 * kib);
        paint(block, kib, 7);
        expect_busy("another pool");
        ASSERT_TRUE(holds(block, kib, 7));

        EXPECT_TRUE(holds(relocated(migrated(inner, *pool), block), kib, 7));
        expect_free_to_go();
    }
}

TEST_P(BusyOnTheHost, WhileABlockIsRegisteredWithADriver) {
    const auto device = open_gpu(Backend::simulated_cuda);
    const OpenPool registrar{device->spec()};
    char *part = pool->alloc(mib, 64 * kib) + 64 * kib;
    require(cistern_host_register(registrar.get(), part, 64 * kib));
    expect_busy("cistern_host_unregister");
    require(cistern_host_unregister(part));
    expect_free_to_go();
}

INSTANTIATE_TEST_SUITE_P(, BusyOnTheHost, testing::Values(Pair{{}, "pool=heap"}));

TEST(BusyInAChild, WhatAForkedChildOpensFromItsCacheCounts) {
    const Peer exporter{"os,shareable"};
    const OpenPool pool{"os"};
    const cistern_ipc_handle handle = exporter.handle_of(exporter.alloc(kib));
    ASSERT_OK(try_import(pool, handle));
    EXPECT_TRUE(passes_in_fork([&] {
        opened(pool, handle);
        EXPECT_EQ(exporter.ask({Order::suspend}).status, CISTERN_BUSY);
    }));
    EXPECT_EQ(exporter.ask({Order::suspend}).status, CISTERN_OK);
}

TEST(BusyInAChild, AnOpenThatItInheritedCountsUntilItClosesOrEnds) {
    for (const bool closes : {true, false}) {
        const Peer exporter{"os,shareable"};
        const OpenPool pool{"os"};
        char *ptr = opened(pool, exporter.handle_of(exporter.alloc(kib)));
        int ends[2];
        ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
        char byte = 0;
        const pid_t child = fork();
        if (child == 0) {
            alarm(child_seconds);
            close(ends[0]);
            while (read(ends[1], &byte, 1) == 1) {
                byte = static_cast<char>(cistern_ipc_close(ptr));
                if (write(ends[1], &byte, 1) != 1) break;
            }
            _exit(0);
        }
        const auto end_child = [&] {
            close(ends[0]);
            waitpid(child, nullptr, 0);
        };
        close(ends[1]);
        EXPECT_OK(cistern_ipc_close(ptr));
        EXPECT_OK(cistern_pool_trim(pool.get(), 0));
        EXPECT_EQ(exporter.ask({Order::suspend}).status, CISTERN_BUSY);
        EXPECT_EQ(exporter.ask({Order::migrate}).status, CISTERN_BUSY);
        if (closes) {
            EXPECT_TRUE(write(ends[0], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1 && byte == 0);
        } else {
            end_child();
        }
        EXPECT_EQ(exporter.ask({Order::suspend}).status, CISTERN_OK);
        if (closes) end_child();
    }
}

TEST(BusyWithNoFiles, AnImporterThatHasNoProcCounts) {
    const Folder folder;
    const OpenPool pool{"os,shareable"};
    Peer importer{"os"};
    Message leaving{Order::leave_files};
    std::string{folder / ""}.copy(leaving.text, sizeof leaving.text - 1);
    if (importer.ask(leaving).status != CISTERN_OK) GTEST_SKIP() << "it takes root to leave them";
    char *theirs = importer.open(handle_of(pool.alloc(kib)));
    EXPECT_FAILS(cistern_pool_suspend(pool.get(), nullptr), CISTERN_BUSY, {"is open"});
    importer.close(theirs);
    EXPECT_OK(cistern_pool_suspend(pool.get(), nullptr));
    importer.kill();  // a sanitizer needs /proc to exit
}

class DuringAnOperation : public testing::Test {
protected:
    // Calls body at the operation's first report.
    void during(const std::function<void()> &operation, std::function<void()> body) const {
        require(cistern_pool_set_progress_callback(
            pool.get(),
            [](cistern_pool *, size_t done, size_t, void *data) {
                if (done == 0) (*static_cast<std::function<void()> *>(data))();
            },
            &body));
        operation();
        require(cistern_pool_set_progress_callback(pool.get(), nullptr, nullptr));
    }

    void in_save(std::function<void()> body) const {
        during(
            [&] { EXPECT_OK(cistern_pool_save(pool.get(), (folder / "file").c_str(), nullptr)); },
            std::move(body));
    }

    const Folder folder;
    const OpenPool pool{"os,idle_limit=0"};
    char *const block = pool.alloc_painted(5 * mib, 1);
};

TEST_F(DuringAnOperation, ItsCallbackCannotChangeThePool) {
    in_save([&] {
        void *ptr = nullptr;
        EXPECT_EQ(pool.stats().live_blocks, 1U);
        EXPECT_FAILS(cistern_alloc(pool.get(), 1, 0, &ptr), CISTERN_BUSY);
        EXPECT_FAILS(cistern_free(block), CISTERN_BUSY);
        EXPECT_FAILS(cistern_pool_reset(pool.get()), CISTERN_BUSY);
        EXPECT_FAILS(cistern_pool_trim(pool.get(), 0), CISTERN_BUSY);
        EXPECT_FAILS(cistern_pool_close(pool.get()), CISTERN_BUSY);
        EXPECT_FAILS(cistern_pool_suspend(pool.get(), nullptr), CISTERN_BUSY);
    });
    EXPECT_OK(cistern_free(block));
}

TEST_F(DuringAnOperation, AnotherThreadsFreeWaits) {
    std::thread freer;
    in_save([&] {
        freer = std::thread{[&] { EXPECT_OK(cistern_free(block)); }};
        std::this_thread::sleep_for(std::chrono::milliseconds{20});
        EXPECT_TRUE(is_live(block));
    });
    freer.join();
    EXPECT_FALSE(is_live(block));
    EXPECT_TRUE(holds(relocated(loaded(pool, folder / "file"), block), 5 * mib, 1));
}

TEST_F(DuringAnOperation, AFreeThatWaitedForAMigrationTouchesNoOtherBlock) {
    const OpenPool other{"os"};
    std::vector<char *> blocks = pool.alloc_many(50'000, 64);
    std::thread freer;
    char *successor = nullptr;
    char *last = std::ranges::max(blocks);
    Relocation map{nullptr, cistern_relocation_destroy};
    during([&] { map = migrated(pool, other); },
           [&] {
               freer = std::thread{[&] {
                   EXPECT_FAILS(cistern_free(last), CISTERN_UNKNOWN_POINTER, {"migrat"});
                   successor = pool.alloc(64);
               }};
               std::this_thread::sleep_for(std::chrono::milliseconds{200});
           });
    freer.join();
    EXPECT_TRUE(is_live(successor));
    EXPECT_EQ(pool.stats().live_blocks, 1U);
    EXPECT_OK(cistern_free(relocated(map, last)));
}

// As when two pools are resumed at once, and a pressure callback trims both.
TEST_F(DuringAnOperation, ItsCallbackDoesNotWaitForAnotherPoolsOperation) {
    const OpenPool other{"os"};
    std::atomic<int> stage{0};
    const auto hold = [](cistern_pool *, size_t, size_t, void *data) {
        auto &reached = *static_cast<std::atomic<int> *>(data);
        reached = 1;
        for (int round = 0; round < 3000 && reached != 2; ++round)
            std::this_thread::sleep_for(std::chrono::milliseconds{1});
    };
    require(cistern_pool_set_progress_callback(other.get(), hold, &stage));
    std::thread second{[&] { EXPECT_OK(cistern_pool_suspend(other.get(), nullptr)); }};
    while (stage == 0) std::this_thread::yield();
    in_save([&] { EXPECT_FAILS(cistern_pool_trim(other.get(), 0), CISTERN_BUSY); });
    stage = 2;
    second.join();
}

TEST_F(DuringAnOperation, APoolThatIsBeingLoadedCannotBeClosed) {
    in_save([] {});
    require(cistern_free(block));
    during([&] { loaded(pool, folder / "file"); },
           [&] { EXPECT_FAILS(cistern_pool_close(pool.get()), CISTERN_BUSY, {"load"}); });
    EXPECT_EQ(pool.stats().live_blocks, 1U);
}

TEST_F(DuringAnOperation, AForkedChildIsToldThatThePoolIsNotItsOwn) {
    in_save([&] {
        EXPECT_TRUE(passes_in_fork([&] {
            void *ptr = nullptr;
            EXPECT_FAILS(cistern_alloc(pool.get(), 1, 0, &ptr), CISTERN_UNSUPPORTED, {"forked"});
            EXPECT_OK(cistern_free(block));
        }));
    });
}

TEST_F(DuringAnOperation, ThreadsThatKeepAllocatingLoseNothing) {
    const auto churn = [&](size_t size) {
        void *ptr = nullptr;
        const cistern_status status = cistern_alloc(pool.get(), size, 0, &ptr);
        if (status != CISTERN_BUSY) require(status);
        require(cistern_free(ptr));
        std::this_thread::yield();
    };
    {
        const Background small{[&] { churn(100); }};
        const Background large{[&] { churn(3 * mib); }};
        for (int round = 0; round < 60; ++round) {
            EXPECT_OK(cistern_pool_suspend(pool.get(), nullptr));
            EXPECT_OK(cistern_pool_resume(pool.get(), nullptr));
            std::this_thread::yield();
        }
    }
    EXPECT_TRUE(holds(block, 5 * mib, 1));
    EXPECT_EQ(pool.stats().live_blocks, 1U);
}

}  // namespace
}  // namespace cistern::test
