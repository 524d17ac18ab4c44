// Who holds what: the walk, the JSON, the messages and the report at exit.
#include <dlfcn.h>
#include <link.h>

#include <barrier>

#include "test/debug/listener.hpp"
#include "test/support/child.hpp"
#include "test/support/gpu_pool.hpp"

namespace cistern::test {
namespace {

char *alloc_as(const OpenPool &pool, size_t size, const std::string &label) {
    char *block = pool.alloc(size);
    require(cistern_block_set_label(block, label.c_str()));
    return block;
}

TEST(Walk, VisitsEachLiveBlockByAddressWithItsLabelAndMayFreeIt) {
    for (const char *spec : {"os", "os,pool=direct", "os,pool=arena", "os,debug=on"}) {
        const OpenPool pool{spec};
        using Seen = std::vector<std::tuple<void *, size_t, std::string>>;
        Seen live;
        for (size_t size = 1; size < mib; size *= 5) {
            const std::string label = size == 25 ? "" : std::to_string(size);
            char *block = label.empty() ? pool.alloc(size) : alloc_as(pool, size, label);
            live.emplace_back(block, block_at(block).size, label);
            require(cistern_free(pool.alloc(size)));
        }
        std::sort(live.begin(), live.end());
        Seen seen;
        const auto visit = [](const cistern_live_block *block, void *list) {
            static_cast<Seen *>(list)->emplace_back(block->base, block->size, block->label);
            EXPECT_OK(cistern_free(block->base));
        };
        EXPECT_OK(cistern_pool_walk(pool.get(), visit, &seen));
        EXPECT_EQ(seen, live) << spec;
        EXPECT_EQ(pool.stats().live_blocks, 0U);
    }
}

TEST(Walk, NullArgumentsAreNamed) {
    const OpenPool pool{"os"};
    EXPECT_INVALID(cistern_pool_walk(pool.get(), nullptr, nullptr), {"visit"});
    EXPECT_INVALID(cistern_pool_json(pool.get(), nullptr, nullptr), {"receive"});
    EXPECT_INVALID(cistern_pool_verify(nullptr), {"pool"});
}

TEST(Json, HasTheSettingsThatTookEffect) {
    const auto gpu = open_gpu(Backend::simulated_cuda);
    const std::string json =
        OpenPool{gpu->spec("memory=PINNED,limit=1.5GB,slack=2.50%,fallback=managed")}.json();
    for (const char *member :
         {R"({"provider": "cuda:0")", R"("memory": "pinned")", R"("limit": 1500000000)",
          R"("slack": 2.5,)", R"("backing": "native")", R"("fallback": "none")", R"("name": null)",
          R"("load_driver": true)", R"("debug": false)", R"("slab_limit": 65536)",
          R"("labels": []})"})
        EXPECT_TRUE(says(json, member));
    EXPECT_TRUE(says(OpenPool{"os,slack=10%"}.json(), R"("slack": 10,)"));
}

TEST(Json, HasTheStatisticsAndTheLabelsLargestFirst) {
    const OpenPool pool{"os"};
    alloc_as(pool, 1024, "a \"b\"\n\xff");
    alloc_as(pool, 1024, "z");
    alloc_as(pool, 1024, "z");
    const std::string json = pool.json();
    EXPECT_TRUE(
        says(json, R"("statistics": {"live_blocks": 3, "live_bytes": 3072, "held_bytes": )" +
                       std::to_string(pool.stats().held_bytes)));
    EXPECT_TRUE(says(json, R"("limit_bytes": null)"));
    EXPECT_TRUE(says(json, R"("labels": [{"label": "z", "live_blocks": 2, "live_bytes": 2048}, )"
                           R"({"label": "a \"b\"\u000a\ufffd", "live_blocks": 1,)"));
}

TEST(Json, HasThePeakOfLiveBytes) {
    const OpenPool pool{"os"};
    require(cistern_free(alloc_as(pool, 3 * mib, "gone")));
    EXPECT_TRUE(says(pool.json(), R"("peak_live_bytes": 3145728)"));
}

TEST(OutOfMemory, NamesTheLabelsThatHoldTheMost) {
    const OpenPool pool{"os,limit=64MiB"};
    alloc_as(pool, 4 * mib, "cache");
    alloc_as(pool, 8 * mib, "weights");
    alloc_as(pool, 8 * mib, "weights");
    require(cistern_free(alloc_as(pool, 20 * mib, "gone")));
    for (const char letter : std::string{"abcde"}) alloc_as(pool, mib, std::string(255, letter));
    pool.alloc(2 * mib);
    for (const size_t size : {60 * mib, gib}) {
        void *block = nullptr;
        EXPECT_FAILS(
            cistern_alloc(pool.get(), size, 0, &block), CISTERN_OUT_OF_MEMORY,
            {R"(by label: "weights" 16.0 MiB in 2 blocks, "cache" 4.0 MiB in 1 block, "aaa)",
             R"(c..." 1.0 MiB in 1 block, other labels 2.0 MiB in 2 blocks, )"
             "no label 2.0 MiB in 1 block"});
    }
}

TEST(OutOfMemory, NamesTheOtherPoolsOnTheDevice) {
    const auto gpu = open_gpu(Backend::simulated_cuda);
    const OpenPool greedy{gpu->spec("name=solver")};
    const OpenPool modest{gpu->spec()};
    const OpenPool late{gpu->spec()};
    const size_t total = late.provider_info().total_bytes;
    greedy.alloc(total / 2);
    modest.alloc(1);
    void *block = nullptr;
    EXPECT_FAILS(cistern_alloc(late.get(), total / 2, 0, &block), CISTERN_OUT_OF_MEMORY,
                 {R"(another pool, cuda:0 "solver", holds )", ", and 1 more "});
}

TEST(Leaks, ARefusedCloseNamesThem) {
    OpenPool pool{"os"};
    alloc_as(pool, 1024, "mesh");
    EXPECT_FAILS(pool.close(), CISTERN_BUSY, {R"("mesh" 1.0 KiB in 1 block)"});
}

// It is made before any pool is opened, and so ends after any handler that a pool could register.
struct Late {
    ~Late() { cistern_free(block); }
    void *block = nullptr;
} late;

void leak() {
    cistern_pool *pool = nullptr;
    void *block = nullptr;
    require(cistern_pool_open("os,name=main", &pool));
    require(cistern_alloc(pool, 2048, 0, &block));
    require(cistern_block_set_label(block, "mesh"));
    require(cistern_alloc(pool, 1024, 0, &block));
    require(cistern_alloc(pool, 4096, 0, &late.block));
}

TEST(Leaks, AreReportedAtExitOnlyWhenAskedFor) {
    expect_in_fresh_process(leak);
    const VariableScope variable{"CISTERN_LEAKS", "on"};
    expect_in_fresh_process(leak,
                            R"(^cistern: error: os "main": 3.0 KiB leaked in 2 blocks; by label: )"
                            "\"mesh\" 2.0 KiB in 1 block, no label 1.0 KiB in 1 block\n(cistern: "
                            "error:   [123].0 KiB in [12] blocks? from [^\n]+\n)+$");
}

TEST(Stacks, AreRecordedInAChildThatWasForkedDuringAWalkOfTheLibraries) {
    if (dlsym(RTLD_DEFAULT, "_dl_find_object") == nullptr)
        GTEST_SKIP() << "this C library's unwinder walks them too";
    const OpenPool pool{"os,debug=on"};
    std::barrier<> step{2};
    const auto linger = [](dl_phdr_info * /*object*/, size_t /*size*/, void *steps) {
        for (int count = 0; count < 2; ++count)
            static_cast<std::barrier<> *>(steps)->arrive_and_wait();
        return 1;
    };
    const std::jthread walker{[&] { dl_iterate_phdr(linger, &step); }};
    step.arrive_and_wait();
    EXPECT_TRUE(passes_in_fork([&] { EXPECT_OK(cistern_free(pool.alloc(100))); }));
    step.arrive_and_wait();
}

TEST(Leaks, ChangeOnlyAStatusOfZeroAndOnlyOnRequest) {
    const VariableScope leaks{"CISTERN_LEAKS", "on"};
    const VariableScope status{"CISTERN_FAULT_STATUS", "9"};
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const auto end = [](bool does_leak, int own) {
        does_leak ? leak() : static_cast<void>(OpenPool{"os"});
        std::exit(own);
    };
    EXPECT_EXIT(end(true, 0), testing::ExitedWithCode(9), "leaked");
    EXPECT_EXIT(end(true, 3), testing::ExitedWithCode(3), "leaked");
    EXPECT_EXIT(end(false, 0), testing::ExitedWithCode(0), "");
    const VariableScope bad{"CISTERN_FAULT_STATUS", "256"};
    cistern_pool *pool = nullptr;
    EXPECT_INVALID(cistern_pool_open("os", &pool), {"CISTERN_FAULT_STATUS", "0 to 255"});
}

}  // namespace
}  // namespace cistern::test
