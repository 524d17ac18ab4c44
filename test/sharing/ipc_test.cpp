// Sharing blocks with a second process, on every provider and kind of backing.
#include <random>

#include "test/sharing/fixture.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

// These count a process's mappings, which a real driver hides, or start many processes.
class SharingWithoutHardware : public Sharing {};

TEST_P(Sharing, GivesTheMatchingInteriorPointerAndBothSidesSeeWrites) {
    start_peer("");
    for (const size_t size : {size_t{256}, 5 * kib, 3 * mib}) {
        pool->alloc(size);
        char *block = pool->alloc_painted(size, 1);
        paint(block + 100, 50, 2);
        EXPECT_OK(cistern_ipc_can_export(block + 100));
        char *theirs = peer->open(handle_of(block + 100));
        EXPECT_TRUE(peer->holds(theirs - 100, 100, 1));
        EXPECT_TRUE(peer->holds(theirs, 50, 2));
        peer->paint(theirs + 50, size - 150, 3);
        EXPECT_TRUE(holds(block + 150, size - 150, 3));
        peer->close(theirs);
    }
}

TEST_P(Sharing, MapsAllOfABlockThatSpansManyPages) {
    constexpr size_t step = 2 * mib;
    constexpr size_t count = 12;
    // Under this limit a page is one step.
    pool.emplace(spec("shareable,limit=32MiB"));
    start_peer();
    char *block = pool->alloc(count * step);
    for (size_t index = 0; index < count; ++index)
        paint(block + index * step, step, static_cast<uint8_t>(index + 1));
    char *theirs = peer->open(handle_of(block + mib)) - mib;
    for (size_t index = 0; index < count; ++index)
        EXPECT_TRUE(peer->holds(theirs + index * step, step, static_cast<int>(index + 1)));
    peer->paint(theirs + mib, 4 * mib, 99);
    EXPECT_TRUE(holds(block + mib, 4 * mib, 99));
}

TEST_P(Sharing, AnImportCanBeQueriedAndCopiedButNotFreed) {
    start_peer();
    char *theirs = peer->alloc(4 * kib);
    peer->paint(theirs, 4 * kib, 7);
    char *ptr = opened(*pool, peer->handle_of(theirs + 256));
    char *base = ptr - 256;
    for (const char *inside : {base, ptr, base + 4 * kib - 1}) {
        const cistern_block_info info = block_at(inside);
        EXPECT_EQ(info.base, base);
        EXPECT_EQ(info.size, 4 * kib);
        EXPECT_EQ(info.pool, pool->get());
        EXPECT_EQ(info.kind, pool->provider_info().kind);
        EXPECT_EQ(info.device, pool->provider_info().device);
    }
    auto pointer = sized<cistern_pointer_info>();
    EXPECT_OK(cistern_classify(ptr, &pointer));
    EXPECT_EQ(pointer.pool, pool->get());
    EXPECT_FALSE(is_live(base + 4 * kib));

    char *own = pool->alloc(4 * kib);
    EXPECT_OK(cistern_copy(own, base, 4 * kib));
    EXPECT_TRUE(holds(own, 4 * kib, 7));
    EXPECT_INVALID(cistern_copy(own, ptr, 4 * kib), {"past the end of its block"});

    void *start = base;
    EXPECT_FAILS(cistern_free(base), CISTERN_UNKNOWN_POINTER, {"imported", "cistern_ipc_close"});
    EXPECT_FAILS(cistern_free_async(base, nullptr), CISTERN_UNKNOWN_POINTER, {"imported"});
    EXPECT_FAILS(cistern_realloc(pool->get(), 8, 0, &start), CISTERN_UNKNOWN_POINTER, {"imported"});
    EXPECT_FAILS(cistern_ipc_can_export(ptr), CISTERN_UNSUPPORTED, {"imported"});
    EXPECT_FAILS(cistern_ipc_close(base), CISTERN_UNKNOWN_POINTER, {"not open"});
    EXPECT_FAILS(cistern_ipc_close(own), CISTERN_UNKNOWN_POINTER);
    EXPECT_OK(cistern_pool_reset(pool->get()));
    EXPECT_FAILS(pool->close(), CISTERN_BUSY, {"1 open import"});
    EXPECT_TRUE(holds(base, 4 * kib, 7));

    EXPECT_OK(cistern_ipc_close(ptr));
    EXPECT_FALSE(is_live(ptr));
    EXPECT_FAILS(cistern_ipc_close(ptr), CISTERN_UNKNOWN_POINTER);
    EXPECT_FAILS(cistern_fill(ptr, "x", 1, 1), CISTERN_UNKNOWN_POINTER);
}

