// A bracket on one pool, and another pool that has been given the same stream.
#include <future>

#include "test/debug/listener.hpp"
#include "test/pools/capture_fixture.hpp"
#include "test/support/interleaving.hpp"

namespace cistern::test {
namespace {

using namespace std::chrono_literals;

// A sleep would take far longer.
void spin_for(std::chrono::nanoseconds time) {
    const auto end = std::chrono::steady_clock::now() + time;
    while (std::chrono::steady_clock::now() < end) {
    }
}

class OtherPool : public Capture {
protected:
    static constexpr size_t large = 9 * mib;

    enum class Use { trim, alloc, alloc_async, free_on_default, free_on_stream, close };

    void SetUp() override {
        Capture::SetUp();
        if (!IsSkipped()) taker = new_stream();
    }

    void TearDown() override {
        close_bracket();
        other.reset();
        Capture::TearDown();
    }

    void open_bracket() { require(cistern_capture_begin(pool->get(), stream, &bracket)); }
    void close_bracket() { cistern_capture_release(std::exchange(bracket, nullptr)); }

    void open_other(const std::string &keys = "") { other.emplace(spec(keys)); }

    void free_with_work(void *on) {
        for (const size_t size : {kib, large}) {
            char *block = other->alloc_on(on, size);
            gpu->queue_write(block, 1, kib, on);
            require(cistern_free_async(block, on));
        }
    }

    // Each wants the memory that the stream has freed: a free, to keep an idle limit.
    void make(Use use, char *live) {
        if (use == Use::trim) {
            EXPECT_OK(cistern_pool_trim(other->get(), 0));
        } else if (use == Use::alloc) {
            EXPECT_OK(cistern_free(other->alloc(large)));
        } else if (use == Use::alloc_async) {
            char *block = other->alloc_on(taker, large);
            if (taker != nullptr) gpu->queue_write(block, 2, kib, taker);
            EXPECT_OK(cistern_free_async(block, taker));
        } else if (use == Use::close) {
            other.reset();
        } else {
            EXPECT_OK(cistern_free_async(live, use == Use::free_on_stream ? stream : nullptr));
        }
    }

    // Gives act each point between the use's driver calls in turn, and runs finish after the use.
    void at_every_point(Use use, bool is_bracketed_first, const Interleaving::Act &act,
                        const std::function<void()> &finish) {
        for (size_t nth = 1;; ++nth) {
            SCOPED_TRACE(testing::Message() << "use " << static_cast<int>(use) << ", call " << nth);
            if (is_bracketed_first) open_bracket();
            const bool frees = use == Use::free_on_default || use == Use::free_on_stream;
            open_other(frees ? "idle_limit=0" : "");
            char *live = other->alloc_on(freer.value_or(stream), mib);
            free_with_work(freer.value_or(stream));
            bool has_acted = false;
            {
                const Interleaving interleaving{*gpu->simulation(), nth, [&] {
                                                    has_acted = true;
                                                    act();
                                                }};
                make(use, live);
            }
            if (has_acted) finish();
            close_bracket();
            other.reset();
            ASSERT_EQ(gpu->violations(), std::vector<std::string>{});
            if (!has_acted) return;
        }
    }

    // With streams=checked a pool never touches a created stream unasked.
    bool can_interleave() { return gpu->simulation() != nullptr && is_declared(); }

