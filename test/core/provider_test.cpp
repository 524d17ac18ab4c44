// Providers made apart from their pools, and what a pool takes from one.
#include <unistd.h>

#include "test/support/mock_provider.hpp"

namespace cistern::test {
namespace {

cistern_provider *create(const char *spec, const cistern_provider_setup *setup = nullptr) {
    cistern_provider *provider = nullptr;
    require(cistern_provider_create(spec, setup, &provider));
    return provider;
}

TEST(Provider, TheHostDescribesItself) {
    const OpenPool pool("os");
    const cistern_provider_info info = pool.provider_info();
    EXPECT_STREQ(info.name, "os");
    EXPECT_NE(info.device_name, nullptr);
    EXPECT_STREQ(info.driver_path, "");
    EXPECT_EQ(info.driver_route, CISTERN_ROUTE_NONE);
    EXPECT_EQ(info.kind, CISTERN_MEMORY_HOST);
    EXPECT_EQ(info.device, -1);
    EXPECT_EQ(info.flags & CISTERN_PROVIDER_SHARED_MAPPING, 0U);
    EXPECT_LE(info.total_bytes,
              static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)));

    cistern_provider *provider = cistern_pool_provider(pool.get());
    size_t available_bytes = 0;
    EXPECT_OK(cistern_provider_available(provider, &available_bytes));
    EXPECT_GT(available_bytes, 0U);
    EXPECT_LE(available_bytes, info.total_bytes);
    EXPECT_OK(cistern_provider_supports(provider, CISTERN_FEATURE_VIRTUAL_MEMORY));
    EXPECT_FAILS(cistern_provider_supports(provider, CISTERN_FEATURE_STREAMS), CISTERN_UNSUPPORTED);
    EXPECT_FAILS(cistern_provider_supports(provider, static_cast<cistern_feature>(99)),
                 CISTERN_UNSUPPORTED);
}

TEST(Provider, LivesUntilItsCreatorAndEveryPoolLetGo) {
    const Mock mock;
    cistern_provider *provider = create("mock");
    OpenPool heap(provider, nullptr);
    OpenPool direct(provider, "pool=direct, limit=1G");
    EXPECT_EQ(cistern_pool_provider(heap.get()), provider);
    EXPECT_EQ(direct.stats().limit_bytes, gib);
    cistern_provider_release(provider);
    EXPECT_OK(heap.close());
    EXPECT_EQ(mock.instances, 1);
    EXPECT_OK(cistern_free(direct.alloc_painted(mib, 1)));
    EXPECT_OK(direct.close());
    EXPECT_EQ(mock.instances, 0);
}

TEST(Provider, BorrowedFromAPoolServesASecondPoolThatOutlivesIt) {
    const Mock mock;
    OpenPool first("mock");
    const OpenPool second(cistern_pool_provider(first.get()), "");
    EXPECT_OK(first.close());
    EXPECT_TRUE(holds(second.alloc_painted(100, 3), 100, 3));
    EXPECT_EQ(mock.instances, 1);
}

TEST(Provider, AndItsPoolEachTakeOnlyTheirOwnKeys) {
    const Mock mock;
    cistern_provider *provider = create("mock,mode=quick");
    cistern_provider *other = provider;
    EXPECT_INVALID(cistern_provider_create("mock,limit=1G", nullptr, &other), {"limit"});
    EXPECT_EQ(other, nullptr);
    cistern_pool *pool = nullptr;
    EXPECT_INVALID(cistern_pool_create(provider, "mode=slow", &pool), {"mode"});
    EXPECT_INVALID(cistern_pool_create(nullptr, nullptr, &pool));
    cistern_provider_release(provider);
}

TEST(Provider, ThatFailsToStartPassesOnItsStatusAndReason) {
    Mock mock;
    mock.create_status = CISTERN_DRIVER_ERROR;
    EXPECT_FAILS(try_open("mock"), CISTERN_DRIVER_ERROR, {"switched off"});
    mock.create_status = CISTERN_OK;
    EXPECT_OK(try_open("mock"));
}

TEST(Provider, ThatDescribesNonsenseIsRefused) {
    Mock mock;
    mock.granularity_bytes = 3 * kib;
    EXPECT_NE(try_open("mock"), CISTERN_OK);
    mock.granularity_bytes = 4 * kib;
    mock.kind = CISTERN_MEMORY_UNKNOWN;
    EXPECT_NE(try_open("mock"), CISTERN_OK);
}

TEST(Provider, ThatBreaksItsAlignmentGetsTheMemoryBackAndTheBlame) {
    Mock mock;
    for (const char *spec : {"mock", "mock,pool=direct"}) {
        const OpenPool pool{spec};
        void *ptr = nullptr;
        mock.shift_bytes = 8;
        EXPECT_FAILS(cistern_alloc(pool.get(), mib, 0, &ptr), CISTERN_DRIVER_ERROR,
                     {"not aligned to the 4096"});
        EXPECT_EQ(mock.given_bytes, 0U);
        EXPECT_EQ(pool.stats().peak_held_bytes, 0U);
        mock.shift_bytes = 0;
        EXPECT_TRUE(holds(pool.alloc_painted(mib, 1), mib, 1));
    }
}