TEST_P(Sharing, AFreedBlocksHandleIsStaleEvenFromTheCacheAndOnceItsAddressIsReused) {
    start_peer();
    void *stream = nullptr;
    ASSERT_OK(cistern_stream_create(pool->get(), &stream));
    const std::function<cistern_status(void *)> ways[]{
        cistern_free,
        [&](void *ptr) { return cistern_free_async(ptr, stream); },
        [&](void *ptr) { return cistern_realloc(pool->get(), 0, 0, &ptr); },
    };
    for (const size_t size : {size_t{256}, mib}) {
        char *kept = pool->alloc_on(stream, size);
        char *neighbour = peer->open(handle_of(kept));
        for (const auto &free_it : ways) {
            char *block = pool->alloc_on(stream, size);
            const cistern_ipc_handle handle = handle_of(block);
            peer->close(peer->open(handle));
            ASSERT_OK(free_it(block));
            EXPECT_TRUE(peer->refuses(handle, CISTERN_STALE, "freed"));
            const cistern_ipc_handle next = handle_of(pool->alloc_on(stream, size));
            EXPECT_TRUE(peer->refuses(handle, CISTERN_STALE, "freed"));
            peer->close(peer->open(next));
        }
        peer->close(neighbour);
    }
    ASSERT_OK(cistern_stream_destroy(pool->get(), stream));

    const cistern_ipc_handle before_reset = handle_of(pool->alloc(256));
    ASSERT_OK(cistern_pool_reset(pool->get()));
    EXPECT_TRUE(peer->refuses(before_reset, CISTERN_STALE, "freed"));
    ASSERT_OK(pool->close());
    EXPECT_TRUE(peer->refuses(before_reset, CISTERN_STALE, "closed its pool"));
}

TEST_P(Sharing, ARefusedFreeLeavesTheHandleGood) {
    char *block = pool->alloc(kib);
    const cistern_ipc_handle handle = handle_of(block + 256);
    EXPECT_FAILS(cistern_free(block + 256), CISTERN_UNKNOWN_POINTER);
    EXPECT_OK(try_import(*pool, handle));
    if (gpu != nullptr && !is_hardware()) {
        void *stream = gpu->create_stream();
        gpu->simulation()->fail_call(1);
        EXPECT_NE(cistern_free_async(block, stream), CISTERN_OK);
        EXPECT_OK(try_import(*pool, handle));
        require(cistern_stream_release(pool->get(), stream));
        gpu->destroy_stream(stream);
    }
    if (GetParam().keys == "pool=direct") {
        ASSERT_OK(cistern_region_pin(block, 1));
        EXPECT_FAILS(cistern_free(block), CISTERN_BUSY);
        EXPECT_OK(try_import(*pool, handle));
        char *other = pool->alloc(kib);
        const cistern_ipc_handle others = handle_of(other);
        EXPECT_FAILS(cistern_pool_reset(pool->get()), CISTERN_BUSY);
        EXPECT_OK(try_import(*pool, handle));
        EXPECT_EQ(try_import(*pool, others), is_live(other) ? CISTERN_OK : CISTERN_STALE);
        ASSERT_OK(cistern_region_unpin(block, 1));
    }
    ASSERT_OK(cistern_free(block));
    EXPECT_FAILS(try_import(*pool, handle), CISTERN_STALE);
}

