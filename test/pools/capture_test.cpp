// Graph capture: whose a graph's memory is and for how long, and that nothing spoils a capture.
#include <future>

#include "test/migration/cargo.hpp"
#include "test/pools/capture_fixture.hpp"

namespace cistern::test {
namespace {

bool overlap(const char *one, const char *other, size_t size) {
    return one < other + size && other < one + size;
}

// A graph's memory

TEST_P(Capture, KeepsItsTemporariesFromEveryoneElseUntilItIsReleased) {
    for (const char *keys : {"", "backing=native", "memory=pinned", "idle_limit=0"}) {
        for (const size_t size : sizes) {
            SCOPED_TRACE(testing::Message() << keys << " " << size);
            open(keys);
            Graph &graph = begin(stream);
            char *result = pool->alloc_on(stream, size);
            fill_through_temporary(result, 7, size, stream);
            graph.end();
            EXPECT_EQ(pool->stats().live_blocks, 1U);
            expect_to_run_apart(graph, size);
            EXPECT_TRUE(holds(result, size, 7));

            EXPECT_OK(cistern_free(result));
            graph.release();
            expect_all_memory_back();
        }
    }
}

TEST_P(Capture, GraphsUnderOneResumedBracketShareTheirTemporaries) {
    if (!is_bracketed()) GTEST_SKIP() << "it takes a bracket";
    for (const char *keys : {"", "backing=native"}) {
        open(keys);
        char *result = pool->alloc(16 * mib);
        cistern_capture *shared = nullptr;
        std::vector<std::unique_ptr<CapturedGraph>> graphs;
        for (uint8_t batch = 8; batch != 0; --batch) {
            void *on = batch % 2 == 0 ? stream : new_stream();
            require(shared == nullptr ? cistern_capture_begin(pool->get(), on, &shared)
                                      : cistern_capture_resume(shared, on));
            EXPECT_FAILS(cistern_capture_resume(shared, on), CISTERN_INVALID_ARGUMENT, {"is open"});
            gpu->begin_capture(on);
            fill_through_temporary(result, batch, 2 * mib * batch, on);
            graphs.push_back(gpu->end_graph(on));
            require(cistern_capture_end(shared));
        }
        EXPECT_LE(pool->held_after_trim(), 36 * mib) << keys;
        const char *other = pool->alloc_painted(16 * mib, 0xee);
        for (const uint8_t batch : {uint8_t{3}, uint8_t{8}, uint8_t{1}}) {
            graphs[8 - batch]->launch(stream);
            gpu->synchronize(stream);
            EXPECT_TRUE(holds(result, 2 * mib * batch, batch));
        }
        EXPECT_TRUE(holds(other, 16 * mib, 0xee));
        graphs.clear();
        cistern_capture_release(shared);
        require(cistern_pool_reset(pool->get()));
        expect_all_memory_back();
    }
}

TEST_P(Capture, GraphsUnderOneResumedBracketShareWhatTheirSideStreamsUsed) {
    if (!is_bracketed() || !has_capture_ids())
        GTEST_SKIP() << "it takes one bracket for all streams";
    char *result = pool->alloc(4 * mib);
    cistern_capture *shared = nullptr;
    for (uint8_t value = 1; value <= 6; ++value) {
        require(shared == nullptr ? cistern_capture_begin(pool->get(), stream, &shared)
                                  : cistern_capture_resume(shared, stream));
        gpu->begin_capture(stream);
        void *side = new_stream();
        gpu->follow(side, stream);
        char *recorded = pool->alloc_on(stream, 4 * mib);
        require(cistern_record_stream(recorded, side));
        fill_through_temporary(result, value, 4 * mib, side);
        gpu->follow(stream, side);
        require(cistern_free_async(recorded, stream));
        const std::unique_ptr<CapturedGraph> graph = gpu->end_graph(stream);
        require(cistern_capture_end(shared));
        graph->launch(stream);
        gpu->synchronize(stream);
        EXPECT_TRUE(holds(result, 4 * mib, value));
    }
    EXPECT_LE(pool->stats().peak_held_bytes, 16 * mib);
    cistern_capture_release(shared);
}

TEST_P(Capture, ReusesItsOwnTemporaries) {
    for (const size_t size : sizes) {
        char *result = pool->alloc(size);
        Graph &graph = begin(stream);
        const char *first = fill_through_temporary(result, 1, size, stream);
        for (uint8_t value = 2; value <= 5; ++value)
            EXPECT_EQ(fill_through_temporary(result, value, size, stream), first);
        graph.end();
        graph.run();
        EXPECT_TRUE(holds(result, size, 5));
    }
}

TEST_P(Capture, KeepsABlockOfItsOwnThatIsFreedAfterItsEnd) {
    for (const size_t size : sizes) {
        Graph &graph = begin(stream);
        const std::array blocks{pool->alloc_on(stream, size), pool->alloc_on(stream, size)};
        for (char *block : blocks) gpu->queue_write(block, 1, size, stream);
        graph.end();
        EXPECT_OK(cistern_free(blocks[0]));
        EXPECT_OK(cistern_free_async(blocks[1], stream));
        EXPECT_FAILS(cistern_free(blocks[1]), CISTERN_UNKNOWN_POINTER);
        expect_to_run_apart(graph, size);
        graph.release();
        expect_all_memory_back();
    }
}

// The input comes from the host, from the stream, or from a graph that has been released.
TEST_P(Capture, NeverReusesAnInputThatIsFreedInIt) {
    for (int source = 0; source < 3; ++source) {
        for (const size_t size : sizes) {
            SCOPED_TRACE(testing::Message() << source << " " << size);
            open("");
            Graph *maker = source == 2 ? &begin(stream) : nullptr;
            char *input = source == 0 ? pool->alloc(size) : pool->alloc_on(stream, size);
            if (maker != nullptr) {
                maker->end();
                maker->release();
            }
            EXPECT_OK(cistern_pool_trim(pool->get(), 0));
            paint(input, size, 3);
            const std::array results{pool->alloc(size), pool->alloc(size)};

            Graph &graph = begin(stream);
            gpu->queue_copy(results[0], input, size, stream);
            EXPECT_OK(cistern_free_async(input, stream));
            fill_through_temporary(results[1], 4, size, stream);
            graph.end();
            graph.run();
            expect_to_run_apart(graph, size);
            EXPECT_TRUE(holds(results[0], size, 3));
            EXPECT_TRUE(holds(results[1], size, 4));
        }
    }
}

TEST_P(Capture, KeepsABlockThatIsRecordedOnItsStream) {
    for (const size_t size : sizes) {
        char *block = pool->alloc(size);
        Graph &graph = begin(stream);
        gpu->queue_write(block, 1, size, stream);
        EXPECT_OK(cistern_record_stream(block, stream));
        graph.end();
        EXPECT_OK(cistern_free(block));
        expect_to_run_apart(graph, size);
        graph.release();
        expect_all_memory_back();
    }
}

TEST_P(Capture, TakesNoMemoryThatEarlierWorkStillUses) {
    for (const size_t size : sizes) {
        char *earlier = pool->alloc_on(stream, size);
        const auto stall = gpu->stall(stream);
        gpu->queue_write(earlier, 1, size, stream);
        EXPECT_OK(cistern_free_async(earlier, stream));
        Graph &graph = begin(stream);
        EXPECT_FALSE(overlap(pool->alloc_on(stream, size), earlier, size));
        graph.end();
        EXPECT_FALSE(stall->released());
    }
}

TEST_P(Capture, TakesIdleMemoryBeforeThePoolGrows) {
    EXPECT_OK(cistern_free_async(pool->alloc_on(stream, 8 * mib), stream));
    gpu->synchronize(stream);
    const size_t held_bytes = pool->stats().held_bytes;
    Graph &graph = begin(stream);
    (void)pool->alloc_on(stream, 8 * mib);
    graph.end();
    EXPECT_EQ(pool->stats().held_bytes, held_bytes);
}

TEST_P(Capture, CanHaveABlockMadeOfMovedPagesWhichThenStayPut) {
    if ((pool->provider_info().flags & CISTERN_PROVIDER_ALIASES_PAGES) == 0)
        GTEST_SKIP() << "no page can be mapped twice";
    constexpr size_t part = 32 * mib;
    constexpr size_t size = 3 * part;
    char *result = pool->alloc(kib);
    const std::vector<char *> parts = pool->alloc_many(8, part);
    for (size_t index = 0; index < parts.size(); index += 2) EXPECT_OK(cistern_free(parts[index]));
    const auto touch = [&](char *block, size_t bytes, uint8_t value) {
        for (size_t at = 0; at < bytes; at += mib) gpu->queue_write(block + at, value, kib, stream);
    };

    Graph &graph = begin(stream);
    char *temporary = pool->alloc_on(stream, size);
    touch(temporary, size, 7);
    gpu->queue_copy(result, temporary + size - mib, kib, stream);
    EXPECT_OK(cistern_free_async(temporary, stream));
    graph.end();
    EXPECT_GT(pool->stats().moved_pages, 0U);

    for (size_t index = 1; index < parts.size(); index += 2) EXPECT_OK(cistern_free(parts[index]));
    char *other = pool->alloc_on(stream, 2 * size);
    touch(other, 2 * size, 9);
    EXPECT_OK(cistern_pool_trim(pool->get(), 0));
    graph.run();
    EXPECT_TRUE(holds(result, kib, 7));
    for (size_t at = 0; at < 2 * size; at += mib) ASSERT_TRUE(holds(other + at, kib, 9)) << at;
    free_all({result, other});
    graph.release();
    expect_all_memory_back();
}

TEST_P(Capture, DoesNotUseUpTheSlackOfOtherWork) {
    for (const bool is_freed_in_it : {true, false}) {
        open("slack=50%");
        Graph &graph = begin(stream);
        char *own = pool->alloc_on(stream, 128 * mib);
        if (is_freed_in_it) require(cistern_free_async(own, stream));
        graph.end();
        if (!is_freed_in_it) require(cistern_free(own));
        const std::vector<char *> parts = pool->alloc_many(4, 32 * mib);
        free_all({parts[0], parts[2]});
        pool->alloc(64 * mib);
        EXPECT_EQ(pool->stats().moved_pages, 0U);
    }
}

TEST_P(Capture, KeepsMemoryThatItFellBackOn) {
    if (gpu->simulation() == nullptr) GTEST_SKIP() << "it would fill the device";
    if (GetParam().backend == Backend::simulated_hip7)
        GTEST_SKIP() << "HIP 7 gives no managed memory during a capture";
    become({.capacity_bytes = 16 * mib}, "fallback=managed");
    constexpr size_t size = 8 * mib;
    char *filler = pool->alloc(12 * mib);
    Graph &graph = begin(stream);
    char *block = pool->alloc_on(stream, size);
    gpu->queue_write(block, 1, kib, stream);
    graph.end();
    EXPECT_OK(cistern_free(block));
    char *other = pool->alloc(size);
    paint(other, kib, 2);
    graph.run();
    EXPECT_TRUE(holds(other, kib, 2));
    free_all({other, filler});
    graph.release();
    expect_all_memory_back();
}

TEST_P(Capture, IncludesAStreamThatJoinsIt) {
    for (const size_t size : sizes) {
        void *side = new_stream();
        EXPECT_OK(cistern_free_async(pool->alloc_on(side, size), side));
        const std::array results{pool->alloc(size), pool->alloc(size)};
        Graph &graph = begin(stream);
        Bracket joined = join(side);
        // The two branches may run at once.
        const char *on_side = fill_through_temporary(results[0], 1, size, side);
        EXPECT_FALSE(overlap(fill_through_temporary(results[1], 2, size, stream), on_side, size));
        gpu->follow(stream, side);
        graph.end();
        expect_to_run_apart(graph, size);
        EXPECT_TRUE(holds(results[0], size, 1));
        EXPECT_TRUE(holds(results[1], size, 2));

        free_all({results[0], results[1]});
        graph.release();
        joined.reset();
        expect_all_memory_back();
    }
}

TEST_P(Capture, SharesNothingWithAnotherAndIsReleasedAlone) {
    for (const size_t size : sizes) {
        void *second_stream = new_stream();
        const std::array results{pool->alloc(size), pool->alloc(size), pool->alloc(size)};
        Graph &first = begin(stream, CaptureMode::relaxed);
        Graph &second = begin(second_stream, CaptureMode::relaxed);
        const char *one = fill_through_temporary(results[0], 1, size, stream);
        const char *two = fill_through_temporary(results[1], 2, size, second_stream);
        first.end();
        second.end();
        Graph &third = begin(stream);
        const char *three = fill_through_temporary(results[2], 3, size, stream);
        third.end();
        EXPECT_FALSE(overlap(one, two, size) || overlap(one, three, size) ||
                     overlap(two, three, size));
        first.release();
        expect_to_run_apart(second, size);
        expect_to_run_apart(third, size);
        EXPECT_TRUE(holds(results[1], size, 2));
        EXPECT_TRUE(holds(results[2], size, 3));
    }
}

TEST_P(Capture, WorksOnThePerThreadStream) {
    void *own = gpu->per_thread_stream();
    char *result = pool->alloc(mib);
    Graph &graph = begin(own);
    const char *temporary = fill_through_temporary(result, 7, mib, own);
    on_another_thread([&] {
        char *block = pool->alloc_on(own, mib);
        EXPECT_FALSE(overlap(block, temporary, mib));
        EXPECT_OK(cistern_free_async(block, own));
    });
    graph.end();
    expect_to_run_apart(graph, mib);
    EXPECT_TRUE(holds(result, mib, 7));
}

TEST_P(Capture, OnThePerThreadStreamIncludesAStreamThatJoinsBeforeItUsesThePool) {
    void *side = new_stream();
    stream = gpu->per_thread_stream();
    char *result = pool->alloc(mib);
    Graph &graph = begin(stream);
    const Bracket joined = join(side);
    fill_through_temporary(result, 7, mib, side);
    gpu->follow(stream, side);
    graph.end();
    expect_to_run_apart(graph, mib);
    EXPECT_TRUE(holds(result, mib, 7));
}

TEST_P(Capture, CanBeMadeAgainAndAgainWithoutThePoolGrowing) {
    if (!is_bracketed() && gpu->simulation() == nullptr)
        GTEST_SKIP() << "the pool does not learn at once that a graph is gone";
    char *result = pool->alloc(mib);
    size_t held_bytes = 0;
    for (int round = 0; round < 50; ++round) {
        Graph &graph = begin(stream);
        for (const size_t size : {kib, mib}) fill_through_temporary(result, 1, size, stream);
        graph.end();
        graph.release();
        if (round == 0) held_bytes = pool->stats().held_bytes;
    }
    EXPECT_EQ(pool->stats().held_bytes, held_bytes);
}

// With no bracket, nobody vouches that the work is done.

TEST_P(Capture, OutlastsItsGraphWhileALaunchIsPending) {
    if (is_bracketed()) GTEST_SKIP() << "the caller vouches for that";
    char *result = pool->alloc(mib);
    Graph &graph = begin(stream);
    const char *temporary = fill_through_temporary(result, 7, mib, stream);
    graph.end();
    graph.run();
    const auto stall = gpu->stall(stream, std::chrono::seconds(2));
    graph.launch();
    graph.release();
    for (const char *block : pool->alloc_many(4, mib))
        EXPECT_TRUE(!overlap(block, temporary, mib) || stall->released());
    stall->release();
    gpu->synchronize(stream);
}

TEST_P(Capture, LeavesAnInputBehindTheWorkThatCameBeforeIt) {
    if (is_bracketed()) GTEST_SKIP() << "the caller vouches for that";
    for (const bool is_known_stream : {false, true}) {
        open("");
        char *input = is_known_stream ? pool->alloc_on(stream, mib) : pool->alloc(mib);
        const auto stall = gpu->stall(stream);
        gpu->queue_write(input, 1, mib, stream);
        Graph &graph = begin(stream);
        EXPECT_OK(cistern_free_async(input, stream));
        graph.end();
        graph.release();
        const std::vector<char *> blocks = pool->alloc_many(4, mib);
        for (const char *block : blocks) EXPECT_FALSE(overlap(block, input, mib));
        stall->release();
        free_all(blocks);
        expect_all_memory_back();
    }
}

TEST_P(Capture, ThatIsSpoiledStillServesAndTakesNothingFromAnEarlierGraph) {
    char *result = pool->alloc(mib);
    Graph &earlier = begin(stream);
    const char *temporary = fill_through_temporary(result, 7, mib, stream);
    earlier.end();

    Graph &spoiled = begin(stream);
    EXPECT_ANY_THROW(gpu->synchronize(stream));
    char *block = pool->alloc_on(stream, mib);
    EXPECT_FALSE(overlap(block, temporary, mib));
    EXPECT_OK(cistern_free_async(block, stream));
    EXPECT_OK(cistern_free_async(result, stream));
    EXPECT_FALSE(spoiled.try_end());
    spoiled.release();
    earlier.release();
    expect_all_memory_back();
    if (gpu->simulation() == nullptr) return;
    // The one is this test's own.
    EXPECT_EQ(gpu->violations().size(), 1U);
    close();
    gpu.reset();
}

// Spoiling

TEST_P(Capture, SurvivesAllThatAnotherThreadDoesWithPools) {
    for (const char *keys : {"limit=16M", "limit=16M,backing=native", "limit=16M,idle_limit=1M"}) {
        SCOPED_TRACE(keys);
        open(keys);
        void *other = new_stream();
        char *result = pool->alloc(kib);
        char *input = pool->alloc(mib);
        EXPECT_OK(cistern_free_async(pool->alloc_on(stream, mib), stream));
        const auto use_pools = [&] {
            for (const size_t size : sizes) {
                EXPECT_OK(cistern_free(pool->alloc_painted(size, 1)));
                for (void *on : {other, static_cast<void *>(nullptr)})
                    EXPECT_OK(cistern_free_async(pool->alloc_on(on, size), on));
            }
            free_all(pool->exhaust(mib));
            EXPECT_OK(cistern_pool_trim(pool->get(), 0));
            const OpenPool passing{spec(keys)};
            EXPECT_OK(cistern_free_async(passing.alloc_on(other, mib), other));
        };
        Graph &graph = begin(stream);
        fill_through_temporary(result, 7, kib, stream);
        EXPECT_OK(cistern_free_async(input, stream));
        on_another_thread(use_pools);
        use_pools();
        graph.end();
        graph.run();
        EXPECT_TRUE(holds(result, kib, 7));
    }
}

TEST_P(Capture, SurvivesRunningOutOfMemory) {
    open("limit=16M");
    char *result = pool->alloc(kib);
    Graph &graph = begin(stream);
    EXPECT_OK(cistern_free_async(pool->alloc_on(stream, 9 * mib), stream));
    void *block = nullptr;
    EXPECT_FAILS(cistern_alloc(pool->get(), 9 * mib, 0, &block), CISTERN_OUT_OF_MEMORY);
    EXPECT_FAILS(cistern_alloc_async(pool->get(), 16 * mib, 0, stream, &block),
                 CISTERN_OUT_OF_MEMORY);
    fill_through_temporary(result, 7, kib, stream);
    graph.end();
    graph.run();
    EXPECT_TRUE(holds(result, kib, 7));
}

// Outside a capture, such a block is what makes the pool fence the whole context.
TEST_P(Capture, SurvivesTheFreeOfABlockThatIsRecordedOnAnotherStream) {
    open("limit=16M");
    void *other = new_stream();
    void *brief = new_stream();
    char *block = pool->alloc(9 * mib);
    gpu->queue_write(block, 1, kib, other);
    EXPECT_OK(cistern_record_stream(block, other));
    const auto capture_on = [&](void *on) -> Graph & {
        Graph &graph = begin(on, CaptureMode::relaxed);
        EXPECT_OK(cistern_free_async(pool->alloc_on(on, kib), on));
        return graph;
    };
    // Neither the end of an earlier capture nor that of a later one says anything about this one.
    Graph &earlier = capture_on(stream);
    earlier.end();
    Graph &graph = capture_on(stream);
    earlier.release();
    capture_on(brief).end();
    EXPECT_OK(cistern_free_async(pool->alloc_on(brief, kib), brief));

    on_another_thread([&] {
        EXPECT_OK(cistern_free(block));
        EXPECT_OK(cistern_pool_trim(pool->get(), 0));
        if (is_bracketed()) free_all(pool->exhaust(mib));
    });
    graph.end();
    EXPECT_OK(cistern_free_async(pool->alloc_on(stream, kib), stream));
    EXPECT_OK(cistern_free(pool->alloc(9 * mib)));
}

TEST_P(Capture, OfABlockingStreamSurvivesMemoryThatWasFreedOnTheDefaultOne) {
    open("limit=16M");
    void *blocking = new_stream(true);
    EXPECT_OK(cistern_free_async(pool->alloc_on(nullptr, 9 * mib), nullptr));
    Graph &graph = begin(blocking);
    EXPECT_OK(cistern_free_async(pool->alloc_on(blocking, mib), blocking));
    on_another_thread([&] {
        free_all(pool->exhaust(mib));
        EXPECT_OK(cistern_pool_trim(pool->get(), 0));
    });
    graph.end();
    EXPECT_OK(cistern_free(pool->alloc(9 * mib)));
}

// A stream may join at any moment, so asking first whether it has is no protection.
TEST_P(Capture, HasThePoolLeaveOtherStreamsAloneYetReuseWhatTheyFree) {
    if (!is_bracketed()) GTEST_SKIP() << "it takes a bracket";
    open("limit=16M");
    void *other = new_stream();
    EXPECT_OK(cistern_free_async(pool->alloc_on(other, 9 * mib), other));
    const auto stream_queries = [&] {
        simulated::Control *simulation = gpu->simulation();
        return simulation == nullptr
                   ? 0
                   : simulation->calls("cuStreamQuery") + simulation->calls("hipStreamQuery");
    };
    Graph &graph = begin(stream);
    const size_t before = stream_queries();
    EXPECT_OK(cistern_free_async(pool->alloc(9 * mib), other));
    EXPECT_OK(cistern_free(pool->alloc(9 * mib)));
    EXPECT_EQ(stream_queries(), before);
    graph.end();
}

TEST_P(Capture, SurvivesAThreadThatNeverStopsUsingThePool) {
    void *other = new_stream();
    void *side = new_stream();
    char *result = pool->alloc(mib);
    const Background busy{[&] {
        for (const size_t size : sizes) {
            char *block = pool->alloc_on(other, size);
            gpu->queue_write(block, 9, kib, other);
            require(cistern_free_async(block, other));
        }
        require(cistern_pool_trim(pool->get(), 0));
    }};
    for (uint8_t round = 0; round < 8; ++round) {
        for (void *on : {stream, side}) EXPECT_OK(cistern_free_async(pool->alloc_on(on, mib), on));
        Graph &graph = begin(stream);
        const Bracket joined = join(side);
        fill_through_temporary(result, round, kib, side);
        gpu->follow(stream, side);
        graph.end();
        graph.run();
        EXPECT_TRUE(holds(result, kib, round));
        graph.release();
    }
}

// A capture that no pool knows of, on a blocking stream, which most can spoil.
class Unseen : public Capture {
protected:
    [[nodiscard]] bool needs_graph_memory() const override { return false; }

