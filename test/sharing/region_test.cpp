// What a cache of network registrations needs: regions, their callbacks, pins and dma-bufs.
#include <unistd.h>

#include <map>
#include <mutex>
#include <random>

#include "test/conformance/fixture.hpp"
#include "test/support/mock_provider.hpp"

namespace cistern::test {
namespace {

cistern_region_info region_at(const void *ptr) {
    auto info = sized<cistern_region_info>();
    require(cistern_region_query(ptr, &info));
    return info;
}

// Keeps what the callbacks say is mapped.
class Network {
public:
    Network() { require(cistern_region_add_callback(hear, this)); }
    Network(const Network &) = delete;
    ~Network() { cistern_region_remove_callback(hear, this); }

    // The ids of what lies in the range, which must have no gap.
    std::vector<uint64_t> ids_in(const void *base, size_t size) {
        const std::lock_guard lock{mutex_};
        std::vector<uint64_t> ids;
        for (uintptr_t at = address_of(base); at < address_of(base) + size;
             at += mapped_.at(at).size)
            ids.push_back(mapped_.at(at).id);
        return ids;
    }

    bool covers(const cistern_region_info &region) {
        try {
            return !ids_in(region.base, region.size).empty();
        } catch (const std::out_of_range &) {
            return false;
        }
    }

    [[nodiscard]] bool empty() const { return mapped_.empty(); }

private:
    static void hear(cistern_region_event event, const cistern_region_info *region, void *self) {
        auto &network = *static_cast<Network *>(self);
        const std::lock_guard lock{network.mutex_};
        // The memory is there at both events.
        if (region->kind == CISTERN_MEMORY_HOST) (void)*static_cast<volatile char *>(region->base);
        if (event == CISTERN_REGION_MAPPED) {
            EXPECT_TRUE(network.mapped_.emplace(address_of(region->base), *region).second);
        } else {
            EXPECT_EQ(network.mapped_.extract(address_of(region->base)).mapped().id, region->id);
        }
    }

    std::mutex mutex_;
    std::map<uintptr_t, cistern_region_info> mapped_;
};

class Regions : public EveryPool {
protected:
    [[nodiscard]] bool is_direct() const { return GetParam().keys == "pool=direct"; }

