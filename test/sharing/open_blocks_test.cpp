// Many opens in one mapping.
#include <ctime>

#include "test/sharing/peer.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {
namespace {

constexpr size_t many = 30'000;

// The best of several runs, on this thread's own clock, so that a busy machine does not count.
double nanoseconds_to_use(const OpenPool &pool, const cistern_ipc_handle &handle) {
    constexpr int rounds = 5000;
    const auto now = [] {
        timespec time{};
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
    };
    double best = 1e18;
    for (int run = 0; run < 3; ++run) {
        const double start = now();
        for (int round = 0; round < rounds; ++round) {
            char *ptr = opened(pool, handle);
            (void)is_live(ptr);
            require(cistern_ipc_close(ptr));
        }
        best = std::min(best, (now() - start) / rounds);
    }
    return best;
}

void expect_flat_cost(const OpenPool &pool, const std::vector<char *> &places) {
    const cistern_ipc_handle handle = handle_of(places.front());
    const double alone = nanoseconds_to_use(pool, handle);
    std::vector<char *> imports;
    imports.reserve(places.size());
    for (char *place : places) imports.push_back(opened(pool, handle_of(place)));
    // A coarse clock may have seen no time pass.
    const double most = std::max(5 * alone, alone == 0 ? 1e4 : 0);
    EXPECT_LT(nanoseconds_to_use(pool, handle), most);
    for (size_t index = 0; index < places.size(); ++index) {
        const cistern_block_info own = block_at(places[index]);
        const cistern_block_info imported = block_at(imports[index]);
        ASSERT_EQ(imported.size, own.size);
        ASSERT_EQ(imports[index] - static_cast<char *>(imported.base),
                  places[index] - static_cast<char *>(own.base));
        ASSERT_OK(cistern_ipc_close(imports[index]));
        ASSERT_EQ(cistern_ipc_close(imports[index]), CISTERN_UNKNOWN_POINTER);
    }
    EXPECT_FALSE(is_live(imports.front()));
    EXPECT_LT(nanoseconds_to_use(pool, handle), most);
}

TEST(ManyOpens, OfPointersIntoOneBlockSlowNothingDown) {
    const OpenPool pool{"os,shareable"};
    char *block = pool.alloc(many * 16);
    std::vector<char *> places(many);
    for (size_t index = 0; index < many; ++index) places[index] = block + index * 16;
    expect_flat_cost(pool, places);
}

TEST(ManyOpens, OfBlocksInOnePageSlowNothingDown) {
    const OpenPool pool{"os,shareable"};
    expect_flat_cost(pool, pool.alloc_many(many, 16));
}

TEST(ManyOpens, HideNoBlockFromAQueryMeanwhile) {
    const OpenPool pool{"os,shareable"};
    std::vector<char *> imports{opened(pool, handle_of(pool.alloc(16)))};
    {
        const Background onlooker{[first = imports.front()] { EXPECT_TRUE(is_live(first)); }};
        for (char *block : pool.alloc_many(many, 16))
            imports.push_back(opened(pool, handle_of(block)));
    }
    for (char *import : imports) ASSERT_OK(cistern_ipc_close(import));
}

}  // namespace
}  // namespace cistern::test
