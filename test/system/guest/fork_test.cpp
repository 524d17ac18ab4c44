#include "test/support/child.hpp"
#include "test/support/mock_provider.hpp"

namespace cistern::test {
namespace {

// The parameter is the pool's keys.
class Fork : public testing::TestWithParam<std::string> {};

TEST_P(Fork, GivesTheChildAWorkingCopyOfAPrivatePool) {
    OpenPool pool("os,name=inherited," + GetParam());
    char *small = pool.alloc_painted(100, 1);
    char *large = pool.alloc_painted(3 * mib, 2);
    EXPECT_TRUE(passes_in_fork([&] {
        EXPECT_EQ(OpenPool("os,name=inherited," + GetParam()).get(), pool.get());
        EXPECT_TRUE(holds(small, 100, 1));
        EXPECT_TRUE(holds(large, 3 * mib, 2));
        paint(small, 100, 9);
        paint(large, 3 * mib, 9);
        free_all({small, large, pool.alloc_painted(100, 9), pool.alloc_painted(5 * mib, 9)});
        EXPECT_EQ(pool.held_after_trim(), 0U);
        EXPECT_TRUE(passes_in_fork([&] { EXPECT_OK(cistern_free(pool.alloc_painted(100, 8))); }));
        EXPECT_OK(pool.close());
    }));
    EXPECT_TRUE(holds(small, 100, 1));
    EXPECT_TRUE(holds(large, 3 * mib, 2));
    EXPECT_EQ(pool.stats().live_blocks, 2U);
}

TEST_P(Fork, LetsTheChildCountAndReclaimWhatLostThreadsHad) {
    const OpenPool pool("os," + GetParam());
    char *kept = nullptr;
    const Background lost(
        [&] {
            kept = pool.alloc(100);
            free_all(pool.alloc_many(50, 1000));
        },
        Background::Then::sleep);
    EXPECT_TRUE(passes_in_fork([&] {
        EXPECT_EQ(pool.stats().live_blocks, 1U);
        EXPECT_OK(cistern_free(kept));
        EXPECT_EQ(pool.held_after_trim(), 0U);
    }));
}

// The busy threads stay out of malloc, whose locks a sanitizer may not hand over to a child.
TEST_P(Fork, WhileOtherThreadsAreInsideEveryCallLeavesEachChildAbleToAllocate) {
    OpenPool pool("os," + GetParam());
    char *kept = pool.alloc(100);
    const Background small([&] { require(cistern_free(pool.alloc(64))); });
    const Background large([&] {
        require(cistern_free(pool.alloc(mib)));
        require(cistern_pool_trim(pool.get(), 0));
    });
    const Background asking([&] { (void)block_at(kept); });
    const auto use_named_pool = [] {
        const OpenPool named("os,name=busy");
        require(cistern_free(named.alloc(64)));
    };
    const Background opening(use_named_pool);
    for (int child = 0; child < 25; ++child) {
        ASSERT_TRUE(passes_in_fork([&] {
            free_all({pool.alloc_painted(64, 1), pool.alloc_painted(mib, 1), kept});
            use_named_pool();
            EXPECT_OK(cistern_pool_reset(pool.get()));
            EXPECT_EQ(pool.held_after_trim(), 0U);
            EXPECT_OK(pool.close());
        }));
    }
}

TEST_P(Fork, DoesNotDeadlockOnAPoolThatDrawsFromAnother) {
    const OpenPool outer("os," + GetParam());
    Mock mock;
    mock.source = outer.get();
    const OpenPool inner("mock," + GetParam());
    const Background busy([&] {
        require(cistern_free(inner.alloc(mib)));
        require(cistern_pool_trim(inner.get(), 0));
    });
    for (int child = 0; child < 25; ++child) {
        ASSERT_TRUE(passes_in_fork([&] { EXPECT_OK(cistern_free(inner.alloc_painted(mib, 1))); }));
    }
}

TEST_P(Fork, MakesAPoolOnSharedMappingsRefuseAndDiscardNothing) {
    Mock mock;
    mock.flags = CISTERN_PROVIDER_SHARED_MAPPING;
    mock.has_virtual_memory = true;
    OpenPool pool("mock," + GetParam());
    char *small = pool.alloc_painted(100, 1);
    char *large = pool.alloc_painted(3 * mib, 2);
    free_all({pool.alloc(100), pool.alloc(mib)});
    const size_t memory_calls = mock.memory_calls;
    EXPECT_TRUE(passes_in_fork([&] {
        void *ptr = nullptr;
        for (const size_t size : {size_t{100}, mib}) {
            EXPECT_FAILS(cistern_alloc(pool.get(), size, 0, &ptr), CISTERN_UNSUPPORTED, {"fork"});
            EXPECT_FAILS(cistern_alloc_async(pool.get(), size, 0, nullptr, &ptr),
                         CISTERN_UNSUPPORTED);
            EXPECT_FAILS(cistern_alloc_zeroed(pool.get(), size, 0, &ptr), CISTERN_UNSUPPORTED);
        }
        EXPECT_FAILS(cistern_pool_trim(pool.get(), 0), CISTERN_UNSUPPORTED);
        EXPECT_FAILS(cistern_pool_reset(pool.get()), CISTERN_UNSUPPORTED);
        EXPECT_TRUE(holds(small, 100, 1));
        free_all({small, large});
        EXPECT_OK(pool.close());
        EXPECT_EQ(mock.memory_calls, memory_calls);
        EXPECT_EQ(mock.instances, 1);
        EXPECT_TRUE(holds(OpenPool("os").alloc_painted(100, 3), 100, 3));
    }));
    EXPECT_TRUE(holds(small, 100, 1));
    EXPECT_TRUE(holds(large, 3 * mib, 2));
    EXPECT_OK(cistern_free(pool.alloc(100)));
}

INSTANTIATE_TEST_SUITE_P(, Fork, testing::Values("pool=heap", "backing=native", "pool=direct"));

TEST(ForkWhileLogging, LeavesTheChildAbleToLog) {
    Mock mock;
    require(try_open("mock"));
    static std::atomic<int> heard{0};
    cistern_log_set_level(CISTERN_LOG_WARNING);
    cistern_log_set_callback([](cistern_log_level, const char *, void *) { ++heard; }, nullptr);
    {
        const Background logging([&] { mock.services->log(CISTERN_LOG_ERROR, "again"); });
        for (int child = 0; child < 25; ++child) {
            EXPECT_TRUE(passes_in_fork([&] {
                const int before = heard;
                mock.services->log(CISTERN_LOG_ERROR, "in the child");
                EXPECT_EQ(heard, before + 1);
            }));
        }
    }
    cistern_log_set_callback(nullptr, nullptr);
}

}  // namespace
}  // namespace cistern::test
