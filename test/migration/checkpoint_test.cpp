// Loading at the original addresses, and what a save and a load take.
#include <sys/resource.h>

#include "test/conformance/fixture.hpp"
#include "test/migration/cargo.hpp"
#include "test/support/sanitizer.hpp"

namespace cistern::test {
namespace {

class InPlace : public EveryPool {
protected:
    [[nodiscard]] cistern_status load() const {
        return cistern_pool_load(pool->get(), path.c_str(), "addresses=original", nullptr);
    }
    void save() const { require(cistern_pool_save(pool->get(), path.c_str(), nullptr)); }

    const Folder folder;
    const std::string path = folder / "checkpoint";
};

TEST_P(InPlace, IntoANewPoolWhichThenWorksAsEver) {
    Cargo cargo{*pool, 200, 3 * mib};
    const size_t live = pool->stats().live_bytes;
    save();
    pool.emplace(spec());
    ASSERT_OK(load());
    EXPECT_EQ(pool->stats().live_bytes, live);
    EXPECT_TRUE(cargo.is_whole_in(*pool));
    cargo.free_every_other();
    const Cargo more{*pool, 201, 3 * mib};
    EXPECT_TRUE(cargo.is_whole_in(*pool));
    EXPECT_TRUE(more.is_whole_in(*pool));
    require(cistern_pool_reset(pool->get()));
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(InPlace, IntoTheSamePoolOnlyOnceItsBlocksAreGone) {
    const Cargo cargo{*pool};
    save();
    EXPECT_FAILS(load(), CISTERN_BUSY, {"original addresses"});
    EXPECT_TRUE(cargo.is_whole_in(*pool));
    // The highest block alone is in the way, so the others are placed before it shows.
    char *highest = std::ranges::max(cargo.items, {}, &Cargo::Item::ptr).ptr;
    for (const Cargo::Item &item : cargo.items) {
        if (item.ptr != highest) require(cistern_free(item.ptr));
    }
    EXPECT_FAILS(load(), CISTERN_BUSY, {"original addresses"});
    EXPECT_EQ(pool->stats().live_blocks, 1U);
    require(cistern_free(highest));
    ASSERT_OK(load());
    EXPECT_TRUE(cargo.is_whole_in(*pool));
}

TEST_P(InPlace, ALoadThatFailsLeavesTheAddressesToOtherPools) {
    pool->alloc(30 * mib);
    char *last = pool->alloc_painted(30 * mib, 2);
    save();
    pool.emplace(spec());
    const OpenPool small{spec("limit=40MiB")};
    EXPECT_FAILS(cistern_pool_load(small.get(), path.c_str(), "addresses=original", nullptr),
                 CISTERN_OUT_OF_MEMORY, {"limit"});
    ASSERT_OK(load());
    EXPECT_TRUE(holds(last, 30 * mib, 2));
}

TEST_P(InPlace, OtherPoolsSayWhyNot) {
    const Cargo cargo{*pool, 3, mib};
    save();
    for (const auto &[keys, status, cause] :
         {std::tuple{"", CISTERN_BUSY, "in use"},
          {"backing=native", CISTERN_UNSUPPORTED, "backing=native"}}) {
        const OpenPool other{spec(keys)};
        EXPECT_FAILS(cistern_pool_load(other.get(), path.c_str(), "addresses=original", nullptr),
                     status, {cause});
        EXPECT_EQ(other.stats().live_blocks + other.stats().held_bytes, 0U);
    }
}

INSTANTIATE_TEST_SUITE_P(
    , InPlace,
    testing::Values(Pair{{}, "pool=heap"}, Pair{Backend::simulated_cuda, "pool=heap"},
                    Pair{Backend::simulated_cuda, "pool=heap", {.top_addresses = true}},
                    Pair{Backend::simulated_hip7, "pool=heap,virtual_memory=on"},
                    Pair{Backend::simulated_level_zero, "pool=heap,backing=moving"}));
INSTANTIATE_TEST_SUITE_P(RealHip, InPlace,
                         testing::Values(Pair{Backend::real_hip, "pool=heap,virtual_memory=on"}));
INSTANTIATE_TEST_SUITE_P(Hardware, InPlace, testing::Values(Pair{Backend::real_cuda, "pool=heap"}));
INSTANTIATE_TEST_SUITE_P(RealLevelZero, InPlace,
                         testing::Values(Pair{Backend::real_level_zero,
                                              "pool=heap,backing=moving"}));

struct Node {
    const Node *next;
    size_t value;
};

TEST(NewProcess, FollowsThePointersOfAList) {
    const Folder folder;
    const OpenPool pool{"os"};
    const Node *head = nullptr;
    for (size_t value = 1; value <= 1000; ++value)
        head = new (pool.alloc(value * value / 16 + 16)) Node{head, value};
    require(cistern_block_set_label(head, "head"));
    require(cistern_pool_save(pool.get(), (folder / "list").c_str(), nullptr));
    EXPECT_TRUE(passes_in_new_process("NewProcess.DISABLED_LoadsTheList", folder / "list"));
}

TEST(NewProcess, DISABLED_LoadsTheList) {
    const OpenPool pool{"os"};
    load_in_place_or_exit(pool);
    size_t sum = 0;
    for (const auto *node = reinterpret_cast<const Node *>(labelled("head")); node != nullptr;
         node = node->next)
        sum += node->value;
    EXPECT_EQ(sum, 500'500U);
}

size_t peak_bytes() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return static_cast<size_t>(usage.ru_maxrss) * kib;
}

TEST(Staging, ASaveOfManySmallBlocksTakesLessThanTheirEntries) {
    // A sanitizer's own memory would swamp the figure.
    constexpr size_t count = has_sanitizer ? 40'000 : 500'000;
    const Folder folder;
    EXPECT_TRUE(passes_in_fork([&] {
        const OpenPool pool{"os,debug=off"};
        const std::vector blocks = pool.alloc_many(count, 32);
        for (size_t index = 0; index < count; ++index)
            std::memcpy(blocks[index], &index, sizeof index);
        require(cistern_block_set_label(blocks.back(), "last"));
        const size_t before = peak_bytes();
        require(cistern_pool_save(pool.get(), (folder / "file").c_str(), "threads=1"));
        EXPECT_LT(has_sanitizer ? 0 : peak_bytes() - before, count * 64);
        const OpenPool other{"os,debug=off"};
        loaded(other, folder / "file", "threads=1");
        EXPECT_EQ(other.stats().live_blocks, count);
        size_t index = 0;
        std::memcpy(&index, labelled("last", other.get()), sizeof index);
        EXPECT_EQ(index, count - 1);
    }));
}

TEST(Staging, SaveAndLoadMakeNoSecondCopy) {
    const Folder folder;
    EXPECT_TRUE(passes_in_fork([&] {
        const OpenPool pool{"os"};
        char *block = pool.alloc_painted(256 * mib, 1);
        const size_t before = peak_bytes();
        require(cistern_pool_save(pool.get(), (folder / "file").c_str(), "threads=1"));
        require(cistern_free(block));
        loaded(pool, folder / "file", "threads=1");
        EXPECT_LT(peak_bytes() - before, 64 * mib);
    }));
}

TEST(Checkpoints, AnEmptyPoolMakesOneToo) {
    const Folder folder;
    const OpenPool pool{"os"};
    ASSERT_OK(cistern_pool_save(pool.get(), (folder / "file").c_str(), nullptr));
    EXPECT_OK(
        cistern_pool_load(pool.get(), (folder / "file").c_str(), "addresses=original", nullptr));
    EXPECT_EQ(pool.stats().live_blocks, 0U);
}

}  // namespace
}  // namespace cistern::test
