// Putting the idle pages of a fragmented heap to use for a block that fits in none of its holes.
#include "test/conformance/fixture.hpp"
#include "test/support/child.hpp"

namespace cistern::test {
namespace {

// A kept block ends in the middle of a page, so half the holes have ragged ends.
constexpr size_t hole_count = 8;
constexpr size_t hole_bytes = 48 * mib;
constexpr size_t kept_bytes = 5 * mib;
constexpr size_t fragmented_bytes = hole_count * (hole_bytes + kept_bytes);
constexpr size_t large_bytes = 200 * mib;
constexpr size_t least_moved_bytes = hole_bytes + 19 * mib;  // for the tests that cost by the byte

constexpr const char *some_slack = "slack=10%";
constexpr size_t budget_bytes = fragmented_bytes + fragmented_bytes / 10 + 4 * mib;

// Every size here is a multiple of this, so blocks that shared memory would share marks.
constexpr size_t mark_stride = mib;

class FragmentedHeap : public EveryGpuPool {
protected:
    // A new pool, full of blocks. Every second one is kept; the others are to become holes.
    std::vector<char *> lay_out(const std::string &keys) {
        pool.emplace(spec(keys));
        kept.clear();
        std::vector<char *> holes;
        while (holes.size() < hole_count) {
            holes.push_back(pool->alloc(hole_bytes));
            kept.push_back(pool->alloc(kept_bytes));
            mark(kept.back(), kept_bytes, static_cast<uint8_t>(kept.size()));
        }
        return holes;
    }

    void fragment(const std::string &keys = some_slack) { free_all(lay_out(keys)); }

    void expect_kept_intact() const {
        for (size_t index = 0; index < kept.size(); ++index) {
            EXPECT_TRUE(is_marked(kept[index], kept_bytes, static_cast<uint8_t>(index + 1)));
        }
    }

    // Only hardware is quick enough to write every byte.
    [[nodiscard]] size_t mark_bytes() const {
        return gpu != nullptr && gpu->simulation() == nullptr ? mark_stride : 8;
    }

    void mark(char *block, size_t size, uint8_t value) const {
        for (size_t at = 0; at < size; at += mark_stride) paint(block + at, mark_bytes(), value);
    }

    // A stalled stream has room for only so many commands.
    void queue_mark(char *block, size_t size, uint8_t value, void *stream) const {
        const size_t stride = mark_bytes() == mark_stride ? size : mark_stride;
        for (size_t at = 0; at < size; at += stride)
            gpu->queue_write(block + at, value, stride == size ? size : mark_bytes(), stream);
    }

    [[nodiscard]] testing::AssertionResult is_marked(const char *block, size_t size,
                                                     uint8_t value) const {
        for (size_t at = 0; at < size; at += mark_stride) {
            testing::AssertionResult result = holds(block + at, mark_bytes(), value);
            if (!result) return result << ", " << at / mib << " MiB into the block";
        }
        return testing::AssertionSuccess();
    }

    [[nodiscard]] size_t moved_pages() const { return pool->stats().moved_pages; }