    std::optional<OpenPool> other;
    std::optional<void *> freer;  // if it is not the bracketed stream
    void *taker = nullptr;
    cistern_capture *bracket = nullptr;
};

TEST_P(OtherPool, LeavesABracketedStreamAloneWheneverItsCaptureBegins) {
    if (!can_interleave()) GTEST_SKIP() << "it takes declared streams on a simulated driver";
    for (const Use use : {Use::trim, Use::alloc, Use::alloc_async, Use::free_on_default,
                          Use::free_on_stream, Use::close}) {
        at_every_point(
            use, true, [&] { gpu->begin_capture(stream); },
            [&] { EXPECT_TRUE(gpu->end_capture(stream)); });
    }
}

TEST_P(OtherPool, LeavesTheDefaultStreamAloneWheneverABlockingStreamsCaptureBegins) {
    if (gpu->simulation() == nullptr) GTEST_SKIP() << "it takes a simulated driver";
    stream = new_stream(true);
    for (const bool is_taker : {false, true}) {
        void *side = new_stream();
        freer = is_taker ? side : nullptr;
        taker = is_taker ? nullptr : side;
        for (const Use use : {Use::trim, Use::alloc, Use::alloc_async, Use::free_on_default}) {
            at_every_point(
                use, true, [&] { gpu->begin_capture(stream, CaptureMode::relaxed); },
                [&] { EXPECT_TRUE(gpu->end_capture(stream)); });
        }
    }
}

TEST_P(OtherPool, LikeTheBracketedOneCallsNoDriverToFreeOnTheDefaultStream) {
    if (gpu->simulation() == nullptr) GTEST_SKIP() << "it counts a simulated driver's calls";
    char *block = pool->alloc_on(nullptr, mib);
    open_bracket();
    const size_t calls = gpu->working_calls();
    EXPECT_OK(cistern_free_async(block, nullptr));
    EXPECT_EQ(gpu->working_calls(), calls);
}

// The other thread gets as far as it can, and a little time to get there.
TEST_P(OtherPool, FinishesWithTheStreamBeforeABracketOpens) {
    if (!can_interleave()) GTEST_SKIP() << "it takes declared streams on a simulated driver";
    std::future<void> begun;
    const auto begin_meanwhile = [&] {
        begun = std::async(std::launch::async, [&] {
            open_bracket();
            gpu->begin_capture(stream, CaptureMode::relaxed);
        });
        begun.wait_for(5ms);
    };
    for (const Use use : {Use::alloc, Use::alloc_async}) {
        at_every_point(use, false, begin_meanwhile, [&] {
            begun.get();
            EXPECT_TRUE(gpu->end_capture(stream));
        });
    }
}

// The same race for a real driver, whose calls cannot be stepped through. Each round begins the
// capture a little later.
TEST_P(OtherPool, SpoilsNoCaptureThatBeginsAsItTakesTheStreamsMemory) {
    if (!is_declared()) GTEST_SKIP() << "it takes declared streams";
    open_other();
    for (auto delay = 0ns; delay < 20us; delay += 100ns) {
        free_with_work(stream);
        std::optional<Graph> graph;
        char *block = nullptr;
        on_threads(2, [&](size_t index) {
            spin_for(index == 0 ? delay : 10us);
            if (index == 0) {
                graph.emplace(*gpu, pool->get(), stream, CaptureMode::relaxed);
            } else {
                block = other->alloc_on(taker, large);
            }
        });
        ASSERT_TRUE(graph.has_value() && graph->try_end()) << "after " << delay.count() << " ns";
        gpu->synchronize(taker);
        ASSERT_OK(cistern_free(block));
        ASSERT_EQ(other->held_after_trim(), 0U);
    }
}

TEST_P(OtherPool, WaitsForTheWholeContextOnlyUntilTheLastBracketHasEnded) {
    if (!is_declared()) GTEST_SKIP() << "it takes declared streams";
    open_other();
    const OpenPool third{spec("debug=on")};
    cistern_capture *second = nullptr;
    free_with_work(stream);
    open_bracket();
    ASSERT_OK(cistern_capture_begin(third.get(), stream, &second));
    close_bracket();
    const auto stall = gpu->stall(taker, 50ms);
    EXPECT_EQ(other->held_after_trim(), 0U);
    EXPECT_TRUE(stall->released());

    EXPECT_OK(cistern_capture_end(second));
    char *block = other->alloc_on(stream, large);
    EXPECT_OK(cistern_free_async(block, stream));
    gpu->synchronize_device();
    EXPECT_EQ(other->alloc(large), block);
    cistern_capture_release(second);
}

TEST_P(OtherPool, StillGetsAtWhatItsOtherStreamsHaveFreed) {
    open_other("limit=16M");
    Graph &graph = begin(stream);
    for (void *on : {taker, static_cast<void *>(nullptr)}) {
        free_with_work(on);
        make(Use::alloc, nullptr);
        EXPECT_EQ(other->held_after_trim(), 0U);
    }
    graph.end();
}

TEST_P(OtherPool, ThatIsBracketedSecondStillGivesTheGraphWhatTheStreamHadFreed) {
    open_other("limit=16M");
    free_with_work(stream);
    gpu->synchronize(stream);
    open_bracket();
    Graph graph{*gpu, other->get(), stream, CaptureMode::global};
    EXPECT_OK(cistern_free_async(other->alloc_on(stream, large), stream));
    graph.end();
}

TEST_P(OtherPool, StillHasAStreamWaitForAThirdOneOnTheDevice) {
    if (!is_declared()) GTEST_SKIP() << "it takes declared streams";
    void *third = new_stream();
    open_other("limit=24M");
    char *better_fit = other->alloc_on(stream, large);
    (void)other->alloc(mib);
    char *wanted = other->alloc_on(third, 11 * mib);
    const auto stall = gpu->stall(third, 5s);
    EXPECT_OK(cistern_free_async(better_fit, stream));
    EXPECT_OK(cistern_free_async(wanted, third));
    open_bracket();
    EXPECT_EQ(other->alloc_on(taker, large), wanted);
    close_bracket();
    EXPECT_EQ(other->alloc_on(taker, large), better_fit);
    EXPECT_FALSE(stall->released());
}

// A pool that cannot give its memory back warns. The fixture checks that none went from under work.
TEST_P(OtherPool, ThatIsClosedDuringTheCaptureGivesAllBack) {
    stream = new_stream(true);
    open_other();
    free_with_work(stream);
    free_with_work(nullptr);
    Graph &graph = begin(stream);
    Listener log;
    EXPECT_OK(other->close());
    EXPECT_EQ(log.take(), "");
    graph.end();
}

TEST_P(OtherPool, ThatHasReleasedTheStreamGivesAllBackWithNoFence) {
    if (!is_declared()) GTEST_SKIP() << "it takes declared streams";
    open_other();
    free_with_work(stream);
    ASSERT_OK(cistern_stream_release(other->get(), stream));
    Graph &graph = begin(stream);
    Listener log;
    EXPECT_OK(other->close());
    EXPECT_EQ(log.take(), "");
    graph.end();
}

TEST_P(OtherPool, ThatHoldsNothingClosesWithNoWaitForOtherWork) {
    open_other();
    free_with_work(stream);
    EXPECT_EQ(other->held_after_trim(), 0U);
    open_bracket();
    const auto stall = gpu->stall(taker, 5s);
    EXPECT_OK(other->close());
    EXPECT_FALSE(stall->released());
}

std::vector<CaptureCase> bracketed_cases() {
    std::vector<CaptureCase> cases = capture_cases();
    std::erase_if(cases, [](const CaptureCase &each) { return each.told == Told::nothing; });
    return cases;
}

INSTANTIATE_TEST_SUITE_P(, OtherPool, testing::ValuesIn(bracketed_cases()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace cistern::test
