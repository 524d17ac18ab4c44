// cistern replay, on host memory and on the simulated GPU.
#include "test/cli/program.hpp"
#include "test/replay/stored_trace.hpp"

namespace cistern::test {
namespace {

// The first block is live, and at the top of the faulty pool's stack, when the second comes.
constexpr const char *two_blocks =
    "Action,Pointer,Size,Stream\n"
    "allocate,0x1,5242883,0\n"
    "allocate,0x2,100,0\n"
    "free,0x2,100,0\n";

// A block is freed on one stream and its memory wanted on another, then the other way round.
constexpr const char *two_streams =
    "Action,Pointer,Size,Stream\n"
    "allocate,0x1,4194304,1\n"
    "free,0x1,4194304,1\n"
    "allocate,0x2,4194304,2\n"
    "free,0x2,4194304,1\n"
    "allocate,0x3,4194304,0\n";

class Replay : public ProgramTest {
protected:
    Replay() { set_variable("CISTERN_PLUGIN_PATH", built_library("cli_test")); }

    Outcome verify(const std::string &spec, const std::string &trace) const {
        return run({"cistern", "replay", "-", "--verify", "--pool", spec}, trace);
    }

    void expect_failure(const Outcome &outcome, int exit_code, const std::string &message) const {
        EXPECT_EQ(outcome.exit_code, exit_code) << message;
        EXPECT_EQ(outcome.output, "");
        EXPECT_TRUE(contains(outcome.errors, message));
    }

