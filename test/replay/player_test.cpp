#include "src/replay/player.hpp"

#include <gtest/gtest.h>

#include "src/replay/reader.hpp"
#include "test/replay/stored_trace.hpp"

namespace cistern::replay {
namespace {

// Only a Recorder moves it: a free takes as many seconds as its block has bytes.
struct FreeClock {
    static std::chrono::seconds now() { return time; }
    static inline std::chrono::seconds time{};
};

// Writes down its calls. A block is a number, and a stream a letter.
struct Recorder {
    bool allocate(size_t size, void *stream, void **block) {
        if (size == refused_size) return false;
        *block = reinterpret_cast<void *>(size);
        note("+", *block, stream);
        return true;
    }

    bool free(void *block, void *stream) {
        note("-", block, stream);
        FreeClock::time += std::chrono::seconds{reinterpret_cast<intptr_t>(block)};
        return true;
    }

    void synchronize(void *stream) { calls += std::string{"wait "} + name(stream) + " "; }
    static std::string error() { return "refused"; }

    static const char *name(void *stream) { return stream == nullptr ? "d" : "c"; }
    void note(const char *sign, void *block, void *stream) {
        calls += sign + std::to_string(reinterpret_cast<size_t>(block)) + name(stream) + " ";
    }

    std::string calls;
    size_t refused_size = 0;
};

class PlayerTest : public testing::Test {
protected:
    Trace trace_ = parse_trace(
        "Action,Pointer,Size,Stream\nallocate,a,1,9\nallocate,b,2,0\nfree,b,2,9\n", "t.csv");
    Recorder recorder_;
    std::vector<void *> streams_{nullptr, &recorder_};
};

TEST_F(PlayerTest, PlaysOneColdPassThenTheWarmOnesAndCleansUpAfterEach) {
    Player{trace_, recorder_, streams_}.time(2);
    const std::string pass = "+1c +2d -2c -1c wait d wait c ";
    EXPECT_EQ(recorder_.calls, pass + pass + pass);
}

TEST_F(PlayerTest, TimesTheEventsButNotTheCleaningUp) {
    const Timing timing = Player<Recorder, FreeClock>{trace_, recorder_, streams_}.time(2);
    EXPECT_EQ(timing.cold_seconds, 2);
    EXPECT_DOUBLE_EQ(timing.warm_ns_per_event, 2e9 / 3);
}

TEST_F(PlayerTest, GivesTheRecordedAlignmentToAnAllocatorThatTakesOne) {
    struct Aligner : Recorder {
        bool allocate(size_t /*size*/, size_t alignment, void *stream, void **block) {
            return Recorder::allocate(alignment, stream, block);
        }
    } aligner;
    const Trace trace = parse_trace(test::stored_trace(), "t.csv");
    Player{trace, aligner, streams_}.play();
    EXPECT_EQ(aligner.calls, "+256d +4096c -4096c -256d wait d wait c ");
}

TEST_F(PlayerTest, TellsItsProgressWithinALongPass) {
    std::string text = "Action,Pointer,Size\n";
    for (int round = 0; round < 2500; ++round) text += "allocate,a,1\nfree,a,1\n";
    const Trace trace = parse_trace(text, "t.csv");
    Player player{trace, recorder_, streams_};
    std::vector<size_t> counts;
    player.tell_progress([&](size_t count) { counts.push_back(count); });
    player.play();
    EXPECT_EQ(counts, (std::vector<size_t>{4096, 904}));
    EXPECT_EQ(std::ranges::count(recorder_.calls, '-'), 2500);
}

TEST_F(PlayerTest, NamesTheLineOfAFailureAndLeavesNoBlock) {
    recorder_.refused_size = 2;
    try {
        Player{trace_, recorder_, streams_}.play();
        FAIL() << "the pass succeeded";
    } catch (const Failure &error) {
        EXPECT_STREQ(error.what(), "t.csv:3: refused");
    }
    EXPECT_EQ(recorder_.calls, "+1c -1d ");
}

}  // namespace
}  // namespace cistern::replay
