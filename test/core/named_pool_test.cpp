#include <array>

#include "test/support/mock_provider.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

TEST(NamedPool, IsSharedByAllWhoOpenItsName) {
    const OpenPool first("os,name=shared");
    const OpenPool second("os,name=shared");
    EXPECT_EQ(first.get(), second.get());
    first.alloc(100);
    EXPECT_EQ(second.stats().live_blocks, 1U);
}

TEST(NamedPool, IsApartFromOtherNamesAndUnnamedPools) {
    const OpenPool named("os,name=shared");
    const OpenPool unnamed("os");
    EXPECT_NE(OpenPool("os,name=Shared").get(), named.get());
    EXPECT_NE(OpenPool("os,name=share").get(), named.get());
    EXPECT_NE(unnamed.get(), named.get());
    EXPECT_NE(OpenPool("os").get(), unnamed.get());
}

TEST(NamedPool, AcceptsAnySpecThatMeansTheSame) {
    const Mock mock;
    const OpenPool pool("mock,name=My pool,limit=1G");
    for (const char *spec :
         {"mock,limit=1024M,name=My pool", " MOCK , NAME = \"My pool\" , limit = 1 GiB",
          "mock,name=My pool,limit=10%", "mock,name=My pool,limit=1G,pool=heap,streams=checked",
          "mock,name=My pool,limit=1G,mode=steady,flag=yes,size=2048K"}) {
        EXPECT_EQ(OpenPool(spec).get(), pool.get()) << spec;
    }
    EXPECT_EQ(mock.instances, 1);
}

TEST(NamedPool, RefusesAConflictingSpecAndStaysAsItWas) {
    const Mock mock;
    OpenPool pool("mock:0,name=shared,limit=1G");
    for (const char *spec : {"mock:0,limit=2G", "mock:0", "mock:1,limit=1G", "os,limit=1G",
                             "mock:0,limit=1G,pool=direct", "mock:0,limit=1G,streams=declared",
                             "mock:0,limit=1G,backing=native", "mock:0,limit=1G,flag=off",
                             "mock:0,limit=1G,path=/a"}) {
        EXPECT_INVALID(try_open(std::string(spec) + ",name=shared"), {"shared"}) << spec;
    }
    EXPECT_EQ(pool.stats().limit_bytes, gib);
    EXPECT_OK(pool.close());
    EXPECT_EQ(mock.instances, 0);
}

TEST(NamedPool, OnlyTheLastCloseMindsLiveBlocks) {
    OpenPool first("os,name=shared");
    OpenPool second("os,name=shared");
    char *block = first.alloc_painted(100, 7);
    EXPECT_OK(first.close());
    EXPECT_FAILS(second.close(), CISTERN_BUSY);
    EXPECT_EQ(OpenPool("os,name=shared").get(), second.get());
    EXPECT_TRUE(holds(block, 100, 7));
    EXPECT_OK(cistern_free(block));
    EXPECT_OK(second.close());
}

TEST(NamedPool, GivesUpItsNameAtTheLastCloseOrAFailedOpen) {
    EXPECT_OK(try_open("os,name=shared,limit=1G"));
    EXPECT_INVALID(try_open("os,name=shared,limit=1"));
    EXPECT_EQ(OpenPool("os,name=shared,limit=2G").stats().limit_bytes, 2 * gib);
}

TEST(NamedPool, RacingOpensGetOnePool) {
    for (int round = 0; round < 30; ++round) {
        std::array<cistern_pool *, 6> pools{};
        on_threads(pools.size(), [&](size_t index) {
            EXPECT_OK(cistern_pool_open("os,name=raced", &pools[index]));
        });
        for (cistern_pool *pool : pools) EXPECT_EQ(pool, pools[0]);
        on_threads(pools.size(),
                   [&](size_t index) { EXPECT_OK(cistern_pool_close(pools[index])); });
        ASSERT_EQ(cistern_pool_provider(pools[0]), nullptr);
    }
}

TEST(NamedPool, AnOpenThatRacesTheLastCloseGetsAWorkingPool) {
    on_threads(4, [](size_t) {
        for (int round = 0; round < 300; ++round) {
            OpenPool pool("os,name=raced");
            ASSERT_OK(cistern_free(pool.alloc_painted(100, 1)));
            ASSERT_OK(pool.close());
        }
    });
    EXPECT_OK(try_open("os,name=raced,limit=1G"));
}

}  // namespace
}  // namespace cistern::test
