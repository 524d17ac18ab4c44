// The simulated driver aborts on any call after its exit handler, so exit code 0 proves there was
// none. Hooks run newest first: one that is registered before the driver starts runs after it ends.
#include "test/providers/fixture.hpp"
#include "test/support/child.hpp"

namespace cistern::test {
namespace {

std::string spec(const std::string &keys) {
    return "cuda," + keys + spec_suffix(Backend::simulated_cuda);
}

// GoogleTest is of no use this late.
void demand(bool condition, const char *what) {
    if (condition) return;
    (void)std::fprintf(stderr, "%s: %s\n", what, cistern_last_error());
    _exit(2);
}

struct Leftovers {
    cistern_pool *pool;
    void *stream;
    std::array<void *, 3> blocks;
};

constinit std::array<Leftovers, 4> leftovers{};

void use_late() {
    for (const auto &[pool, stream, blocks] : leftovers) {
        void *ptr = nullptr;
        demand(cistern_alloc(pool, gib, 0, &ptr) == CISTERN_UNAVAILABLE, "growth");
        demand(cistern_fill_async(blocks[0], "x", 1, 1, stream) == CISTERN_UNAVAILABLE, "fill");
        demand(cistern_free(blocks[0]) == CISTERN_OK, "free");
        demand(cistern_free_async(blocks[1], stream) == CISTERN_OK, "free on a stream");
        demand(cistern_free_async(blocks[2], nullptr) == CISTERN_OK, "free on the default stream");
        demand(cistern_stream_destroy(pool, stream) == CISTERN_OK, "stream");
        demand(cistern_pool_trim(pool, 0) == CISTERN_OK, "trim");
        demand(cistern_pool_close(pool) == CISTERN_OK, "close");
    }
    demand(try_open(spec("pool=heap")) == CISTERN_UNAVAILABLE, "open");
    (void)std::fputs("done", stderr);
}

TEST(Exit, LateFreesAndClosesSucceedWithoutTheDriver) {
    const auto leave_pools_open = [] {
        ASSERT_EQ(std::atexit(use_late), 0);
        auto *next = leftovers.data();
        for (const char *keys : {"pool=heap", "pool=direct", "memory=pinned", "streams=declared"}) {
            auto &[pool, stream, blocks] = *next++;
            require(cistern_pool_open(spec(keys).c_str(), &pool));
            require(cistern_stream_create(pool, &stream));
            for (void *&block : blocks) require(cistern_alloc_async(pool, mib, 0, stream, &block));
        }
    };
    expect_in_fresh_process(leave_pools_open, "^done$");
}

TEST(Exit, GuardsADriverThatStartedAfterAnother) {
    expect_in_fresh_process([] {
        static void *block = nullptr;
        EXPECT_OK(try_open("cuda,driver=\"" + simulated_library_path(installed_driver) + "\""));
        ASSERT_EQ(std::atexit([] { demand(cistern_free(block) == CISTERN_OK, "free"); }), 0);
        cistern_pool *pool = nullptr;
        require(cistern_pool_open(spec("pool=direct").c_str(), &pool));
        require(cistern_alloc(pool, mib, 0, &block));
    });
}

TEST(Exit, IsCleanWhileThreadsAreInTheDriver) {
    expect_in_fresh_process([] {
        static std::atomic<size_t> rounds{0};
        // Gives the threads time to make a late call.
        ASSERT_EQ(std::atexit([] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); }),
                  0);
        cistern_pool *pool = nullptr;
        require(cistern_pool_open(spec("pool=direct").c_str(), &pool));
        for (int thread = 0; thread < 4; ++thread) {
            std::thread([pool] {
                for (void *ptr = nullptr;; ++rounds) {
                    const cistern_status status = cistern_alloc(pool, mib, 0, &ptr);
                    demand(status == CISTERN_OK || status == CISTERN_UNAVAILABLE, "alloc");
                    demand(cistern_free(ptr) == CISTERN_OK, "free");
                }
            }).detach();
        }
        while (rounds < 200) std::this_thread::yield();
    });
}

TEST(Exit, IsNotHeldUpForEverByAThreadThatWaitsForAStalledStream) {
    expect_in_fresh_process([] {
        static Gpu *const gpu = open_gpu(Backend::simulated_cuda).release();
        static Stall *const stall = gpu->stall(nullptr, std::chrono::hours(1)).release();
        cistern_pool *pool = nullptr;
        require(cistern_pool_open(spec("pool=heap").c_str(), &pool));
        std::thread([pool] { cistern_stream_synchronize(pool, nullptr); }).detach();
        while (gpu->simulation()->calls("cuStreamSynchronize") == 0) std::this_thread::yield();
        EXPECT_FALSE(stall->released());
    });
}

TEST(Exit, OneClientMayFinishWhileAnotherGoesOn) {
    const auto gpu = open_gpu(Backend::simulated_cuda);
    const OpenPool staying{gpu->spec("pool=direct")};
    char *block = staying.alloc_painted(kib, 4);
    expect_working(OpenPool{gpu->spec()});
    EXPECT_TRUE(holds(block, kib, 4));
    EXPECT_OK(cistern_free(block));
    EXPECT_EQ(gpu->violations(), Violations{});
}

}  // namespace
}  // namespace cistern::test
