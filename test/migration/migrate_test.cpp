#include "test/migration/places.hpp"

namespace cistern::test {
namespace {

class Migration : public TwoPlaces {};

TEST_P(Migration, MovesEveryBlockWithItsAlignmentAndName) {
    const Cargo residents{*to, 5, mib};
    const Cargo cargo{*from};
    require(cistern_block_set_label(cargo.items[2].ptr, "weights"));
    const uint64_t handle = name_of(cargo.items[1].ptr);
    const Cargo moved = cargo.after(migrated(*from, *to));
    EXPECT_TRUE(moved.is_whole_in(*to));
    EXPECT_TRUE(residents.is_whole_in(*to));
    EXPECT_EQ(from->stats().live_blocks + from->stats().held_bytes, 0U);
    EXPECT_EQ(resolved(handle, 77), moved.items[1].ptr + 77);
    EXPECT_EQ(labelled("weights"), moved.items[2].ptr);

    const Cargo back = moved.after(migrated(*to, *from));
    EXPECT_TRUE(back.is_whole_in(*from));
    EXPECT_EQ(resolved(handle), back.items[1].ptr);
}

TEST_P(Migration, ACheckpointLoadsAnywhere) {
    const Cargo cargo{*from};
    require(cistern_block_set_label(cargo.items[2].ptr, "weights"));
    const uint64_t handle = name_of(cargo.items[1].ptr);
    ASSERT_OK(cistern_pool_save(from->get(), path.c_str(), nullptr));
    EXPECT_TRUE(cargo.is_whole_in(*from));
    const Cargo copy = cargo.after(loaded(*to, path));
    EXPECT_TRUE(copy.is_whole_in(*to));
    EXPECT_EQ(resolved(handle, 5), copy.items[1].ptr + 5);
    EXPECT_EQ(resolved(handle, 5, from->get()), cargo.items[1].ptr + 5);
    EXPECT_EQ(labelled("weights", to->get()), copy.items[2].ptr);
}

TEST_P(Migration, AnEndPointerIsRightOrRefused) {
    std::mt19937_64 random{1};
    const Cargo residents{*to, 12, mib};
    std::vector<std::pair<char *, size_t>> ranges;
    while (ranges.size() < 40) {
        const size_t size = 4 * kib << random() % 8;
        ranges.emplace_back(from->alloc(size), size);
    }
    const auto is_heap = [](const Pair &pair) { return pair.keys.starts_with("pool=heap"); };
    const cistern_provider_info target = to->provider_info();
    const bool sets_blocks_apart = target.block_alignment_bytes > 256 ||
                                   (target.kind == CISTERN_MEMORY_MANAGED &&
                                    (target.flags & CISTERN_PROVIDER_MIGRATES_WHOLE) != 0);
    const bool must_work =
        is_heap(std::get<0>(GetParam())) && is_heap(std::get<1>(GetParam())) && !sets_blocks_apart;
    const auto expect_ranges = [&](const Relocation &map) {
        for (auto [begin, size] : ranges) {
            char *end = begin + size;
            void *arguments[]{&begin, &end};
            const unsigned char is_pointer[]{1, 1};
            const cistern_status status =
                cistern_relocate_arguments(map.get(), arguments, is_pointer, 2);
            ASSERT_EQ(status,
                      must_work || status == CISTERN_OK ? CISTERN_OK : CISTERN_INVALID_ARGUMENT);
            ASSERT_EQ(end, begin + size);
        }
    };
    require(cistern_pool_save(from->get(), path.c_str(), nullptr));
    expect_ranges(loaded(*to, path));
    expect_ranges(migrated(*from, *to));
    EXPECT_TRUE(residents.is_whole_in(*to));
}

INSTANTIATE_TEST_SUITE_P(Vendors, Migration, every_pair_of_vendors());
INSTANTIATE_TEST_SUITE_P(Kinds, Migration, every_pair_of_kinds(Backend::simulated_cuda));
INSTANTIATE_TEST_SUITE_P(RealHip, Migration, every_pair_of_kinds(Backend::real_hip));
INSTANTIATE_TEST_SUITE_P(
    RealHipShareable, Migration,
    testing::Combine(testing::Values(Pair{Backend::real_hip, "pool=heap,shareable"}),
                     testing::Values(Pair{Backend::real_hip, "pool=heap"}, Pair{{}, "pool=heap"})));
INSTANTIATE_TEST_SUITE_P(Hardware, Migration,
                         testing::Values(std::tuple{Pair{Backend::real_cuda, "pool=heap"},
                                                    Pair{{}, "pool=heap"}},
                                         std::tuple{Pair{Backend::real_cuda, "pool=direct"},
                                                    Pair{Backend::real_cuda, "memory=managed"}},
                                         std::tuple{Pair{Backend::real_cuda, "memory=pinned"},
                                                    Pair{Backend::hip_over_cuda, "pool=heap"}}));

const auto intel_places = testing::Values(
    Pair{Backend::real_level_zero, "pool=heap"},
    Pair{Backend::real_level_zero, "pool=heap,shareable"},
    Pair{Backend::real_level_zero, "pool=heap,memory=managed"}, Pair{{}, "pool=heap"});
INSTANTIATE_TEST_SUITE_P(RealLevelZero, Migration, testing::Combine(intel_places, intel_places));

class Translation : public testing::Test {
protected:
    const OpenPool from{"os,debug=off"};
    const OpenPool to{"os,debug=on"};
    const std::vector<char *> old = from.alloc_many(2, mib);
    const Relocation map = migrated(from, to);
    char *const first = relocated(map, old[0]);
    char *const second = relocated(map, old[1]);
};

TEST_F(Translation, InteriorPointersKeepTheirOffset) {
    EXPECT_EQ(relocated(map, old[0] + mib - 1), first + mib - 1);
    EXPECT_EQ(relocated(map, nullptr), nullptr);
    void *ptr = &ptr;
    EXPECT_FAILS(cistern_relocate(map.get(), &ptr, &ptr), CISTERN_UNKNOWN_POINTER);
    EXPECT_FAILS(cistern_relocate(map.get(), old[1] + mib, &ptr), CISTERN_UNKNOWN_POINTER);
    EXPECT_INVALID(cistern_relocate(nullptr, old[0], &ptr), {"map"});
    EXPECT_INVALID(cistern_relocate(map.get(), old[0], nullptr));
}

TEST_F(Translation, AnAnchorDecidesForPointersOutsideTheirBlock) {
    ASSERT_EQ(old[0] + mib, old[1]);
    void *ptr = nullptr;
    ASSERT_OK(cistern_relocate_from(map.get(), old[0], old[0] + mib, &ptr));
    EXPECT_EQ(ptr, first + mib);
    ASSERT_OK(cistern_relocate_from(map.get(), old[1] + 9, old[1] - 8, &ptr));
    EXPECT_EQ(address_of(ptr), address_of(second) - 8);
    EXPECT_FAILS(cistern_relocate_from(map.get(), &ptr, old[0], &ptr), CISTERN_UNKNOWN_POINTER);
}

TEST_F(Translation, RewritesOnlyTheArgumentsThatArePointers) {
    char *inside = old[0] + 100;
    char *end = old[1] + mib;
    uintptr_t number = address_of(old[0]);
    char *null = nullptr;
    char *foreign = reinterpret_cast<char *>(&number);
    void *arguments[]{&inside, &number, &end, &null, &foreign};
    const unsigned char is_pointer[]{1, 0, 1, 1, 1};
    ASSERT_OK(cistern_relocate_arguments(map.get(), arguments, is_pointer, 5));
    EXPECT_EQ(inside, first + 100);
    EXPECT_EQ(number, address_of(old[0]));
    EXPECT_EQ(end, second + mib);
    EXPECT_EQ(null, nullptr);
    EXPECT_EQ(foreign, reinterpret_cast<char *>(&number));

    inside = old[0];
    arguments[2] = nullptr;
    EXPECT_INVALID(cistern_relocate_arguments(map.get(), arguments, is_pointer, 5));
    EXPECT_EQ(inside, old[0]);
}

TEST_F(Translation, RefusesAnArgumentThatCouldMeanEitherOfTwoBlocksThatHaveParted) {
    char *begin = old[0];
    char *end = old[0] + mib;
    char *next = old[1];
    void *arguments[]{&begin, &end, &next};
    const unsigned char unmarked[]{1, 1, 1};
    EXPECT_INVALID(cistern_relocate_arguments(map.get(), arguments, unmarked, 3),
                   {"argument 1", "CISTERN_POINTER_PAST_END"});
    EXPECT_EQ(begin, old[0]);
    const unsigned char marked[]{1, CISTERN_POINTER_PAST_END, CISTERN_POINTER_INSIDE};
    ASSERT_OK(cistern_relocate_arguments(map.get(), arguments, marked, 3));
    EXPECT_EQ(end, first + mib);
    EXPECT_EQ(next, second);
}

TEST(LoadedTranslation, LeavesTheNeighbourOfASavedBlockAlone) {
    const Folder folder;
    const OpenPool pool{"os,debug=off"};
    char *saved = pool.alloc(mib);
    require(cistern_pool_save(pool.get(), (folder / "file").c_str(), nullptr));
    char *later = pool.alloc(mib);
    ASSERT_EQ(later, saved + mib);
    const Relocation map = loaded(pool, folder / "file");
    void *arguments[]{&later};
    for (const unsigned char is_pointer : std::array<unsigned char, 2>{1, CISTERN_POINTER_INSIDE}) {
        EXPECT_EQ(cistern_relocate_arguments(map.get(), arguments, &is_pointer, 1),
                  is_pointer == 1 ? CISTERN_INVALID_ARGUMENT : CISTERN_OK);
        EXPECT_EQ(later, saved + mib);
    }
}

TEST(MigratedAlignment, IsKeptWhereAReallocAskedForIt) {
    const OpenPool from{"os"};
    const OpenPool to{"os"};
    to.alloc(mib + 256);
    void *block = from.alloc(mib);
    require(cistern_realloc(from.get(), mib, 4 * kib, &block));
    EXPECT_EQ(address_of(relocated(migrated(from, to), block)) % (4 * kib), 0U);
}

TEST(MigrationRefusal, LeavesBothPoolsAsTheyWere) {
    const OpenPool from{"os"};
    const OpenPool small{"os,limit=4MiB"};
    const Cargo cargo{from};
    auto *map = reinterpret_cast<cistern_relocation *>(1);
    EXPECT_FAILS(cistern_pool_migrate(from.get(), small.get(), nullptr, &map),
                 CISTERN_OUT_OF_MEMORY, {"limit"});
    EXPECT_EQ(map, nullptr);
    EXPECT_EQ(small.stats().live_blocks + small.stats().held_bytes, 0U);
    EXPECT_INVALID(cistern_pool_migrate(from.get(), from.get(), nullptr, &map), {"same pool"});
    EXPECT_INVALID(cistern_pool_migrate(from.get(), nullptr, nullptr, &map), {"to"});
    require(cistern_pool_suspend(small.get(), nullptr));
    EXPECT_FAILS(cistern_pool_migrate(from.get(), small.get(), nullptr, &map), CISTERN_BUSY,
                 {"suspended"});
    EXPECT_FAILS(cistern_pool_migrate(small.get(), from.get(), nullptr, &map), CISTERN_BUSY,
                 {"suspended"});
    EXPECT_TRUE(cargo.is_whole_in(from));
}

TEST(MigrationBetweenDevices, WorksWithAndWithoutADirectPath) {
    for (const simulated::Profile &profile : {simulated::discrete, simulated::no_peers}) {
        const auto gpu = open_gpu(Backend::simulated_cuda, profile);
        {
            const OpenPool from{gpu->spec()};
            const OpenPool to{gpu->spec("", 1)};
            const Cargo cargo{from};
            EXPECT_TRUE(cargo.after(migrated(from, to)).is_whole_in(to));
        }
        expect_driver_left_clean(*gpu);
    }
}

}  // namespace
}  // namespace cistern::test
