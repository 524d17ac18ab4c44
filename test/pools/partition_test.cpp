// Partitions: their blocks serve only each other, and come back at the addresses that they had.
#include <filesystem>
#include <map>
#include <random>

#include "test/support/gpu_pool.hpp"
#include "test/support/invariants.hpp"

namespace cistern::test {
namespace {

struct PartitionCase {
    std::optional<Backend> backend;
    const char *keys;
    const char *name;
};

void PrintTo(const PartitionCase &which, std::ostream *out) {
    *out << which.name;
}

class Partitioned : public testing::TestWithParam<PartitionCase> {
protected:
    void SetUp() override {
        if (const std::optional<Backend> backend = GetParam().backend) {
            gpu = open_gpu(*backend);
            if (gpu == nullptr) GTEST_SKIP() << "no such GPU here";
        }
        pool.emplace(gpu == nullptr ? std::string{"os,"} + GetParam().keys
                                    : gpu->spec(GetParam().keys));
        require(cistern_partition_create(pool->get(), &partition));
    }

    void TearDown() override {
        release();
        pool.reset();
        if (gpu != nullptr) expect_driver_left_clean(*gpu);
    }

    void release() { cistern_partition_release(std::exchange(partition, nullptr)); }

    char *take(size_t size) const {
        void *block = nullptr;
        require(cistern_partition_alloc(partition, size, 0, &block));
        return static_cast<char *>(block);
    }

    [[nodiscard]] cistern_status restore(char *block, size_t size) const {
        return cistern_partition_restore(partition, size, 0, block);
    }

    [[nodiscard]] static bool has(std::string_view key) {
        return std::string_view{GetParam().keys}.find(key) != std::string_view::npos;
    }