TEST(Provider, IsNeverAskedForASizeOffItsAlignment) {
    const Mock mock;
    const OpenPool pool{"mock"};
    for (const size_t size : {size_t{0}, 6 * kib}) {
        void *ptr = nullptr;
        EXPECT_INVALID(mock.services->segment_alloc(pool.get(), size, CISTERN_SOURCE_ANY, &ptr),
                       {"alignment of 4096"});
    }
    EXPECT_EQ(mock.memory_calls, 0U);
}

TEST(Provider, SeesAsMuchOfTheSetupAsTheCallerKnows) {
    Mock mock;
    auto setup = sized<cistern_provider_setup>();
    setup.context = &mock;
    setup.device = &setup;
    cistern_provider_release(create("mock", &setup));
    EXPECT_EQ(mock.setup.device, &setup);

    setup.struct_size = offsetof(cistern_provider_setup, device);
    cistern_provider_release(create("mock", &setup));
    EXPECT_EQ(mock.setup.context, &mock);
    EXPECT_EQ(mock.setup.device, nullptr);

    cistern_provider_release(create("mock"));
    EXPECT_EQ(mock.setup.context, nullptr);

    setup.struct_size = 0;
    cistern_provider *provider = nullptr;
    EXPECT_INVALID(cistern_provider_create("mock", &setup, &provider), {"struct_size"});
}

TEST(Provider, TakesASetupFromALaterReleaseOnlyIfItAsksNothingNew) {
    const Mock mock;
    struct {
        cistern_provider_setup known;
        uint64_t added;
    } setup{};
    setup.known.struct_size = sizeof setup;
    cistern_provider_release(create("mock", &setup.known));

    cistern_provider *provider = nullptr;
    setup.added = uint64_t{1} << 63;
    EXPECT_FAILS(cistern_provider_create("mock", &setup.known, &provider), CISTERN_VERSION_MISMATCH,
                 {"setup", "later release"});
    setup.known.struct_size = SIZE_MAX;
    EXPECT_INVALID(cistern_provider_create("mock", &setup.known, &provider), {"struct_size"});
}

TEST(Limit, UnderTheGranularityFailsAtOpen) {
    const Mock mock;
    EXPECT_INVALID(try_open("mock,limit=65535"), {"limit", "64.0 KiB"});
    EXPECT_INVALID(try_open("mock,limit=0"), {"limit"});
    EXPECT_OK(try_open("mock,limit=65536"));
}

TEST(Limit, BelongsToThePoolNotToItsProvider) {
    const OpenPool first("os,limit=4MiB");
    const OpenPool second(cistern_pool_provider(first.get()), "limit=8MiB");
    EXPECT_EQ(first.exhaust(mib).size(), 4U);
    EXPECT_EQ(second.exhaust(mib).size(), 8U);
}

class PoolOnMock : public testing::TestWithParam<const char *> {
protected:
    PoolOnMock() { mock.has_virtual_memory = true; }
    Mock mock;
};

TEST_P(PoolOnMock, TakesNothingBeforeItsFirstUse) {
    const OpenPool pool(GetParam());
    EXPECT_EQ(pool.held_after_trim(), 0U);
    EXPECT_OK(cistern_pool_reset(pool.get()));
    EXPECT_EQ(mock.memory_calls, 0U);
}

TEST_P(PoolOnMock, HoldsExactlyWhatItsProviderGave) {
    const OpenPool pool(GetParam());
    for (const size_t size : {size_t{1}, 70 * kib, 45 * mib, 3 * mib}) {
        char *block = pool.alloc(size);
        pool.alloc(size);
        EXPECT_OK(cistern_free(block));
        EXPECT_EQ(pool.stats().held_bytes, mock.given_bytes);
    }
    const size_t held_bytes = pool.held_after_trim();
    EXPECT_EQ(held_bytes, mock.given_bytes);
}

TEST_P(PoolOnMock, GivesBackIdleMemoryAndRetriesAtTheExactSizeBeforeFailing) {
    mock.capacity_bytes = 9 * mib + 64 * kib;
    const OpenPool pool(GetParam());
    free_all(pool.exhaust(40 * kib));
    EXPECT_OK(cistern_free(pool.alloc_painted(mock.capacity_bytes, 1)));
    void *ptr = nullptr;
    EXPECT_FAILS(cistern_alloc(pool.get(), mock.capacity_bytes + 1, 0, &ptr),
                 CISTERN_OUT_OF_MEMORY);
    EXPECT_EQ(pool.stats().held_bytes, mock.given_bytes);
}

INSTANTIATE_TEST_SUITE_P(, PoolOnMock,
                         testing::Values("mock", "mock,backing=native", "mock,pool=direct"));

TEST(Backing, NativeLeavesVirtualMemoryAlone) {
    Mock mock;
    mock.has_virtual_memory = true;
    const OpenPool native("mock,backing=native");
    native.alloc(mib);
    EXPECT_EQ(mock.reserved_bytes, 0U);
    const OpenPool paged("mock");
    paged.alloc(mib);
    EXPECT_EQ(mock.mapped_bytes, paged.stats().held_bytes);
}

}  // namespace
}  // namespace cistern::test