TEST_P(Sharing, TheExportingProcessCanOpenItsOwnHandle) {
    const OpenPool other{spec()};
    char *block = pool->alloc_painted(3 * mib, 4);
    const cistern_ipc_handle handle = handle_of(block + 10);
    char *first = opened(*pool, handle);
    char *second = opened(other, handle);
    paint(first, 10, 5);
    EXPECT_TRUE(holds(second, 10, 5));
    EXPECT_TRUE(holds(block + 10, 10, 5));
    EXPECT_OK(cistern_ipc_close(first));
    ASSERT_OK(cistern_free(block));
    EXPECT_FAILS(try_import(other, handle), CISTERN_STALE);
    EXPECT_OK(cistern_ipc_close(second));
    EXPECT_FAILS(cistern_ipc_close(second), CISTERN_UNKNOWN_POINTER);
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(Sharing, TwoPoolsOfOneImporterKeepTheirOwnCounts) {
    start_peer();
    char *theirs = peer->alloc(mib);
    peer->paint(theirs, mib, 6);
    const cistern_ipc_handle handle = peer->handle_of(theirs);
    const OpenPool other{spec()};
    char *first = opened(*pool, handle);
    char *second = opened(other, handle);
    EXPECT_OK(cistern_ipc_close(second));
    EXPECT_EQ(other.held_after_trim(), 0U);
    EXPECT_TRUE(holds(first, mib, 6));
    EXPECT_OK(cistern_ipc_close(first));
    EXPECT_FAILS(cistern_ipc_close(first), CISTERN_UNKNOWN_POINTER);
}

TEST_P(Sharing, AnImportThatIsOpenOutlastsItsExportersFreeAndDeath) {
    start_peer();
    char *theirs = peer->alloc(mib);
    char *freed = opened(*pool, peer->handle_of(theirs));
    peer->free(theirs);
    char *again = opened(*pool, peer->handle_of(peer->alloc(mib)));
    EXPECT_OK(cistern_ipc_close(freed));
    EXPECT_TRUE(is_live(again));
    const cistern_ipc_handle cached = peer->handle_of(peer->alloc(kib));
    EXPECT_OK(try_import(*pool, cached));
    kill_peer();
    EXPECT_FAILS(try_import(*pool, cached), CISTERN_STALE, {"has ended"});
    EXPECT_OK(cistern_ipc_close(again));
}

TEST_P(Sharing, ABlockMadeOfMovedPagesIsSharedAndExportedOnesStayPut) {
    pool.emplace(tight_spec("shareable"));
    start_peer();
    constexpr size_t hole_bytes = 70 * mib;
    std::vector<char *> holes;
    std::vector<char *> kept;
    for (int index = 0; index < 4; ++index) {
        holes.push_back(pool->alloc(hole_bytes));
        char *block = pool->alloc(mib + 256);
        paint(block, kib, static_cast<uint8_t>(index + 1));
        kept.push_back(peer->open(handle_of(block)));
    }
    free_all(holes);
    char *large = pool->alloc(3 * hole_bytes);
    const bool has_pages = cistern_provider_supports(cistern_pool_provider(pool->get()),
                                                     CISTERN_FEATURE_PAGE_SHARING) == CISTERN_OK;
    EXPECT_EQ(pool->stats().moved_pages != 0, has_pages && GetParam().keys == "pool=heap");
    for (size_t at = 0; at < 3 * hole_bytes; at += mib)
        paint(large + at, 8, static_cast<uint8_t>(at / mib));
    char *theirs = peer->open(handle_of(large));
    for (size_t at = 0; at < 3 * hole_bytes; at += mib)
        ASSERT_TRUE(peer->holds(theirs + at, 8, static_cast<int>(at / mib)));
    peer->close(theirs);
    ASSERT_OK(cistern_free(large));
    ASSERT_OK(cistern_pool_trim(pool->get(), 0));
    for (size_t index = 0; index < kept.size(); ++index)
        EXPECT_TRUE(peer->holds(kept[index], kib, static_cast<int>(index + 1)));
}

TEST_P(Sharing, TenThousandRoundsLeaveDescriptorsAndMemoryFlat) {
    start_peer();
    const cistern_ipc_handle anchor = handle_of(pool->alloc(300));
    peer->open(anchor);
    const auto play = [&](int rounds) {
        for (int round = 0; round < rounds; ++round) {
            char *block = pool->alloc(round % 2 == 0 ? 300 : 3 * mib);
            peer->close(peer->open(handle_of(block)));
            require(cistern_free(block));
        }
        // Whether the last mappings are still cached is a matter of time.
        peer->trim();
        return std::tuple{own_usage(), peer->usage(), pool->stats().held_bytes};
    };
    const auto early = play(10);
    // One pair for each provider goes the whole way.
    const int rounds =
        GetParam().keys == "pool=heap" && GetParam().backend != Backend::simulated_hip5 ? 10'000
                                                                                        : 200;
    EXPECT_EQ(play(rounds), early);
}

TEST_P(SharingWithoutHardware, NothingIsUnmappedWhileOpenAndTheCacheThenShrinksToItsCap) {
    // Each block is one part, whatever the pair's pool.
    pool.emplace(gpu == nullptr ? "os,shareable,pool=direct" : gpu->spec("shareable,pool=direct"));
    for (const char *cap : {"ipc_cache_pages=1", "ipc_cache_bytes=3MiB"}) {
        start_peer(cap);
        char *x = pool->alloc_painted(2 * mib, 1);
        char *y = pool->alloc_painted(2 * mib, 2);
        char *first_slice = peer->open(handle_of(x));
        char *second_slice = peer->open(handle_of(x + mib));
        char *other = peer->open(handle_of(y));
        peer->close(first_slice);
        EXPECT_TRUE(peer->holds(second_slice, mib, 1));
        EXPECT_TRUE(peer->holds(other, mib, 2));
        peer->close(second_slice);
        EXPECT_EQ(peer->usage().shared_mappings, 2U);
        peer->close(other);
        EXPECT_EQ(peer->usage().shared_mappings, 1U);
        peer->trim();
        EXPECT_EQ(peer->usage().shared_mappings, 0U);
    }
}

TEST_P(SharingWithoutHardware, KillingTheImporterAtAnyStepLeavesTheExporterWhole) {
    char *block = pool->alloc_painted(3 * mib, 8);
    const cistern_ipc_handle handle = handle_of(block);
    ASSERT_OK(try_import(*pool, handle));
    const Usage before = own_usage();
    for (int step = 0; step < 6; ++step) {
        start_peer();
        char *theirs = step >= 1 ? peer->open(handle) : nullptr;
        if (step >= 2) peer->close(theirs);
        if (step >= 3) peer->must({.order = Order::open_for_ever, .handle = handle});
        std::this_thread::sleep_for(std::chrono::microseconds{step * 370});
        kill_peer();
    }
    start_peer();
    EXPECT_TRUE(peer->holds(peer->open(handle), 3 * mib, 8));
    peer.reset();
    EXPECT_TRUE(comes_to(before));
    ASSERT_OK(cistern_free(block));
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(SharingWithoutHardware, KillingTheExporterAtAnyStepLeavesTheImporterWhole) {
    const Usage before = own_usage();
    for (int step = 0; step < 7; ++step) {
        start_peer();
        char *theirs = peer->alloc(3 * mib);
        const cistern_ipc_handle handle = peer->handle_of(theirs);
        char *ptr = step == 1 || step == 2 ? opened(*pool, handle) : nullptr;
        if (step == 2) peer->free(theirs);
        if (step == 3) {
            ASSERT_OK(try_import(*pool, handle));
        }
        std::optional<Background> importer;
        if (step > 3) {
            importer.emplace([&] {
                const cistern_status status = try_import(*pool, handle);
                EXPECT_TRUE(status == CISTERN_OK || status == CISTERN_STALE)
                    << cistern_last_error();
                require(cistern_pool_trim(pool->get(), 0));
            });
        }
        kill_peer();
        importer.reset();
        peer.reset();
        EXPECT_FAILS(try_import(*pool, handle), CISTERN_STALE);
        EXPECT_OK(cistern_ipc_close(ptr));
        EXPECT_TRUE(soon([&] {
            const Usage after = own_usage();
            return after.descriptors == before.descriptors &&
                   after.shared_mappings == before.shared_mappings;
        })) << "at step "
            << step;
    }
    EXPECT_TRUE(holds(pool->alloc_painted(mib, 9), mib, 9));
}

TEST_P(Sharing, ThreadsExportOpenCloseFreeAndTrimAtOnce) {
    const OpenPool importer{spec("ipc_cache_pages=2")};
    std::atomic<char *> seen{nullptr};
    const Background onlooker{[&] { (void)is_live(seen); }};
    on_threads(3, [&](size_t thread) {
        std::mt19937 random{static_cast<unsigned>(thread)};
        for (int round = 0; round < (is_hardware() ? 30 : 150); ++round) {
            const auto value = static_cast<uint8_t>(random());
            char *block = pool->alloc(size_t{256} << random() % 15);
            paint(block, 256, value);
            const cistern_ipc_handle handle = handle_of(block);
            char *ptr = seen = opened(importer, handle);
            EXPECT_TRUE(holds(ptr, 256, value));
            require(cistern_ipc_close(ptr));
            require(cistern_free(block));
            EXPECT_FAILS(try_import(importer, handle), CISTERN_STALE);
            if (random() % 8 == 0)
                require(cistern_pool_trim(random() % 2 == 0 ? pool->get() : importer.get(), 0));
        }
    });
}

std::vector<Pair> every_backing(std::optional<Backend> backend) {
    return {{backend, "pool=heap"},
            {backend, "pool=heap,backing=stable"},
            {backend, "pool=heap,backing=native"},
            {backend, "pool=direct"}};
}

std::vector<Pair> one_pair(Backend backend) {
    return {{backend, "pool=heap"}};
}

#define SHARES_ON_HARDWARE(name, pairs) \
    INSTANTIATE_TEST_SUITE_P(name, Sharing, testing::ValuesIn(pairs))
#define SHARES(name, pairs)          \
    SHARES_ON_HARDWARE(name, pairs); \
    INSTANTIATE_TEST_SUITE_P(name, SharingWithoutHardware, testing::ValuesIn(pairs))

SHARES(Os, every_backing({}));
SHARES(SimulatedCuda, every_backing(Backend::simulated_cuda));
SHARES(SimulatedTop,
       std::vector<Pair>({{Backend::simulated_cuda, "pool=heap", {.top_addresses = true}},
                          {Backend::simulated_level_zero, "pool=heap", {.top_addresses = true}}}));
SHARES(SimulatedHip5, one_pair(Backend::simulated_hip5));
SHARES(SimulatedHip6, one_pair(Backend::simulated_hip6));
SHARES(SimulatedLevelZero, one_pair(Backend::simulated_level_zero));
SHARES_ON_HARDWARE(RealCuda, every_backing(Backend::real_cuda));
SHARES_ON_HARDWARE(HipOverCuda, one_pair(Backend::hip_over_cuda));
SHARES_ON_HARDWARE(RealHip, one_pair(Backend::real_hip));
SHARES_ON_HARDWARE(RealLevelZero, one_pair(Backend::real_level_zero));

}  // namespace
}  // namespace cistern::test