    std::unique_ptr<Gpu> gpu;
    std::optional<OpenPool> pool;
    cistern_partition *partition = nullptr;
};

TEST_P(Partitioned, AFreedBlockServesThePartitionAloneAndKeepsItsContents) {
    for (const size_t size : {size_t{700}, 5 * mib}) {
        char *block = take(size);
        paint(block, size, 1);
        ASSERT_OK(cistern_free(block));
        EXPECT_FALSE(is_live(block));
        EXPECT_GE(pool->held_after_trim(), size);
        ASSERT_OK(cistern_free(pool->alloc_painted(size, 2)));
        ASSERT_OK(restore(block, size));
        EXPECT_TRUE(holds(block, size, 1));
        ASSERT_OK(cistern_free(block));
        const size_t held_bytes = cistern_pool_held_bytes(pool->get());
        for (int round = 0; round < 100; ++round) ASSERT_OK(cistern_free(take(size)));
        EXPECT_EQ(pool->stats().held_bytes, held_bytes);
    }
    EXPECT_FAILS(pool->close(), CISTERN_BUSY, {"partition"});
    release();
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(Partitioned, LiveBlocksOutlastTheRelease) {
    const std::vector blocks{take(300), take(300), take(3 * mib)};
    for (char *block : blocks) paint(block, 300, 4);
    release();
    EXPECT_NE(pool->held_after_trim(), 0U);
    for (const char *block : blocks) EXPECT_TRUE(holds(block, 300, 4));
    free_all(blocks);
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(Partitioned, OnlyItsOwnIdleMemoryCanBeRestored) {
    for (const size_t size : {size_t{512}, 3 * mib}) {
        char *live = take(size);
        EXPECT_FAILS(restore(live, size), CISTERN_BUSY, {"no idle block"});
        char *theirs = pool->alloc(size);
        EXPECT_FAILS(restore(theirs, size), CISTERN_BUSY, {"no idle block"});
        ASSERT_OK(cistern_free(live));
        EXPECT_FAILS(restore(live, gib), CISTERN_BUSY, {"no idle block"});
        EXPECT_FAILS(restore(live + 8, size), CISTERN_BUSY, {"no idle block"});
        EXPECT_OK(restore(live, size));
    }
    char local = 0;
    EXPECT_FAILS(restore(&local, 1), CISTERN_UNKNOWN_POINTER, {"not in the pool"});
    EXPECT_INVALID(restore(&local, 0), {"size 0"});
    EXPECT_INVALID(cistern_partition_restore(nullptr, 1, 0, &local), {"partition"});
}

TEST_P(Partitioned, ASuspendKeepsItsIdleMemoryAndASavePassesOverThat) {
    if (has("native")) GTEST_SKIP() << "plain allocations cannot be suspended";
    const std::map<char *, size_t> idle{{take(2000), 2000}, {take(7 * mib), 7 * mib}};
    for (const auto &[block, size] : idle) paint(block, size, 6);
    for (const auto &[block, size] : idle) ASSERT_OK(cistern_free(block));
    ASSERT_OK(cistern_pool_suspend(pool->get(), nullptr));
    ASSERT_OK(cistern_pool_resume(pool->get(), nullptr));

    const std::string path =
        testing::TempDir() + "partition" + std::to_string(std::random_device{}());
    ASSERT_OK(cistern_pool_save(pool->get(), path.c_str(), nullptr));
    EXPECT_LT(std::filesystem::file_size(path), mib);
    std::filesystem::remove(path);
    for (const auto &[block, size] : idle) {
        ASSERT_OK(restore(block, size));
        EXPECT_TRUE(holds(block, size, 6));
    }
}

// As graphs for ever larger batches, with other work between their captures.
TEST_P(Partitioned, BlocksThatGrowHoldLittleMoreThanTheLargest) {
    if (gpu == nullptr || *GetParam().keys != '\0' || gpu->provider_name() != "cuda")
        GTEST_SKIP() << "it takes pages that can be mapped twice";
    constexpr size_t step = 3 * mib + 4 * kib;
    for (size_t batch = 1; batch <= 32; ++batch) {
        pool->alloc(100 * kib);
        free_all({take(batch * step), take(4 * batch * step)});
    }
    EXPECT_LE(pool->stats().peak_held_bytes, 32 * step * 5 * 11 / 10);
}

// A tree of graphs: each starts from the blocks that were live at the end of some earlier one.
TEST_P(Partitioned, AnyEarlierSetOfBlocksComesBackAndNoTwoShareAByte) {
    using Blocks = std::map<char *, size_t>;
    std::mt19937 random{21};
    std::vector<Blocks> states(1);
    Blocks live;
    std::vector<char *> others;
    for (size_t graph = 0; graph < 120 && !HasFailure(); ++graph) {
        for (const auto &[block, size] : live) ASSERT_OK(cistern_free(block));
        live = states[random() % states.size()];
        for (const auto &[block, size] : live) ASSERT_OK(restore(block, size));
        for (int step = 0; step < 6; ++step) {
            const size_t size =
                8 + random() % (random() % 2 == 0 ? 70 * kib : (graph + 1) * 256 * kib);
            live[take(size)] = size;
            if (live.size() <= 2 + random() % 5) continue;
            const auto gone =
                std::next(live.begin(), static_cast<ptrdiff_t>(random() % live.size()));
            ASSERT_OK(cistern_free(gone->first));
            live.erase(gone);
        }
        states.push_back(live);
        others.push_back(pool->alloc(1 + random() % (4 * mib)));
        if (others.size() > 4) require(cistern_free(others[others.size() - 5]));
        if (graph % 16 == 0) require(cistern_pool_trim(pool->get(), 0));

        unsigned char value = 0;
        for (const auto &[block, size] : live) {
            paint(block, 4, ++value);
            paint(block + size - 4, 4, value);
        }
        value = 0;
        for (const auto &[block, size] : live)
            EXPECT_TRUE(holds(block, 4, ++value) && holds(block + size - 4, 4, value));
        if (!has("debug")) {
            EXPECT_STREQ(broken_invariant_of(pool->get()), nullptr);
        }
    }
}

INSTANTIATE_TEST_SUITE_P(
    , Partitioned,
    testing::Values(PartitionCase{std::nullopt, "debug=off", "Host"},
                    PartitionCase{Backend::simulated_cuda, "", "SimulatedCuda"},
                    PartitionCase{Backend::simulated_cuda, "backing=native", "SimulatedCudaPlain"},
                    PartitionCase{Backend::simulated_cuda, "backing=native,split=off",
                                  "SimulatedCudaUnsplit"},
                    PartitionCase{Backend::simulated_cuda, "debug=on", "SimulatedCudaDebugged"},
                    PartitionCase{Backend::real_cuda, "", "RealCuda"}),
    testing::PrintToStringParamName());

TEST(Partition, MakesOnlySoManyAliasesAndPushesNoOthersOut) {
    const auto gpu = open_gpu(Backend::simulated_cuda);
    const OpenPool pool{gpu->spec()};
    cistern_partition *partition = nullptr;
    require(cistern_partition_create(pool.get(), &partition));
    std::mt19937 random{5};
    std::vector<void *> blocks(60);
    const auto moves_in = [&](size_t steps) {
        const size_t before = pool.stats().moved_pages;
        for (size_t step = 0; step < steps; ++step) {
            void *&block = blocks[random() % blocks.size()];
            require(cistern_free(block));
            require(cistern_partition_alloc(partition, (4 + random() % (20 + step / 50)) * mib, 0,
                                            &block));
        }
        return pool.stats().moved_pages - before;
    };
    EXPECT_GT(moves_in(6000), 1000U);
    EXPECT_EQ(moves_in(6000), 0U);

    const auto moves_in_a_pass = [&] {
        const size_t before = pool.stats().moved_pages;
        const std::vector parts = pool.alloc_many(8, 500 * mib);
        free_all({parts[0], parts[2], parts[4], parts[6]});
        free_all(
            {pool.alloc(900 * mib), pool.alloc(950 * mib), parts[1], parts[3], parts[5], parts[7]});
        return pool.stats().moved_pages - before;
    };
    EXPECT_GT(moves_in_a_pass() + moves_in_a_pass(), 0U);
    EXPECT_EQ(moves_in_a_pass(), 0U);
    cistern_partition_release(partition);
}

TEST(Partition, NeedsAHeapWithNoFallback) {
    const auto gpu = open_gpu(Backend::simulated_cuda);
    for (const char *keys : {"pool=direct", "fallback=managed"}) {
        cistern_partition *partition = nullptr;
        EXPECT_FAILS(cistern_partition_create(OpenPool{gpu->spec(keys)}.get(), &partition),
                     CISTERN_UNSUPPORTED, {"pool=heap"});
    }
}

std::vector<cistern_region_info> regions_of(const OpenPool &pool, const void *ptr = nullptr,
                                            size_t size = SIZE_MAX) {
    std::vector<cistern_region_info> regions;
    require(cistern_region_walk(
        pool.get(), ptr, size,
        [](const cistern_region_info *region, void *all) {
            static_cast<decltype(regions) *>(all)->push_back(*region);
        },
        &regions));
    return regions;
}

TEST(UnsplitPool, GivesEachBlockASegmentOfItsOwn) {
    EXPECT_INVALID(try_open("os,split=off"), {"backing=native"});
    const OpenPool pool{"os,backing=native,split=off,debug=off"};
    ASSERT_OK(cistern_free(pool.alloc(8 * mib)));
    for (const size_t size : {size_t{100}, size_t{100}, 3 * mib}) {
        char *block = pool.alloc(size);
        const std::vector regions = regions_of(pool, block, size);
        ASSERT_EQ(regions.size(), 1U);
        EXPECT_EQ(regions[0].base, block);
        EXPECT_EQ(regions[0].home, nullptr);
    }
}

TEST(RegionWalk, CountsEachPageOnceAtItsHome) {
    const auto gpu = open_gpu(Backend::simulated_cuda);
    const OpenPool pool{gpu->spec()};
    const std::vector blocks = pool.alloc_many(20, 24 * mib);
    for (size_t index = 0; index < blocks.size(); index += 2)
        ASSERT_OK(cistern_free(blocks[index]));
    const char *moved = pool.alloc(200 * mib);
    size_t home_bytes = 0;
    for (const cistern_region_info &region : regions_of(pool))
        home_bytes += region.home == region.base ? region.size : 0;
    EXPECT_EQ(home_bytes, pool.stats().held_bytes);
    const std::vector pages = regions_of(pool, moved, 200 * mib);
    ASSERT_GT(pages.size(), 1U);
    for (const cistern_region_info &page : pages) {
        EXPECT_NE(page.home, page.base);
        EXPECT_EQ(regions_of(pool, page.home, 1).at(0).size, page.size);
    }
}

}  // namespace
}  // namespace cistern::test