    void during_capture(const std::function<void()> &use_pools) {
        Graph &graph = begin(new_stream(true));
        on_another_thread(use_pools);
        EXPECT_TRUE(graph.try_end());
    }

    // Only a fence over the context can tell that the block is idle.
    void strand(const OpenPool &owner, size_t size) {
        void *brief = gpu->create_stream();
        char *block = owner.alloc(size);
        EXPECT_OK(cistern_free_async(owner.alloc_on(brief, 1), brief));
        gpu->queue_write(block, 1, kib, brief);
        EXPECT_OK(cistern_record_stream(block, brief));
        EXPECT_OK(cistern_free(block));
        gpu->destroy_stream(brief);
    }

    static bool is_simulated_cuda() { return GetParam().backend == Backend::simulated_cuda; }
};

TEST_P(Unseen, SurvivesTheSweepOfVanishedStreams) {
    constexpr size_t rounds = 80;
    during_capture([&] {
        for (size_t round = 0; round < rounds; ++round) strand(*pool, 16 * mib);
    });
    EXPECT_LT(pool->stats().peak_held_bytes, rounds * 16 * mib);
}

TEST_P(Unseen, SurvivesEveryCallThatWaitsForAVanishedStream) {
    during_capture([&] {
        for (const char *keys : {"limit=16M", "pool=direct", "pool=arena,limit=64M"}) {
            const OpenPool other{spec(keys)};
            for (int round = 0; round < 2; ++round) strand(other, 9 * mib);
            EXPECT_OK(cistern_pool_trim(other.get(), 0));
            strand(other, 9 * mib);
        }
    });
}

TEST_P(Unseen, SurvivesBlocksThatAreRecordedOnStreamsWithNoIds) {
    if (gpu->simulation() != nullptr) become(simulated::no_stream_ids, "");
    constexpr size_t rounds = 40;
    void *created = new_stream();
    during_capture([&] {
        for (size_t round = 0; round < rounds; ++round) {
            char *block = pool->alloc(16 * mib);
            for (void *on : {created, gpu->per_thread_stream()})
                EXPECT_OK(cistern_record_stream(block, on));
            EXPECT_OK(cistern_free(block));
        }
        EXPECT_EQ(pool->held_after_trim(), 0U);
    });
    // A real runtime's events may pass more slowly than these rounds go.
    if (gpu->simulation() == nullptr) return;
    EXPECT_LT(pool->stats().peak_held_bytes, rounds * 16 * mib);
}

TEST_P(Unseen, SurvivesASuspendASaveAndAMigration) {
    const Folder folder;
    const std::string path = folder / "saved";
    const OpenPool target{spec("")};
    char *block = pool->alloc_painted(3 * mib, 5);
    const bool can_suspend =
        cistern_provider_supports(cistern_pool_provider(pool->get()),
                                  CISTERN_FEATURE_VIRTUAL_MEMORY) == CISTERN_OK;
    cistern_relocation *map = nullptr;
    during_capture([&] {
        if (can_suspend) {
            EXPECT_OK(cistern_pool_suspend(pool->get(), nullptr));
            EXPECT_OK(cistern_pool_resume(pool->get(), nullptr));
        }
        EXPECT_OK(cistern_pool_save(pool->get(), path.c_str(), nullptr));
        EXPECT_OK(cistern_pool_migrate(pool->get(), target.get(), nullptr, &map));
    });
    void *moved = nullptr;
    EXPECT_OK(cistern_relocate(map, block, &moved));
    cistern_relocation_destroy(map);
    EXPECT_TRUE(holds(static_cast<char *>(moved), 3 * mib, 5));
}

TEST_P(Unseen, SurvivesTheCloseOfAPoolFromBeforeAReset) {
    if (!is_simulated_cuda()) GTEST_SKIP() << "it takes pages that outlive a reset";
    close();
    OpenPool old{spec("")};
    (void)old.alloc(mib);
    ASSERT_TRUE(gpu->reset_device());
    open("");
    during_capture([&] { EXPECT_OK(old.close()); });
}

TEST_P(Unseen, SurvivesAFenceThatKeepsFailing) {
    if (!is_simulated_cuda()) GTEST_SKIP() << "it takes faults";
    simulated::Control &driver = *gpu->simulation();
    for (const char *failing : {"cuMemHostRegister_v2", "cuStreamCreate", "cuLaunchHostFunc"}) {
        open("");
        strand(*pool, 9 * mib);
        const simulated::Control::Interruption fail = [&](std::string_view symbol) {
            if (symbol == failing) driver.fail_own_call(1, simulated::Failure::unknown);
        };
        during_capture([&] {
            driver.interrupt_own_calls(&fail);
            EXPECT_FAILS(cistern_pool_trim(pool->get(), 0), CISTERN_DRIVER_ERROR, {failing});
            driver.interrupt_own_calls(nullptr);
            EXPECT_EQ(pool->held_after_trim(), 0U);
        });
    }
}

// What keeps the fence gentle must cost neither safety nor other threads' time.

TEST_P(Unseen, SweepTakesOneFenceForManyStreamsAndHoldsUpNoOtherThread) {
    if (!is_simulated_cuda()) GTEST_SKIP() << "it counts a simulated driver's calls";
    const auto fences = [&] { return gpu->simulation()->calls("cuMemHostUnregister"); };
    const auto stall = gpu->stall(stream, std::chrono::seconds(5));
    auto sweeper = std::async(std::launch::async, [&] {
        for (int round = 0; round < 200 && fences() == 0; ++round) strand(*pool, 16 * mib);
    });
    while (fences() == 0 && !stall->released()) std::this_thread::yield();
    EXPECT_OK(cistern_free(pool->alloc(mib)));
    EXPECT_FALSE(stall->released());
    stall->release();
    sweeper.get();
    EXPECT_EQ(fences(), 1U);
}

TEST_P(Unseen, StreamWithNoIdKeepsARecordedBlockThoughItsHandleIsReused) {
    if (!is_simulated_cuda()) GTEST_SKIP() << "it takes an old driver";
    become(simulated::no_stream_ids, "");
    void *brief = gpu->create_stream();
    char *block = pool->alloc(9 * mib);
    const auto stall = gpu->stall(brief, std::chrono::seconds(5));
    gpu->queue_write(block, 1, kib, brief);
    EXPECT_OK(cistern_record_stream(block, brief));
    gpu->destroy_stream(brief);
    ASSERT_EQ(new_stream(), brief);
    EXPECT_OK(cistern_free(block));
    EXPECT_OK(cistern_free_async(pool->alloc_on(brief, 1), brief));
    gpu->synchronize(brief);
    EXPECT_FALSE(overlap(pool->alloc(9 * mib), block, 9 * mib));
    EXPECT_FALSE(stall->released());
}

// An event on a blocking stream of the pool's own would spoil no capture, but would miss this work.
TEST_P(Unseen, BlockingStreamsWorkComesBeforeAFreeOnTheDefaultStream) {
    void *blocking = new_stream(true);
    char *block = pool->alloc_on(nullptr, 9 * mib);
    const auto stall = gpu->stall(blocking, std::chrono::seconds(5));
    gpu->queue_write(block, 1, kib, blocking);
    EXPECT_OK(cistern_free_async(block, nullptr));
    EXPECT_FALSE(overlap(pool->alloc(9 * mib), block, 9 * mib));
    EXPECT_FALSE(stall->released());
}

INSTANTIATE_TEST_SUITE_P(, Unseen, testing::ValuesIn(unbracketed_cases()),
                         testing::PrintToStringParamName());

// Misuse

TEST_P(Capture, RefusesBracketsThatMakeNoSense) {
    cistern_capture *capture = nullptr;
    EXPECT_INVALID(cistern_capture_begin(nullptr, stream, &capture), {"pool"});
    EXPECT_INVALID(cistern_capture_begin(pool->get(), stream, nullptr), {"capture"});
    EXPECT_INVALID(cistern_capture_begin(pool->get(), nullptr, &capture), {"default stream"});
    EXPECT_INVALID(cistern_capture_end(nullptr), {"capture"});
    cistern_capture_release(nullptr);

    ASSERT_OK(cistern_capture_begin(pool->get(), stream, &capture));
    cistern_capture *second = capture;
    EXPECT_FAILS(cistern_capture_begin(pool->get(), stream, &second), CISTERN_BUSY, {"end it"});
    EXPECT_EQ(second, nullptr);
    EXPECT_FAILS(cistern_stream_release(pool->get(), stream), CISTERN_UNSUPPORTED, {"captured"});
    EXPECT_OK(cistern_capture_end(capture));
    EXPECT_INVALID(cistern_capture_end(capture), {"ended already"});
    EXPECT_FAILS(pool->close(), CISTERN_BUSY, {"1 capture", "release"});
    cistern_capture_release(capture);
    EXPECT_OK(pool->close());
}

TEST_P(Capture, CanBeBracketedLateAndReleasedWithNoEnd) {
    gpu->begin_capture(stream);
    cistern_capture *capture = nullptr;
    EXPECT_OK(cistern_capture_begin(pool->get(), stream, &capture));
    char *kept = pool->alloc_on(stream, kib);
    fill_through_temporary(kept, 7, kib, stream);
    EXPECT_TRUE(gpu->end_capture(stream));
    cistern_capture_release(capture);
    EXPECT_TRUE(is_live(kept));
    EXPECT_OK(cistern_free_async(kept, stream));
    EXPECT_EQ(pool->held_after_trim(), 0U);
}

TEST_P(Capture, KeepsItsMemoryThroughAResetAndItsGraphMayOutliveThePool) {
    Graph &graph = begin(stream);
    gpu->queue_write(pool->alloc_on(stream, mib), 1, mib, stream);
    graph.end();
    EXPECT_OK(cistern_pool_reset(pool->get()));
    expect_to_run_apart(graph, mib);
    EXPECT_OK(cistern_pool_reset(pool->get()));
    EXPECT_EQ(pool->close(), is_bracketed() ? CISTERN_BUSY : CISTERN_OK);
    graph.release();
}

TEST_P(Capture, IsRefusedByThePoolWithNoStreamOrder) {
    const OpenPool direct{gpu->spec("pool=direct")};
    cistern_capture *capture = nullptr;
    EXPECT_FAILS(cistern_capture_begin(direct.get(), stream, &capture), CISTERN_UNSUPPORTED,
                 {"pool=heap"});
}

INSTANTIATE_TEST_SUITE_P(, Capture, testing::ValuesIn(capture_cases()),
                         testing::PrintToStringParamName());

// A capture with no bracket, whose graph the pool cannot watch.
class Unwatched : public Capture {
protected:
    [[nodiscard]] bool needs_graph_memory() const override { return false; }