    // A large block, of which the pool has had to move pages where it can.
    [[nodiscard]] char *alloc_from_holes() const {
        std::vector<char *> holes;
        for (int index = 0; index < 4; ++index) {
            holes.push_back(pool->alloc(70 * mib));
            pool->alloc(mib);
        }
        free_all(holes);
        return pool->alloc(140 * mib);
    }
};

TEST_P(Regions, HoldTheWholeBlockAndHaveIdsThatFollowTheirPages) {
    Network network;
    pool.emplace(tight_spec());
    std::mt19937 random{7};
    std::map<char *, uint64_t> live;
    std::map<uint64_t, std::vector<uint64_t>> pages_by_id;
    std::map<std::vector<uint64_t>, uint64_t> id_by_pages;
    for (int round = 0; round < 400; ++round) {
        const size_t size = (size_t{300} << random() % 19) + random() % 1000;
        char *block = pool->alloc(size);
        const cistern_region_info region = region_at(block + size / 2);
        ASSERT_LE(region.base, block);
        ASSERT_LE(block + size, static_cast<char *>(region.base) + region.size);
        EXPECT_EQ(region.pool, pool->get());
        EXPECT_EQ(region.kind, block_at(block).kind);
        EXPECT_EQ(region.device, block_at(block).device);
        const std::vector<uint64_t> pages = network.ids_in(region.base, region.size);
        ASSERT_EQ(pages_by_id.try_emplace(region.id, pages).first->second, pages);
        ASSERT_EQ(id_by_pages.try_emplace(pages, region.id).first->second, region.id);
        if (pages.size() == 1) {
            EXPECT_EQ(region.id, pages.front());
        }
        live[block] = region.id;
        if (live.size() > 12) {
            const auto victim =
                live.extract(std::next(live.begin(), static_cast<int>(random() % live.size())));
            EXPECT_EQ(region_at(victim.key()).id, victim.mapped());
            ASSERT_OK(cistern_free(victim.key()));
        }
        if (random() % 40 == 0) {
            ASSERT_OK(cistern_pool_trim(pool->get(), 0));
        }
    }
    pool.reset();
    EXPECT_TRUE(network.empty());
}

TEST_P(Regions, APinOutlastsItsBlockAndHoldsOffTrimsAndMoves) {
    Network network;
    pool.emplace(tight_spec());
    for (const bool is_moved : {false, true}) {
        char *block = is_moved ? alloc_from_holes() : pool->alloc(70 * mib);
        const size_t size = block_at(block).size;
        const cistern_region_info region = region_at(block);
        const std::vector<uint64_t> pages = network.ids_in(region.base, region.size);
        ASSERT_OK(cistern_region_pin(block, size));
        ASSERT_OK(cistern_region_pin(block + 1, size - 1));
        if (is_direct()) {
            EXPECT_FAILS(cistern_free(block), CISTERN_BUSY, {"pinned"});
            EXPECT_TRUE(is_live(block));
        } else {
            pool->alloc(mib);
            ASSERT_OK(cistern_free(block));
            pool->alloc(300 * mib);
            ASSERT_OK(cistern_pool_reset(pool->get()));
        }
        ASSERT_OK(cistern_region_unpin(block + 1, size - 1));
        EXPECT_GE(pool->held_after_trim(), size);
        EXPECT_EQ(network.ids_in(region.base, region.size), pages);
        EXPECT_FAILS(pool->close(), CISTERN_BUSY, {"pinned"});

        ASSERT_OK(cistern_region_unpin(block, size));
        EXPECT_INVALID(cistern_region_unpin(block, size), {"not all pinned"});
        ASSERT_OK(cistern_pool_reset(pool->get()));
        EXPECT_EQ(pool->held_after_trim(), 0U);
        EXPECT_FALSE(network.covers(region));
    }
}

TEST(Pins, AreFoundUnderAPoolThatHasSinceDrawnOnTheBlocksMemory) {
    const OpenPool outer{"os,debug=off"};
    char *block = outer.alloc(8 * mib);
    ASSERT_OK(cistern_region_pin(block, mib));
    ASSERT_OK(cistern_free(block));
    Mock mock;
    mock.source = outer.get();
    const OpenPool inner{"mock,pool=direct,debug=off"};
    ASSERT_EQ(inner.alloc(8 * mib), block);
    EXPECT_OK(cistern_region_unpin(block, mib));
    EXPECT_INVALID(cistern_region_unpin(block, mib), {"has no pin"});
}

TEST_P(Regions, RefuseWhatIsInNoLiveBlock) {
    auto info = sized<cistern_region_info>();
    char *block = pool->alloc(kib);
    EXPECT_INVALID(cistern_region_pin(block + 1, block_at(block).size), {"past the end"});
    EXPECT_INVALID(cistern_region_unpin(block, SIZE_MAX));
    EXPECT_INVALID(cistern_region_unpin(&info, 1));
    EXPECT_INVALID(cistern_region_query(block, nullptr), {"info is NULL"});
    EXPECT_INVALID(cistern_region_add_callback(nullptr, nullptr), {"callback is NULL"});
    EXPECT_OK(cistern_region_pin(nullptr, 0));
    ASSERT_OK(cistern_free(block));
    EXPECT_FAILS(cistern_region_query(block, &info), CISTERN_UNKNOWN_POINTER);
    EXPECT_FAILS(cistern_region_query(&info, &info), CISTERN_UNKNOWN_POINTER);
    EXPECT_FAILS(cistern_region_pin(block, 1), CISTERN_UNKNOWN_POINTER);
}

TEST_P(Regions, OneThatTheDriverWillNotUnmapComesBackUnderANewId) {
    if (gpu == nullptr || gpu->simulation() == nullptr)
        GTEST_SKIP() << "it needs a driver that can fail";
    Network network;
    pool.emplace(spec());
    for (size_t nth = 1;; ++nth) {
        char *block = pool->alloc(3 * mib);
        gpu->simulation()->fail_call(nth);
        const cistern_status freed = cistern_free(block);
        (void)cistern_pool_trim(pool->get(), 0);
        const bool has_failed = !gpu->simulation()->failed_call().empty();
        gpu->simulation()->fail_call(0);
        if (freed == CISTERN_OK) block = pool->alloc(3 * mib);
        ASSERT_TRUE(network.covers(region_at(block))) << nth;
        ASSERT_OK(cistern_free(block));
        ASSERT_EQ(pool->held_after_trim(), 0U);
        ASSERT_TRUE(network.empty());
        if (!has_failed) break;
    }
}

TEST_P(Regions, GiveADmaBufWhereTheDriverHasOne) {
    pool.emplace(spec("shareable"));
    pool->alloc(mib);
    char *block = pool->alloc(30 * mib);
    int descriptor = 0;
    size_t offset = 0;
    const cistern_status status = cistern_region_export_dma_buf(block + 5, &descriptor, &offset);
    if (cistern_provider_supports(cistern_pool_provider(pool->get()), CISTERN_FEATURE_DMA_BUF) !=
        CISTERN_OK) {
        EXPECT_FAILS(status, CISTERN_UNSUPPORTED);
        EXPECT_EQ(descriptor, -1);
        return;
    }
    ASSERT_OK(status);
    const cistern_region_info region = region_at(block);
    EXPECT_EQ(offset, address_of(block + 5) - address_of(region.base));
    EXPECT_GE(static_cast<size_t>(lseek(descriptor, 0, SEEK_END)), region.size);
    EXPECT_EQ(close(descriptor), 0);
}

std::vector<Pair> pairs_on(std::optional<Backend> backend) {
    return {
        {backend, "pool=heap"}, {backend, "pool=heap,backing=native"}, {backend, "pool=direct"}};
}

INSTANTIATE_TEST_SUITE_P(Os, Regions, testing::ValuesIn(pairs_on({})));
INSTANTIATE_TEST_SUITE_P(RealLevelZero, Regions,
                         testing::ValuesIn(pairs_on(Backend::real_level_zero)));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, Regions,
                         testing::ValuesIn(pairs_on(Backend::simulated_cuda)));
INSTANTIATE_TEST_SUITE_P(RealHip, Regions, testing::ValuesIn(pairs_on(Backend::real_hip)));
INSTANTIATE_TEST_SUITE_P(SimulatedOthers, Regions,
                         testing::Values(Pair{Backend::simulated_hip5, "pool=heap"},
                                         Pair{Backend::simulated_hip7, "pool=heap"},
                                         Pair{Backend::simulated_level_zero, "pool=heap"}));
INSTANTIATE_TEST_SUITE_P(RealCuda, Regions, testing::ValuesIn(pairs_on(Backend::real_cuda)));

}  // namespace
}  // namespace cistern::test