    const std::string gpu_ =
        "cuda:0,driver=\"" + built_library("simulated/libsimulated_cuda.so").string() + "\"";
    // It has no default stream for a trace's stream 0.
    const std::string level_zero_ = "level_zero,driver=\"" +
                                    built_library("simulated/libsimulated_level_zero.so").string() +
                                    "\"";
};

TEST_F(Replay, PrintsATableAndUsesAutoByDefault) {
    write("t.csv", two_blocks);
    set_variable("CISTERN_DEFAULT", "os,pool=faulty");
    const Outcome outcome = run({"cistern", "replay", "t.csv"});
    EXPECT_EQ(outcome.exit_code, 0);
    EXPECT_EQ(outcome.errors, "");
    for (const char *part :
         {"pool            auto\nprovider        os\n", "events          3 on 1 stream\n",
          "peak requested  5.0 MiB\n", "peak held       64.0 MiB\nheld/requested  12.800\n",
          "cold pass", "ns per event"}) {
        EXPECT_TRUE(contains(outcome.output, part));
    }
    EXPECT_FALSE(contains(outcome.output, "verified"));
}

TEST_F(Replay, ComparesPoolsSideBySideAndOutlastsThoseThatFail) {
    const Outcome outcome = run({"cistern", "replay", "-", "--verify", "--pool", "os,limit=4MiB",
                                 "--pool=os,pool=faulty,fault=overlap", "--pool", "os,pool=faulty"},
                                two_blocks);
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_TRUE(
        contains(outcome.output,
                 "pool            os,limit=4MiB   os,pool=faulty,fault=overlap   os,pool=faulty\n"
                 "provider        failed          failed                         os\n"));
    EXPECT_TRUE(contains(outcome.output, "\npeak held" + std::string(54, ' ') + "64.0 MiB\n"));
    EXPECT_TRUE(contains(outcome.errors, "cistern: --pool os,limit=4MiB: <stdin>:2: "));
    EXPECT_TRUE(
        contains(outcome.errors, "\ncistern: --pool os,pool=faulty,fault=overlap: <stdin>:3"));

    const Outcome typo =
        run({"cistern", "replay", "-", "--pool", "os,limt=1", "--pool", "os"}, two_blocks);
    EXPECT_EQ(typo.exit_code, 2);
    EXPECT_TRUE(contains(typo.output, "ns per event"));
}

TEST_F(Replay, PlaysTheLargestRecordedPoolOrTheOneChosen) {
    write("t.csv", stored_trace() + stop_row);
    const std::string largest = run({"cistern", "replay", "t.csv", "--pool", "os"}).output;
    for (const char *part :
         {"recorded pool   1: cuda:0,", "one of 2 pools", "recorded held   6.0 MiB",
          "stopped early   the disk is full", "3 on 2 streams"}) {
        EXPECT_TRUE(contains(largest, part));
    }
    EXPECT_TRUE(
        contains(run({"cistern", "replay", "t.csv", "--pool", "os", "--recorded-pool", "2"}).output,
                 "peak requested  48 B"));
    expect_failure(run({"cistern", "replay", "t.csv", "--recorded-pool", "3"}), 2,
                   "there is no pool 3; its 2 pools are numbered from 1 to 2");
    expect_failure(run({"cistern", "replay", "-", "--recorded-pool", "1"}, two_blocks), 2,
                   "no recording");
}

TEST_F(Replay, VerifiesEveryPoolOnEveryKindOfMemory) {
    for (const std::string &spec :
         {std::string{"os"}, std::string{"os,pool=direct"}, gpu_, gpu_ + ",streams=declared",
          gpu_ + ",pool=direct", gpu_ + ",memory=pinned", gpu_ + ",memory=managed", level_zero_,
          level_zero_ + ",pool=direct"}) {
        const Outcome outcome = verify(spec, two_streams);
        EXPECT_EQ(outcome.exit_code, 0) << spec << ": " << outcome.errors;
        EXPECT_TRUE(contains(outcome.output, "verified        no overlap"));
    }
}

TEST_F(Replay, VerifiesBlocksOfEverySmallSizeAndMoreMarksThanOneBatch) {
    std::string trace = "Action,Pointer,Size\n";
    for (int size = 0; size <= 9; ++size) {
        trace += "allocate," + std::to_string(size + 1) + "," + std::to_string(size) + "\n";
    }
    // Sizes 1 to 4 have one mark and sizes 5 to 9 two, in each of two passes.
    EXPECT_TRUE(contains(verify(gpu_, trace).output, " 28 marks intact"));
    for (int round = 0; round < 17000; ++round) trace += "allocate,x,64\nfree,x,64\n";
    EXPECT_TRUE(contains(verify("os", trace).output, " 68,028 marks intact"));
}

TEST_F(Replay, VerifyPassesTheFaultyPoolWhileItHasNoFault) {
    EXPECT_EQ(verify("os,pool=faulty", two_blocks).exit_code, 0);
    EXPECT_EQ(verify(gpu_ + ",pool=faulty", two_streams).exit_code, 0);
}

TEST_F(Replay, VerifyCatchesAnOverlap) {
    expect_failure(verify("os,pool=faulty,fault=overlap", two_blocks), 1,
                   "<stdin>:3: verification failed: this block overlaps the live one from line 2");
}

TEST_F(Replay, VerifyCatchesLostDataAtBothEndsAndInside) {
    const std::string lost = "<stdin>:2: verification failed: this block lost the data at offset ";
    expect_failure(verify("os,pool=faulty,fault=first_byte", two_blocks), 1, lost + "0 ");
    expect_failure(verify("os,pool=faulty,fault=last_byte", two_blocks), 1, lost + "5242879 ");
    expect_failure(verify("os,pool=faulty,fault=inside", two_blocks), 1, lost);
}

TEST_F(Replay, VerifyCatchesReuseOutOfStreamOrder) {
    // The first block is still to be read on stream 2 when stream 1 writes to the second.
    const std::string trace =
        "Action,Pointer,Size,Stream\n"
        "allocate,0x1,256,1\n"
        "free,0x1,256,2\n"
        "allocate,0x2,256,1\n"
        "free,0x2,256,0\n";
    EXPECT_EQ(verify(gpu_, trace).exit_code, 0);
    expect_failure(verify(gpu_ + ",pool=faulty,fault=stream_order", trace), 1, "lost the data");
}

TEST_F(Replay, NamesTheLineThatRanOutOfMemory) {
    expect_failure(verify("os,limit=4MiB", two_blocks), 1, "cistern: <stdin>:2: os");
}

TEST_F(Replay, RefusesABadTraceOrSpec) {
    write("cut.csv", std::string{two_blocks} + "free,0x1,52");
    expect_failure(run({"cistern", "replay", "cut.csv"}), 2, "cistern: cut.csv:5: ");
    expect_failure(run({"cistern", "replay", "absent.csv"}), 2, "absent.csv: cannot open: No such");
    expect_failure(run({"cistern", "replay", "."}), 2, ".: cannot read: Is a directory");
    expect_failure(verify("os,limt=1G", two_blocks), 2, "limt");
    expect_failure(verify("nowhere", two_blocks), 1, "nowhere");
}

}  // namespace
}  // namespace cistern::test