    std::vector<char *> kept;
};

TEST_P(FragmentedHeap, ServesALargeBlockWithinItsSlack) {
    fragment();
    EXPECT_EQ(moved_pages(), 0U);
    char *large = pool->alloc(large_bytes);
    mark(large, large_bytes, new_value);
    EXPECT_GT(moved_pages(), 0U);
    EXPECT_LE(pool->stats().peak_held_bytes, budget_bytes);
    EXPECT_TRUE(is_marked(large, large_bytes, new_value));
    expect_kept_intact();
}

TEST_P(FragmentedHeap, GivesMovedMemoryToOneBlockOnly) {
    fragment();
    constexpr size_t sizes[]{131 * mib, 67 * mib, hole_bytes, 71 * mib, 9 * mib, 9 * mib, mib};
    std::vector<char *> blocks;
    for (const size_t size : sizes) {
        blocks.push_back(pool->alloc(size));
        mark(blocks.back(), size, static_cast<uint8_t>(100 + blocks.size()));
    }
    EXPECT_GT(moved_pages(), 0U);
    for (size_t index = 0; index < blocks.size(); ++index) {
        EXPECT_TRUE(is_marked(blocks[index], sizes[index], static_cast<uint8_t>(101 + index)));
    }
    expect_kept_intact();
}

TEST_P(FragmentedHeap, MoreSlackTradesFootprintForMoves) {
    fragment("slack=100%");
    pool->alloc(large_bytes);
    const cistern_stats roomy = pool->stats();
    fragment("slack=0%");
    pool->alloc(large_bytes);
    EXPECT_LT(pool->stats().peak_held_bytes, roomy.peak_held_bytes);
    EXPECT_GT(moved_pages(), 0U);
    EXPECT_EQ(roomy.moved_pages, 0U);
}

// As in a cache of keys and values, each block is replaced by a slightly larger one. Holes merge
// only within a range.
TEST_P(FragmentedHeap, BlocksThatGrowInTurnMoveNoPages) {
    constexpr size_t step_bytes = 256 * kib;
    pool.emplace(spec("slack=2%,reserve=4GiB"));
    size_t size = 64 * mib;
    std::vector<char *> blocks = pool->alloc_many(32, size);
    for (int step = 0; step < 8; ++step) {
        size += step_bytes;
        for (char *&block : blocks) require(cistern_free(std::exchange(block, pool->alloc(size))));
    }
    const size_t peak_bytes = (blocks.size() + 1) * size;
    EXPECT_EQ(moved_pages(), 0U);
    EXPECT_LE(pool->stats().peak_held_bytes, peak_bytes + peak_bytes / 20);
}

TEST_P(FragmentedHeap, GrowsInsteadUnlessItsBackingIsMoving) {
    for (const char *keys : {"backing=stable,slack=0%", "backing=native,slack=0%,replace=off"}) {
        SCOPED_TRACE(keys);
        fragment(keys);
        pool->alloc(large_bytes);
        EXPECT_EQ(moved_pages(), 0U);
        EXPECT_GT(pool->stats().held_bytes, budget_bytes);
    }
}

TEST_P(FragmentedHeap, ServesALargeBlockUnderALimitThatLeavesNoRoomToGrow) {
    for (const std::string backing : {"moving", "stable"}) {
        SCOPED_TRACE(backing);
        fragment("backing=" + backing + ",limit=" + std::to_string(fragmented_bytes));
        mark(pool->alloc(large_bytes), large_bytes, new_value);
        void *ptr = nullptr;
        EXPECT_FAILS(cistern_alloc(pool->get(), large_bytes, 0, &ptr), CISTERN_OUT_OF_MEMORY);
        EXPECT_LE(pool->stats().peak_held_bytes, fragmented_bytes);
        expect_kept_intact();
    }
}

TEST_P(FragmentedHeap, AMovedBlockIsAlignedFoundAndFreedLikeAnyOther) {
    for (const size_t alignment : {size_t{256}, 4 * kib, 2 * mib, 16 * mib}) {
        SCOPED_TRACE(alignment);
        fragment();
        char *large = pool->alloc(large_bytes, alignment);
        EXPECT_EQ(address_of(large) % alignment, 0U);
        const cistern_block_info info = block_at(large + large_bytes - 1);
        EXPECT_EQ(info.base, large);
        EXPECT_EQ(info.size, large_bytes);
        EXPECT_EQ(info.kind, kind);
        EXPECT_EQ(pool->stats().live_bytes, large_bytes + hole_count * kept_bytes);
        EXPECT_FAILS(cistern_free(large + hole_bytes), CISTERN_UNKNOWN_POINTER);
        EXPECT_OK(cistern_free(large));
        EXPECT_FALSE(is_live(large));
        EXPECT_FAILS(cistern_free(large), CISTERN_UNKNOWN_POINTER);
    }
}

TEST_P(FragmentedHeap, TrimSparesAMovedBlockAndThenGivesAllBack) {
    fragment();
    char *large = pool->alloc(large_bytes);
    mark(large, large_bytes, new_value);
    EXPECT_LT(pool->held_after_trim(), fragmented_bytes - hole_bytes);
    expect_kept_intact();
    free_all(std::exchange(kept, {}));
    EXPECT_LT(pool->held_after_trim(), large_bytes + hole_bytes);
    EXPECT_TRUE(is_marked(large, large_bytes, new_value));
    EXPECT_OK(cistern_free(large));
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(FragmentedHeap, ResetFreesAMovedBlock) {
    fragment();
    char *large = pool->alloc(large_bytes);
    EXPECT_FAILS(pool->close(), CISTERN_BUSY);
    EXPECT_OK(cistern_pool_reset(pool->get()));
    EXPECT_FALSE(is_live(large));
    EXPECT_EQ(pool->stats().live_blocks, 0U);
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

// Where a page can be mapped twice, it moves at once and under pending work.
class Alias : public FragmentedHeap {
protected:
    // Longer than any of these tests takes, unless the pool waits for it.
    [[nodiscard]] std::unique_ptr<Stall> long_stall(void *stream) const {
        return gpu->stall(stream, std::chrono::seconds(5));
    }

    // Gives a stream that lacks a dependency its chance to run too soon.
    void run_ahead(void *stream) const {
        if (gpu->simulation() != nullptr) return gpu->simulation()->run(stream);
        std::this_thread::sleep_for(std::chrono::milliseconds(25));
    }

    // The next owner's write must outlast the stalled ones, and the pool must not wait for those.
    void expect_safe_behind(Stall &stall, size_t size, void *stream) {
        char *block = pool->alloc_on(stream, size);
        queue_mark(block, size, new_value, stream);
        run_ahead(stream);
        EXPECT_FALSE(stall.released()) << "the host waited for the device";
        stall.release();
        finish();
        EXPECT_TRUE(is_marked(block, size, new_value));
        EXPECT_LE(pool->stats().peak_held_bytes, budget_bytes);
        expect_kept_intact();
    }
};

TEST_P(Alias, TakesPagesWithWorkPendingAndComesAfterThatWork) {
    void *first = new_stream();
    for (void *second : {first, new_stream()}) {
        const std::vector<char *> holes = lay_out(some_slack);
        const auto stall = long_stall(first);
        for (char *hole : holes) {
            queue_mark(hole, hole_bytes, old_value, first);
            require(cistern_free_async(hole, first));
        }
        expect_safe_behind(*stall, large_bytes, second);
        EXPECT_GT(moved_pages(), 0U);
    }
}

TEST_P(Alias, TheNextOwnerComesAfterItsWorkAtEitherAddress) {
    void *first = new_stream();
    void *second = new_stream();
    // Through the same alias, through a new one, and at home.
    for (const size_t size : {large_bytes, large_bytes + 2 * hole_bytes, hole_bytes}) {
        SCOPED_TRACE(size);
        fragment();
        char *large = pool->alloc_on(first, large_bytes);
        // The holes that the alias left must not serve instead.
        while (size == hole_bytes && pool->stats().live_bytes + hole_bytes < fragmented_bytes)
            pool->alloc(hole_bytes);
        const auto stall = long_stall(first);
        queue_mark(large, large_bytes, old_value, first);
        require(cistern_free_async(large, first));
        expect_safe_behind(*stall, size, second);
    }
}

TEST_P(Alias, KeepsItsPagesForARecordedStream) {
    void *user = new_stream();
    void *next = new_stream();
    fragment();
    char *large = pool->alloc(large_bytes);
    const auto stall = long_stall(user);
    queue_mark(large, large_bytes, old_value, user);
    require(cistern_record_stream(large + large_bytes / 2, user));
    require(cistern_free_async(large, next));
    // A checked stream can be waited for only once the pool has its handle again.
    require(cistern_free_async(pool->alloc_on(user, 1), user));
    expect_safe_behind(*stall, large_bytes, next);
}

// A lane whose holes have stopped merging scatters its blocks, and the pool grows.
TEST_P(Alias, APendingBlockDoesNotKeepHolesFromMerging) {
    void *user = new_stream();
    pool.emplace(spec("backing=stable"));
    // The blocks are a hole's two halves, one that fences it off, and a smaller hole.
    char *lower = pool->alloc_on(nullptr, 20 * mib);
    char *upper = pool->alloc_on(nullptr, 20 * mib);
    pool->alloc_on(nullptr, kept_bytes);
    char *smaller = pool->alloc_on(nullptr, 30 * mib);
    char *pending = pool->alloc_on(nullptr, kept_bytes);
    const auto stall = long_stall(user);
    require(cistern_record_stream(pending, user));
    require(cistern_free_async(pending, nullptr));

    require(cistern_free_async(lower, nullptr));
    // It fits nowhere, so the pool asks after the pending block.
    pool->alloc_on(nullptr, large_bytes + 8 * hole_bytes);
    require(cistern_free_async(upper, nullptr));
    require(cistern_free_async(smaller, nullptr));
    EXPECT_EQ(pool->alloc_on(nullptr, 18 * mib), smaller);
}

TEST_P(Alias, AHoleIsFilledFromItsStartThoughAPlainAllocationAskedAfterAPart) {
    pool.emplace(spec("backing=stable"));
    char *lower = pool->alloc_on(nullptr, 30 * mib);
    char *middle = pool->alloc_on(nullptr, 20 * mib);
    char *upper = pool->alloc_on(nullptr, 30 * mib);
    pool->alloc_on(nullptr, kept_bytes);
    require(cistern_free_async(middle, nullptr));
    pool->alloc(large_bytes);
    for (char *block : {lower, upper}) require(cistern_free_async(block, nullptr));
    const size_t held_bytes = pool->stats().held_bytes;
    EXPECT_EQ(pool->alloc_on(nullptr, 18 * mib), lower);
    pool->alloc_on(nullptr, 60 * mib);
    EXPECT_EQ(pool->stats().held_bytes, held_bytes);
}

TEST_P(Alias, APlainAllocationTakesNoPageWithWorkPending) {
    void *stream = new_stream();
    void *other = new_stream();
    const std::vector<char *> holes = lay_out(some_slack);
    const auto stall = long_stall(stream);
    for (char *hole : holes) {
        queue_mark(hole, hole_bytes, old_value, stream);
        require(cistern_free_async(hole, stream));
    }
    // An owner that vouches for its own work cannot vouch for the work before.
    require(cistern_free(pool->alloc_on(stream, large_bytes)));
    char *large = pool->alloc(large_bytes);
    queue_mark(large, large_bytes, new_value, other);
    gpu->synchronize(other);
    EXPECT_FALSE(stall->released()) << "the host waited for the device";
    stall->release();
    finish();
    EXPECT_TRUE(is_marked(large, large_bytes, new_value));
}

TEST_P(Alias, StaysMappedUntilItsWorkIsDone) {
    void *stream = new_stream();
    for (const bool closes : {false, true}) {
        fragment();
        const OpenPool results{spec()};
        char *result = results.alloc_painted(1, 0);
        char *large = pool->alloc_on(stream, large_bytes);
        stall(stream);
        queue_mark(large, large_bytes, old_value, stream);
        gpu->queue_copy(result, large + large_bytes - mark_stride, 1, stream);
        require(cistern_free_async(large, stream));
        free_all(std::exchange(kept, {}));
        if (closes) {
            EXPECT_OK(pool->close());
        } else {
            EXPECT_EQ(pool->held_after_trim(), 0U);
        }
        finish();
        EXPECT_TRUE(holds(result, 1, old_value));
    }
}

TEST_P(Alias, ServesAgainWithNoMoreMoves) {
    fragment();
    void *stream = new_stream();
    const auto pass = [&] {
        for (const size_t size : {large_bytes, hole_bytes, 3 * hole_bytes}) {
            char *block = pool->alloc_on(stream, size);
            gpu->queue_write(block + size - 1, old_value, 1, stream);
            require(cistern_free_async(block, stream));
        }
    };
    pass();
    pass();
    const cistern_stats warm = pool->stats();
    for (int round = 0; round < 20; ++round) pass();
    EXPECT_GT(warm.moved_pages, 0U);
    EXPECT_EQ(moved_pages(), warm.moved_pages);
    EXPECT_EQ(pool->stats().peak_held_bytes, warm.peak_held_bytes);
}

TEST_P(Alias, NeverGivesABlockTheSameBytesTwice) {
    // Pages are of 2 MiB. The second block is in the middle of one, and an alias for all the holes
    // starts after it in that page and ends before it.
    limit_to(16 * mib);
    std::vector<char *> blocks;
    for (const size_t quarters : {11U, 2U, 11U, 8U, 24U, 8U})
        blocks.push_back(pool->alloc(quarters * mib / 4));
    free_all({blocks[0], blocks[2], blocks[4]});
    require(cistern_free(pool->alloc(11 * mib + mib / 2)));
    EXPECT_GT(moved_pages(), 0U);
    require(cistern_free(blocks[1]));
    void *ptr = nullptr;
    EXPECT_FAILS(cistern_alloc(pool->get(), 13 * mib, 0, &ptr), CISTERN_OUT_OF_MEMORY);
    EXPECT_OK(cistern_alloc(pool->get(), 12 * mib, 0, &ptr));
}

TEST_P(Alias, OneCopyCrossesItsSeams) {
    constexpr size_t size = least_moved_bytes;
    fragment("slack=0%");
    char *large = pool->alloc(size);
    ASSERT_GT(moved_pages(), 0U);
    std::string bytes(size, '\0');
    for (size_t at = 0; at < size; at += mark_stride) bytes[at] = static_cast<char>(1 + at / mib);
    require(cistern_copy(large, bytes.data(), size));
    EXPECT_TRUE(read_back(large, size) == bytes);
    expect_kept_intact();
}

class SimulatedAlias : public Alias {
protected:
    [[nodiscard]] simulated::Control &driver() const { return *gpu->simulation(); }

    // Runs the scenario with each of its driver calls failing in turn. It arms the fault itself.
    void with_each_call_failing(const std::function<void(size_t nth)> &scenario) {
        for (size_t nth = 1;; ++nth) {
            SCOPED_TRACE(testing::Message() << "call " << nth);
            scenario(nth);
            ASSERT_FALSE(HasFailure()) << driver().failed_call();
            if (!was_hit) return;
        }
    }

    cistern_status with_fault(size_t nth, simulated::Failure failure,
                              const std::function<cistern_status()> &call) {
        driver().fail_call(nth, failure);
        const cistern_status status = call();
        was_hit = !driver().failed_call().empty();
        driver().fail_call(0);
        return status;
    }

    void expect_all_comes_back() {
        expect_kept_intact();
        EXPECT_EQ(driver().resources().bytes, pool->stats().held_bytes);
        EXPECT_OK(cistern_pool_reset(pool->get()));
        EXPECT_EQ(pool->held_after_trim(), 0U);
        EXPECT_EQ(driver().resources().mappings, 0U);
        EXPECT_EQ(gpu->violations(), std::vector<std::string>{});
    }

    // Leaves one idle alias, with work pending on only a part of it.
    void use_part_of_a_alias(void *stream) {
        fragment();
        require(cistern_free(pool->alloc(large_bytes)));
        char *part = pool->alloc_on(stream, least_moved_bytes);
        queue_mark(part, least_moved_bytes, old_value, stream);
        require(cistern_free_async(part, stream));
    }

    bool was_hit = false;
};

TEST_P(SimulatedAlias, ARepeatCallsNoDriver) {
    fragment();
    require(cistern_free(pool->alloc(large_bytes)));
    const size_t calls = driver().calls();
    for (int round = 0; round < 20; ++round) require(cistern_free(pool->alloc(large_bytes)));
    EXPECT_EQ(driver().calls(), calls);
}

TEST_P(SimulatedAlias, SurvivesTheFailureOfAnyCallThatBuildsIt) {
    constexpr size_t size = least_moved_bytes;
    void *first = new_stream();
    void *second = new_stream();
    for (const auto failure : {simulated::Failure::unknown, simulated::Failure::out_of_memory}) {
        with_each_call_failing([&](size_t nth) {
            for (char *hole : lay_out("slack=0%")) {
                gpu->queue_write(hole, old_value, 1, first);
                require(cistern_free_async(hole, first));
            }
            void *ptr = nullptr;
            const cistern_status status = with_fault(nth, failure, [&] {
                return cistern_alloc_async(pool->get(), size, 0, second, &ptr);
            });
            EXPECT_EQ(pool->stats().live_blocks, hole_count + (status == CISTERN_OK ? 1 : 0));
            char *large =
                status == CISTERN_OK ? static_cast<char *>(ptr) : pool->alloc_on(second, size);
            queue_mark(large, size, new_value, second);
            gpu->synchronize(second);
            finish();
            EXPECT_TRUE(is_marked(large, size, new_value));
            expect_all_comes_back();
        });
    }
}

TEST_P(SimulatedAlias, SurvivesTheFailureOfAnyCallThatDropsIt) {
    constexpr size_t size = least_moved_bytes;
    with_each_call_failing([&](size_t nth) {
        fragment("slack=0%");
        require(cistern_free(pool->alloc(size)));
        const size_t keep_bytes = pool->stats().held_bytes - 1;
        with_fault(nth, simulated::Failure::unknown,
                   [&] { return cistern_pool_trim(pool->get(), keep_bytes); });
        char *large = pool->alloc(size);
        mark(large, size, new_value);
        EXPECT_TRUE(is_marked(large, size, new_value));
        expect_all_comes_back();
    });
}

TEST_P(SimulatedAlias, WithNoRoomForItsMappingsThePoolGrows) {
    fragment();
    driver().fail_call(1, simulated::Failure::out_of_memory, "cuMemMap");
    char *large = pool->alloc(large_bytes);
    EXPECT_EQ(driver().failed_call(), "cuMemMap");
    mark(large, large_bytes, new_value);
    expect_all_comes_back();
}

TEST_P(SimulatedAlias, OldOnesGoButNotUnderPendingWork) {
    // The limit makes pages small, so that most sizes are too large for the aliases before them.
    fragment("limit=" + std::to_string(fragmented_bytes));
    void *stream = new_stream();
    for (size_t size = 2 * hole_bytes; size < 7 * hole_bytes; size += 2 * mib) {
        if (size == 6 * hole_bytes) gpu->synchronize(stream);
        char *block = pool->alloc_on(stream, size);
        gpu->queue_write(block, old_value, 1, stream);
        require(cistern_free_async(block, stream));
    }
    EXPECT_LT(driver().resources().mappings, moved_pages());
    expect_all_comes_back();
}

TEST_P(SimulatedAlias, OutlastsPendingWorkOnAPartThatItsNextBlockDoesNotUse) {
    void *first = new_stream();
    void *second = new_stream();
    use_part_of_a_alias(first);
    for (size_t taken = 0; taken < least_moved_bytes; taken += mib) pool->alloc_on(first, mib);
    const size_t moved_before = moved_pages();
    require(cistern_free_async(pool->alloc_on(second, least_moved_bytes), second));
    EXPECT_EQ(moved_pages(), moved_before);
    gpu->synchronize(second);
    require(cistern_pool_trim(pool->get(), 0));
    expect_all_comes_back();
}

TEST_P(SimulatedAlias, NoPageCountsAsGivenBackWhileItIsMappedInOne) {
    const size_t free_bytes = gpu->free_bytes();
    use_part_of_a_alias(new_stream());
    const size_t held_bytes = pool->held_after_trim(large_bytes);
    EXPECT_LE(held_bytes, large_bytes);
    EXPECT_EQ(gpu->free_bytes(), free_bytes - held_bytes);
}

TEST_P(SimulatedAlias, APeerReachesItWhetherAllowedBeforeOrAfter) {
    fragment();
    char *before = pool->alloc(3 * hole_bytes);
    require(cistern_pool_allow_peer(pool->get(), 1));
    const size_t moved_before = moved_pages();
    char *after = pool->alloc(3 * hole_bytes);
    EXPECT_GT(moved_pages(), moved_before);
    for (size_t at = 0; at < 3 * hole_bytes; at += mark_stride) {
        ASSERT_TRUE(driver().reaches(1, before + at) && driver().reaches(1, after + at));
    }
}

TEST_P(SimulatedAlias, AForkedChildMayFreeItsBlockAndClose) {
    fragment();
    char *large = pool->alloc(large_bytes);
    mark(large, large_bytes, new_value);
    EXPECT_TRUE(passes_in_fork([&] {
        EXPECT_OK(cistern_free(large));
        EXPECT_OK(pool->close());
    }));
    EXPECT_TRUE(is_marked(large, large_bytes, new_value));
}

auto pairs_on(Backend backend) {
    return testing::Values(Pair{backend, "streams=checked"}, Pair{backend, "streams=declared"});
}

auto pair_on(std::optional<Backend> backend) {
    return testing::Values(Pair{backend, "pool=heap,backing=moving"});
}

INSTANTIATE_TEST_SUITE_P(Os, FragmentedHeap, pair_on({}));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, FragmentedHeap, pair_on(Backend::simulated_cuda));
INSTANTIATE_TEST_SUITE_P(RealHip, FragmentedHeap,
                         testing::Values(Pair{Backend::real_hip, "virtual_memory=on"}));
INSTANTIATE_TEST_SUITE_P(SimulatedHip6, FragmentedHeap, pair_on(Backend::simulated_hip6));
INSTANTIATE_TEST_SUITE_P(RealLevelZero, FragmentedHeap, pair_on(Backend::real_level_zero));
INSTANTIATE_TEST_SUITE_P(SimulatedLevelZero, FragmentedHeap,
                         pair_on(Backend::simulated_level_zero));
INSTANTIATE_TEST_SUITE_P(RealCuda, FragmentedHeap, pair_on(Backend::real_cuda));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, Alias, pairs_on(Backend::simulated_cuda));
INSTANTIATE_TEST_SUITE_P(RealCuda, Alias, pairs_on(Backend::real_cuda));
INSTANTIATE_TEST_SUITE_P(SimulatedCuda, SimulatedAlias, pair_on(Backend::simulated_cuda));

}  // namespace
}  // namespace cistern::test
