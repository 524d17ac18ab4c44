// Which pool answers for an address, when pools sit side by side or inside one another.
#include <memory>
#include <tuple>

#include "test/support/mock_provider.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

TEST(AddressMap, KnowsNothingOfAddressesThatNoPoolGave) {
    const OpenPool pool("os");
    const uintptr_t block = address_of(pool.alloc(100));
    const auto from_malloc = std::make_unique<int>();
    for (const uintptr_t address :
         {uintptr_t{1}, address_of(&pool), address_of(from_malloc.get()), UINTPTR_MAX,
          block | uintptr_t{1} << 48, block | uintptr_t{1} << 57, block | uintptr_t{1} << 63}) {
        auto *ptr = reinterpret_cast<void *>(address);
        EXPECT_FALSE(is_live(ptr)) << ptr;
        EXPECT_FAILS(cistern_free(ptr), CISTERN_UNKNOWN_POINTER) << ptr;
    }
    EXPECT_FALSE(is_live(nullptr));
    EXPECT_EQ(pool.stats().live_blocks, 1U);
}

TEST(AddressMap, TellsHundredsOfPoolsApart) {
    std::vector<std::unique_ptr<OpenPool>> pools;
    std::vector<char *> blocks;
    for (int index = 0; index < 300; ++index) {
        pools.push_back(std::make_unique<OpenPool>(index % 2 == 0 ? "os" : "os,pool=direct"));
        blocks.push_back(pools.back()->alloc(100));
    }
    for (size_t index = 0; index < pools.size(); ++index) {
        EXPECT_EQ(block_at(blocks[index] + 99).pool, pools[index]->get());
        pools[index].reset();
        EXPECT_FALSE(is_live(blocks[index]));
    }
}

// The outer pool, the inner pool, and how finely the inner one's provider cuts.
class NestedPools : public testing::TestWithParam<std::tuple<const char *, const char *, size_t>> {
protected:
    static std::string spec_inside(const OpenPool &source, Mock &provider) {
        provider.source = source.get();
        provider.alignment_bytes = provider.granularity_bytes = std::get<2>(GetParam());
        return std::string("mock,pool=") + std::get<1>(GetParam());
    }

    OpenPool outer{std::string("os,pool=") + std::get<0>(GetParam())};
    Mock mock;
    OpenPool inner{spec_inside(outer, mock)};
};

TEST_P(NestedPools, TheInnermostAnswersAndTheOuterKeepsItsOwnBlocks) {
    std::vector<std::tuple<char *, size_t, cistern_pool *>> blocks;
    for (const size_t size : {size_t{1}, size_t{200}, size_t{200}, 5 * kib, 3 * mib}) {
        for (const OpenPool *pool : {&outer, &inner}) {
            blocks.emplace_back(pool->alloc(size, 256), size, pool->get());
        }
    }
    for (const auto &[block, size, pool] : blocks) {
        EXPECT_EQ(block_at(block).pool, pool);
        EXPECT_EQ(block_at(block + size - 1).base, block);
        EXPECT_OK(cistern_free(block));
    }
    EXPECT_EQ(inner.held_after_trim(), 0U);
    EXPECT_EQ(outer.stats().live_blocks, 0U);
}

TEST_P(NestedPools, AMissNeverFallsThroughToTheOuterPool) {
    for (const size_t size : {size_t{100}, 100 * kib}) {
        char *freed = inner.alloc(size);
        char *kept = inner.alloc_painted(size, 5);
        ASSERT_OK(cistern_free(freed));
        const size_t segments = outer.stats().live_blocks;
        EXPECT_FALSE(is_live(freed));
        EXPECT_FAILS(cistern_free(freed), CISTERN_UNKNOWN_POINTER);
        EXPECT_EQ(outer.stats().live_blocks, segments);
        EXPECT_TRUE(holds(kept, size, 5));
    }
}

TEST_P(NestedPools, TheOuterAnswersAgainOnceTheInnerIsGone) {
    EXPECT_OK(cistern_free(inner.alloc(mib)));
    EXPECT_OK(inner.close());
    for (char *block : outer.alloc_many(4, mib)) EXPECT_EQ(block_at(block).pool, outer.get());
}

TEST_P(NestedPools, GoThreeDeep) {
    Mock third_provider;
    const OpenPool third(spec_inside(inner, third_provider));
    char *deep = third.alloc(100);
    char *middle = inner.alloc(100);
    EXPECT_EQ(block_at(deep).pool, third.get());
    EXPECT_EQ(block_at(middle).pool, inner.get());
    free_all({deep, middle});
    for (const OpenPool *pool : {&third, &std::as_const(inner), &std::as_const(outer)}) {
        EXPECT_EQ(pool->held_after_trim(), 0U);
    }
}

TEST_P(NestedPools, ALiveBlockIsFoundWhileRangesComeAndGoAroundIt) {
    char *outside = outer.alloc(256, 256);
    char *inside = inner.alloc(256);
    const Background reader([&] {
        ASSERT_EQ(block_at(outside + 255).pool, outer.get());
        ASSERT_EQ(block_at(inside + 255).pool, inner.get());
    });
    for (int round = 0; round < 200; ++round) {
        free_all({inner.alloc(256), inner.alloc(3 * mib)});
        ASSERT_OK(cistern_pool_trim(inner.get(), 0));
    }
}

INSTANTIATE_TEST_SUITE_P(, NestedPools,
                         testing::Combine(testing::Values("heap", "direct"),
                                          testing::Values("heap", "direct"),
                                          testing::Values(size_t{256}, 64 * kib)));

}  // namespace
}  // namespace cistern::test
