// The ends of threads and of the process.
#include <pthread.h>
#include <sys/resource.h>

#include <climits>
#include <cstring>
#include <fstream>

#include "test/support/child.hpp"
#include "test/support/open_pool.hpp"

namespace cistern::test {
namespace {

// For places where GoogleTest cannot report.
void exit_unless(bool condition) {
    if (condition) return;
    (void)std::fprintf(stderr, "failed late: %s\n", cistern_last_error());
    _exit(1);
}

void use_blocks_of(cistern_pool *pool) {
    for (const size_t size : {size_t{64}, 4 * kib, mib}) {
        void *ptr = nullptr;
        exit_unless(cistern_alloc(pool, size, 0, &ptr) == CISTERN_OK);
        std::memset(ptr, 1, 64);
        exit_unless(is_live(ptr) && cistern_free(ptr) == CISTERN_OK);
    }
}

cistern_pool *open_for_good(const char *spec) {
    cistern_pool *pool = nullptr;
    require(cistern_pool_open(spec, &pool));
    return pool;
}

// Frees a block, and goes on using its pool, from a destructor.
struct LateUser {
    void *block = nullptr;

    ~LateUser() {
        if (block == nullptr) return;
        cistern_pool *pool = block_at(block).pool;
        std::memset(block, 1, 100);
        exit_unless(cistern_free(block) == CISTERN_OK);
        use_blocks_of(pool);
    }
};

// Made before any pool, and so destroyed after anything that a pool could register.
LateUser static_user;
thread_local LateUser thread_user;

class Exit : public testing::TestWithParam<const char *> {};

TEST_P(Exit, LeavesPoolsWorkingForLateDestructors) {
    expect_in_fresh_process(
        [] {
            ASSERT_EQ(std::atexit([] {
                          use_blocks_of(open_for_good("os"));
                          (void)std::fputs("reached", stderr);
                      }),
                      0);
            thread_user.block = nullptr;
            cistern_pool *pool = open_for_good(GetParam());
            ASSERT_OK(cistern_alloc(pool, 100, 0, &static_user.block));
            ASSERT_OK(cistern_alloc(pool, 100, 0, &thread_user.block));
        },
        "^reached$");
}

TEST_P(Exit, IsCleanWhileOtherThreadsAllocate) {
    for (int round = 0; round < 5; ++round) {
        expect_in_fresh_process([] {
            static std::atomic<int> rounds{0};
            // Once every other handler has run, the threads must still be making progress.
            ASSERT_EQ(std::atexit([] {
                          for (const int seen = rounds; rounds < seen + 50;) sched_yield();
                      }),
                      0);
            cistern_pool *pool = open_for_good(GetParam());
            for (int thread = 0; thread < 3; ++thread) {
                std::thread([pool] {
                    for (;; ++rounds) use_blocks_of(pool);
                }).detach();
            }
            while (rounds < 50) std::this_thread::yield();
        });
    }
}

TEST_P(Exit, OfAThreadLetsItsThreadLocalDestructorsUseThePool) {
    const OpenPool pool(GetParam());
    on_threads(4, [&](size_t index) {
        // The destructor is registered before the thread's first call on some, after it on others.
        if (index % 2 == 0) thread_user.block = nullptr;
        char *block = pool.alloc(100);
        thread_user.block = block;
    });
    EXPECT_EQ(pool.stats().live_blocks, 0U);
    EXPECT_EQ(pool.held_after_trim(), 0U);
}

TEST_P(Exit, OfAThreadLetsKeyDestructorsUseThePoolAfterItsCacheIsGone) {
    const OpenPool pool(GetParam());
    use_blocks_of(pool.get());
    static pthread_key_t key;
    static thread_local int rounds = 0;
    // The sanitizers end a thread in the last round.
    const auto destructor = [](void *handle) {
        use_blocks_of(static_cast<cistern_pool *>(handle));
        if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1) pthread_setspecific(key, handle);
    };
    ASSERT_EQ(pthread_key_create(&key, destructor), 0);
    on_threads(4, [&](size_t index) {
        if (index % 2 == 0) use_blocks_of(pool.get());
        pthread_setspecific(key, pool.get());
    });
    pthread_key_delete(key);
    EXPECT_EQ(pool.stats().live_blocks, 0U);
    EXPECT_EQ(pool.held_after_trim(), 0U);
}

TEST_P(Exit, OfAThreadMayFollowOrRaceTheCloseOfItsPool) {
    for (int round = 0; round < 50; ++round) {
        OpenPool pool(GetParam());
        const Background later([&] { use_blocks_of(pool.get()); }, Background::Then::sleep);
        std::atomic<bool> used{false};
        std::thread racing([&] {
            use_blocks_of(pool.get());
            used = true;
        });
        while (!used) std::this_thread::yield();
        EXPECT_OK(pool.close());
        racing.join();
    }
}

TEST_P(Exit, IsNotHowItAnswersAProcessOutOfAddresses) {
    expect_in_fresh_process([] {
        cistern_log_set_level(CISTERN_LOG_ERROR);  // it warns as it falls back
        size_t used_pages = 0;
        std::ifstream("/proc/self/statm") >> used_pages;
        const rlim_t cap = used_pages * static_cast<size_t>(getpagesize()) + 512 * mib;
        rlimit before{};
        ASSERT_EQ(getrlimit(RLIMIT_AS, &before), 0);
        const rlimit limit{cap, before.rlim_max};
        ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
        const OpenPool pool(GetParam());
        const std::vector<char *> blocks = pool.exhaust(16 * mib);
        free_all(blocks);
        use_blocks_of(pool.get());
        ASSERT_EQ(setrlimit(RLIMIT_AS, &before), 0);
        EXPECT_GE(blocks.size(), 16U);
    });
}

INSTANTIATE_TEST_SUITE_P(, Exit, testing::Values("os", "os,pool=direct"));

}  // namespace
}  // namespace cistern::test
