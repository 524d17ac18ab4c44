#include "test/migration/cargo.hpp"
#include "test/support/instructions.hpp"

namespace cistern::test {
namespace {

std::string label_of(const void *ptr) {
    char label[CISTERN_LABEL_BYTES];
    require(cistern_block_get_label(ptr, label));
    return label;
}

class Handles : public testing::TestWithParam<const char *> {
protected:
    const OpenPool pool{GetParam()};
    void *ptr = nullptr;
};

TEST_P(Handles, NameTheBlockAroundAPointerUntilItIsFreed) {
    for (const size_t size : {size_t{64}, mib}) {
        char *block = pool.alloc(size);
        const uint64_t handle = name_of(block + 9);
        EXPECT_EQ(name_of(block), handle);
        const size_t usable = block_at(block).size;
        EXPECT_EQ(resolved(handle, usable), block + usable);
        EXPECT_INVALID(cistern_handle_resolve(nullptr, handle, usable + 1, &ptr), {"past"});
        EXPECT_FAILS(cistern_free(block + 16), CISTERN_UNKNOWN_POINTER);
        EXPECT_EQ(resolved(handle), block);

        require(cistern_block_set_label(block, "old"));
        require(size == mib ? cistern_free(block) : cistern_free_async(block, nullptr));
        char *successor = pool.alloc(size);
        EXPECT_FAILS(cistern_handle_resolve(nullptr, handle, 0, &ptr), CISTERN_STALE, {"freed"});
        EXPECT_EQ(label_of(successor), "");
        EXPECT_NE(name_of(successor), handle);
    }
}

TEST_P(Handles, EndWithAReset) {
    const uint64_t handle = name_of(pool.alloc(kib));
    require(cistern_pool_reset(pool.get()));
    pool.alloc(kib);
    EXPECT_FAILS(cistern_handle_resolve(pool.get(), handle, 0, &ptr), CISTERN_STALE);
}

TEST_P(Handles, LabelsCanBeChangedAndHaveALimit) {
    char *block = pool.alloc(kib);
    uint64_t handle = 0;
    const std::string longest(CISTERN_LABEL_BYTES - 1, 'x');
    require(cistern_block_set_label(block, longest.c_str()));
    EXPECT_INVALID(cistern_block_set_label(block, (longest + "x").c_str()), {"255"});
    EXPECT_EQ(label_of(block + 1), longest);
    EXPECT_EQ(labelled(longest.c_str()), block);
    require(cistern_block_set_label(block, nullptr));
    EXPECT_FAILS(cistern_handle_find(nullptr, longest.c_str(), &handle), CISTERN_STALE);
    EXPECT_FAILS(cistern_handle_find(nullptr, "", &handle), CISTERN_STALE);
    EXPECT_FAILS(cistern_block_get_handle(&handle, &handle), CISTERN_UNKNOWN_POINTER);
    EXPECT_FAILS(cistern_handle_resolve(nullptr, 0, 0, &ptr), CISTERN_STALE);
}

TEST_P(Handles, StayRightWhileThreadsTradeAddresses) {
    on_threads(2, [&](size_t) {
        for (int round = 0; round < 2000; ++round) {
            char *block = pool.alloc(300 * kib);
            ASSERT_EQ(resolved(name_of(block)), block);
            require(cistern_free(block));
        }
    });
}

TEST_P(Handles, AMigrationDoesNotChangeWhichOfTwinsIsMeant) {
    const Folder folder;
    char *gap = pool.alloc(mib);
    char *older = pool.alloc(mib);
    require(cistern_block_set_label(older, "twin"));
    require(cistern_free(gap));
    require(cistern_pool_save(pool.get(), (folder / "file").c_str(), nullptr));
    char *newer = relocated(loaded(pool, folder / "file"), older);
    const OpenPool second{"os"};
    newer = relocated(migrated(pool, second), newer);
    EXPECT_EQ(labelled("twin"), newer);

    char *newest = relocated(loaded(pool, folder / "file"), older);
    const OpenPool third{"os"};
    migrated(second, third);
    EXPECT_EQ(labelled("twin"), newest);
}

TEST(ManyLabels, AreFoundWithoutAScan) {
    expect_flat_cost([] {
        const OpenPool pool{"os"};
        const std::vector<char *> blocks = pool.alloc_many(100'000, 16);
        const auto find = [&](size_t index) {
            ASSERT_EQ(labelled(std::to_string(index).c_str()), blocks[index]);
        };
        for (size_t index = 0; index < blocks.size(); ++index) {
            require(cistern_block_set_label(blocks[index], std::to_string(index).c_str()));
            if (index == 99 || index == blocks.size() - 1) counted([&] { find(index / 2); });
        }
        for (size_t index = 0; index < blocks.size(); ++index) find(index);
    });
}

TEST_P(Handles, FollowAReallocIntoAnyPool) {
    const OpenPool other{"os"};
    ptr = pool.alloc(kib);
    require(cistern_block_set_label(ptr, "grown"));
    const uint64_t handle = name_of(ptr);
    for (cistern_pool *target : {pool.get(), other.get()}) {
        require(cistern_realloc(target, mib, 0, &ptr));
        EXPECT_EQ(resolved(handle), ptr);
        EXPECT_EQ(labelled("grown", target), ptr);
    }
    require(cistern_realloc(pool.get(), 0, 0, &ptr));
    EXPECT_FAILS(cistern_handle_resolve(nullptr, handle, 0, &ptr), CISTERN_STALE);
}

TEST_P(Handles, ALabelMeansTheLastToGetItAfterARestartToo) {
    const Folder folder;
    const std::vector<char *> buffers = pool.alloc_many(2, 100'000);
    for (size_t step = 0; step < 4; ++step) {
        char *newest = buffers[step % 2];
        require(cistern_block_set_label(newest, "state"));
        EXPECT_EQ(labelled("state"), newest);
        require(cistern_pool_save(pool.get(), (folder / "file").c_str(), nullptr));
        const OpenPool restarted{"os"};
        const Relocation map = loaded(restarted, folder / "file");
        EXPECT_EQ(labelled("state"), relocated(map, newest));
    }
}

TEST_P(Handles, ALabelNeverLeadsToATwinWithAnother) {
    const Folder folder;
    char *original = pool.alloc(kib);
    require(cistern_block_set_label(original, "state"));
    require(cistern_pool_save(pool.get(), (folder / "file").c_str(), nullptr));
    require(cistern_block_set_label(original, "before"));
    {
        const OpenPool other{"os"};
        loaded(other, folder / "file");
        uint64_t handle = 0;
        EXPECT_FAILS(cistern_handle_find(nullptr, "before", &handle), CISTERN_STALE,
                     {"name the pool"});
        EXPECT_EQ(labelled("before", pool.get()), original);
    }
    char *copy = relocated(loaded(pool, folder / "file"), original);
    EXPECT_EQ(labelled("before"), original);
    EXPECT_EQ(labelled("state"), copy);
}

INSTANTIATE_TEST_SUITE_P(, Handles, testing::Values("os", "os,pool=direct", "os,shareable"));

}  // namespace
}  // namespace cistern::test