    // Before each call, prepare may plant a fault.
    void expect_refusals(cistern_status status, const std::function<void()> &prepare) {
        for (const char *keys : {"", "debug=on"}) {
            for (const size_t size : sizes) {
                SCOPED_TRACE(testing::Message() << keys << " " << size);
                open(keys);
                expect_refusals_of(size, status, prepare);
            }
        }
    }

private:
    void expect_refusals_of(size_t size, cistern_status status,
                            const std::function<void()> &prepare) {
        char *block = pool->alloc(size);
        require(cistern_block_set_label(block, "input"));
        const size_t held_bytes = pool->stats().held_bytes;
        Graph &graph = begin(stream);
        gpu->queue_write(block, 7, size, stream);
        void *refused = nullptr;
        prepare();
        EXPECT_FAILS(cistern_alloc_async(pool->get(), size, 0, stream, &refused), status,
                     {"cistern_capture_begin"});
        prepare();
        EXPECT_FAILS(cistern_record_stream(block, stream), status, {"cistern_capture_begin"});
        prepare();
        EXPECT_FAILS(cistern_free_async(block, stream), status, {"cistern_capture_begin"});
        EXPECT_FAILS(cistern_stream_release(pool->get(), stream), CISTERN_UNSUPPORTED,
                     {"end the capture"});
        graph.end();
        EXPECT_EQ(pool->stats().live_blocks, 1U);
        EXPECT_EQ(pool->stats().held_bytes, held_bytes);
        char label[CISTERN_LABEL_BYTES]{};
        EXPECT_OK(cistern_block_get_label(block, label));
        EXPECT_STREQ(label, "input");
        graph.run();
        EXPECT_TRUE(holds(block, size, 7));
        EXPECT_OK(cistern_free(block));
        EXPECT_EQ(pool->held_after_trim(), 0U);
    }
};

TEST_P(Unwatched, IsRefusedByADriverThatNeverTellsWhenAGraphIsGone) {
    if (!is_old_hip()) GTEST_SKIP() << "this one tells";
    expect_refusals(CISTERN_UNSUPPORTED, [] {});
}

TEST_P(Unwatched, IsRefusedWhenWatchingFails) {
    if (is_old_hip() || gpu->simulation() == nullptr)
        GTEST_SKIP() << "no watch can be made to fail";
    const std::string prefix = GetParam().backend == Backend::simulated_hip7 ? "hip" : "cu";
    for (const char *call : {"UserObjectCreate", "GraphRetainUserObject", "UserObjectRelease"}) {
        expect_refusals(CISTERN_DRIVER_ERROR, [&] {
            gpu->simulation()->fail_call(1, simulated::Failure::unknown, prefix + call);
        });
    }
}

INSTANTIATE_TEST_SUITE_P(, Unwatched, testing::ValuesIn(unbracketed_cases()),
                         testing::PrintToStringParamName());

TEST(HostCapture, DoesNothingButKeepThePoolOpen) {
    for (const char *spec : {"os", "os,pool=direct"}) {
        OpenPool pool{spec};
        cistern_capture *capture = nullptr;
        ASSERT_OK(cistern_capture_begin(pool.get(), nullptr, &capture));
        EXPECT_OK(cistern_free_async(pool.alloc_on(nullptr, mib), nullptr));
        EXPECT_OK(cistern_capture_end(capture));
        EXPECT_EQ(pool.held_after_trim(), 0U);
        EXPECT_FAILS(pool.close(), CISTERN_BUSY, {"1 capture"});
        cistern_capture_release(capture);
    }
}

}  // namespace
}  // namespace cistern::test
