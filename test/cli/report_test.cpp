// cistern report, and the progress that it shares with cistern replay.
#include <fcntl.h>

#include "src/cli/progress.hpp"
#include "test/cli/program.hpp"
#include "test/replay/stored_trace.hpp"

namespace cistern::test {
namespace {

constexpr const char *log_trace =
    "Action,Pointer,Size,Held,Label\n"
    "allocate,a,3145728,yes,one\n"
    "allocate,b,3145728,no,two\n"
    "allocate failure,0,1099511627776,,\n"
    "free,a,,,\n";

// What a reader sees: each run of tags becomes one "|".
std::string words_of(const std::string &page) {
    std::string words;
    bool is_in_tag = false;
    for (const char character : page) {
        if (character == '<' && !words.ends_with('|')) words += '|';
        if (character == '<') is_in_tag = true;
        if (!is_in_tag && character != '\n') words += character;
        if (character == '>') is_in_tag = false;
    }
    return words;
}

class Report : public ProgramTest {
protected:
    Report() { set_variable("CISTERN_DEFAULT", "os"); }

    std::string page_of(const std::string &trace, const std::vector<std::string> &more = {}) const {
        std::vector<std::string> words{"cistern", "report", "-", "--output", "-"};
        words.insert(words.end(), more.begin(), more.end());
        const Outcome outcome = run(words, trace);
        EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
        return outcome.output;
    }

    static void expect_words(const std::string &page, std::initializer_list<const char *> parts) {
        const std::string words = words_of(page);
        for (const char *part : parts) EXPECT_TRUE(contains(words, part));
    }
};

TEST_F(Report, ShowsEachRecordedPool) {
    expect_words(
        page_of(stored_trace()),
        {"|Its whole spec|cuda:0,memory=device,pool=heap|",
         "|Peak requested|3.0 MiB|in 2 blocks|Peak held|6.0 MiB|1.999 times requested|",
         "|Allocations|2|on 2 streams|Failed allocations|1|Never freed|1000 B|in 1 block|",
         "|1 failed allocation|", "|trace line 6, at 0.000020 s|64.0 GiB|1000 B|2.0 MiB|",
         "|3.0 MiB at 0x7f0000200000: ",
         // The label came after the peak.
         "|Share| a,b;c # &lt;b&gt;é&lt;/b&gt; |11|1|3.0 MiB|100.0%|weights &quot;fc1&quot;|4|1|",
         "recording ends.|Label or call site|Row in the trace|Blocks|Size|Share|weights &quot;fc1",
         "|Share|weights &quot;fc1&quot;|4|1|1000 B|", "|Pool 2: os,pool=arena|",
         "|blocks of 48 B|8|1|48 B|", "every block was freed"});
    EXPECT_FALSE(contains(page_of(stored_trace(), {"--recorded-pool", "2"}), "cuda:0"));
}

TEST_F(Report, PlaysATraceThatWasNotRecordedAndSaysSo) {
    expect_words(page_of(log_trace, {"--pool", "os,pool=direct"}),
                 {"come from playing the trace on |os,pool=direct (", "|Peak held|6.0 MiB|1.000 ",
                  "|trace line 4|1.0 TiB|6.0 MiB|6.0 MiB|", "|blocks of 3.0 MiB|2|2|6.0 MiB|",
                  "|Never freed|3.0 MiB|"});
    expect_words(page_of(stored_trace(), {"--pool", "os,pool=direct"}),
                 {"come from playing the trace on", "|Peak held|3.0 MiB|"});
}

TEST_F(Report, ReadsWhatTheRecorderWrites) {
    write("log.csv", log_trace);
    set_variable("CISTERN_TRACE", "made.csv");
    ASSERT_EQ(run({"cistern", "replay", "log.csv", "--pool", "os,pool=direct"}).exit_code, 0);
    // Six passes of two allocations.
    expect_words(page_of(read("made.csv")),
                 {"|Pool 1: os,memory=host,pool=direct|",
                  "|Peak requested|6.0 MiB|in 2 blocks|Peak held|6.0 MiB|", "|Allocations|12|",
                  "every block was freed"});
}

// Blocks that grow in turn, with a small one kept between each two, from a pool that held them all.
std::string rank_of(size_t count) {
    std::string trace =
        "# cistern trace "
        "1\nSeconds,Action,Pointer,Size,Stream,Alignment,Pool,Held,Label,Stack\n0,open,,,,,1,0,"
        "cuda:0,\n";
    size_t held = 0;
    for (size_t block = 1; block <= count; ++block) {
        const size_t size = block * (size_t{8} << 20);
        const std::string rest = ",0,0,1," + std::to_string(held += size) + ",,";
        trace +=
            "0,allocate,8," + std::to_string(size) + rest +
            (block == 1 ? "1 alloc@/usr/include/a.h:1 grow@/src/a%20b.py:7 main@m.py:2\n" : "1\n");
        trace += "0,allocate," + std::to_string(block * 512) + ",512" + rest +
                 (block == 1 ? "2 keep@k.py:9\n" : "2\n");
        trace += "0,free,8," + rest + "\n";
    }
    return trace;
}

TEST_F(Report, StacksByCallSiteAndSaysWhatWouldHelp) {
    const std::string page = page_of(rank_of(20));
    expect_words(page, {"|grow (a b.py:7), called from main (m.py:2)|Call stack|alloc "
                        "(/usr/include/a.h:1)|grow (/src/a b.py:7)|main (m.py:2)|61|1|160.0 MiB|",
                        "|keep (k.py:9)|Call stack|keep (k.py:9)|5|20|10.0 KiB|100.0%|",
                        "would hold |1.5 GiB| less, which is 90%"});
    EXPECT_TRUE(contains(page, R"(<path class="layer c1")"));
    expect_words(page_of("Action,Pointer,Size\nallocate,a,42949672960\n"),
                 {"a model of a CUDA device|", "No other backing would hold even 5% less",
                  "100% is |blocks of 40.0 GiB|"});
}

// Two holes of 24 MiB lie beside live blocks, which a request for 40 MiB can use only by moving
// pages.
std::string recording_of(const std::string &keys, const std::string &ending) {
    return "# cistern trace "
           "1\nSeconds,Action,Pointer,Size,Alignment,Pool,Held,Label\n0,open,,,,1,0,\"cuda:0," +
           keys +
           "\"\n"
           "0,allocate,1,33554432,,1,0,\n0,allocate,2,33554432,,1,0,\n0,free,1,,,1,0,\n0,allocate,"
           "3,8388608,,1,0,\n"
           "0,free,2,,,1,0,\n0,allocate,4,26214400,,1,0,\n0,allocate,5,6291456,,1,0,\n0,free,4,,,1,"
           "67108864,\n" +
           ending;
}

TEST_F(Report, TriesWhatFailedInTheProgramUnderItsLimit) {
    const std::string keys = "backing=native,limit=67108864";
    const std::string scattered = recording_of(keys, "0,allocate failure,0,41943040,,1,0,\n");
    expect_words(page_of(scattered), {"A pool with |backing=moving", "would have met every request",
                                      "The default elsewhere|out of memory|"});
    expect_words(page_of(recording_of(keys, "0,allocate failure,0,67108864,,1,0,\n")),
                 {"No setting meets every request", "was for |64.0 MiB|"});
    const Outcome replay =
        run({"cistern", "replay", "-", "--pool", "os," + keys, "--pool", "os"}, scattered);
    EXPECT_TRUE(contains(replay.output, "failed requests 1 of 1 failed here too"));
    EXPECT_TRUE(contains(replay.output, "met here"));
}

TEST_F(Report, TakesNoCreditForWhatTheDebugModeHeld) {
    const std::string page =
        page_of(recording_of("backing=moving,debug=on", "0,hold,,,,1,1073741824,\n"));
    expect_words(page,
                 {"|956.0 MiB| more than a replay with its backing, because of the debug mode",
                  "would hold |4.0 MiB| less"});
}

TEST_F(Report, TakesAllTheRanksOfAJob) {
    std::vector<std::string> words{"cistern", "report"};
    for (size_t rank = 1; rank <= 10; ++rank) {
        words.push_back("job." + std::to_string(rank) + ".csv");
        write(words.back(),
              rank_of(rank) + (rank == 1 ? "0,allocate failure,0,99,0,0,1,0,,2\n" : ""));
    }
    ASSERT_EQ(run(words).exit_code, 0);
    const std::string page = read("job.html");
    expect_words(page,
                 {"|job.1.csv and 9 others|",
                  "|job.2.csv, pool 1: cuda:0|16.0 MiB|20.0%|24.0 MiB|1.0 KiB|0|",
                  "called from main (m.py:2)|10|440.0 MiB|",
                  "in the job|Label or call site|Blocks|Size|Share|keep (k.py:9)|55|27.5 KiB|",
                  ", in |keep (k.py:9)|"});
    // The one that failed, and then the largest.
    for (int file = 0; file < 10; ++file)
        EXPECT_EQ(bool{contains(page, "<h2 id=\"pool" + std::to_string(file) + "-0")},
                  file != 1 && file != 2)
            << file;
    write("job.2.csv", "# cistern trace 1\n");
    EXPECT_EQ(run(words).exit_code, 2);
    expect_words(read("job.html"),
                 {"A trace is left out:| |job.2.csv", "|job.3.csv, pool 1: cuda:0|24.0 MiB|"});
    words.emplace_back("-");
    EXPECT_TRUE(contains(run(words).errors, "must all be files"));
}

TEST_F(Report, CountsWhatALateLogLacks) {
    const std::string late = std::string{log_trace} + "free,old,8,,\n";
    expect_words(page_of(late), {"1 free of earlier blocks passed over"});
    EXPECT_TRUE(
        contains(run({"cistern", "replay", "-"}, late).output, "passed over     1 free of"));
}

TEST_F(Report, KeepsAGraphsMemoryApartUntilItsRelease) {
    const auto held_with = [&](const std::string &release) {
        const std::string trace =
            "# cistern trace "
            "1\nSeconds,Action,Pointer,Size,Alignment,Pool,Held,Label,Partition\n0,open,,,,1,0,x,\n"
            "0,allocate,1,67108864,,1,0,,7\n0,free,1,,,1,0,,\n0,allocate,1,67108864,,1,0,,7\n0,"
            "free,1,,,1,0,,\n" +
            release + "0,allocate,2,67108864,,1,0,,\n";
        EXPECT_EQ(run({"cistern", "replay", "-", "--verify"}, trace).exit_code, 0);
        return page_of(trace, {"--pool", "os"});
    };
    expect_words(held_with(""), {"|Peak held|128.0 MiB|"});
    expect_words(held_with("0,hold,,,,1,0,,7\n"), {"|Peak held|64.0 MiB|"});
}

TEST_F(Report, CallsNothingALeakAfterAnEarlyStop) {
    const Outcome outcome = run({"cistern", "report", "-"}, stored_trace() + stop_row);
    EXPECT_TRUE(contains(outcome.errors, "stopped early (the disk is full)"));
    expect_words(read("report.html"),
                 {"stopped early:| |the disk is full|", "not known to be leaks"});
    EXPECT_FALSE(contains(read("report.html"), ">Leaks<"));
}

TEST_F(Report, KeepsLabelsSpecsAndNamesAsText) {
    const std::string cell = "\"</title></svg><script>'\"\"&lt;{}\xff\xc2\x9b\"\n";
    write("<img>.csv", recording_start + "1,0,open,,,,,1,0," + cell +
                           "1,0,allocate,0x100,64,0,0,1,64,\n1,0,label,0x100,,,,1,64," + cell +
                           "1,0,stop,,,,,,," + cell);
    EXPECT_EQ(run({"cistern", "report", "<img>.csv"}).exit_code, 0);
    const std::string page = read("<img>.html");
    EXPECT_TRUE(contains(
        page,
        R"(<bdi>&lt;/title&gt;&lt;/svg&gt;&lt;script&gt;&#39;&quot;&amp;lt;{}\xff\xc2\x9b</bdi>)"));
    for (const char *part : {"<script", "<img", "\xff", "://", "url(", "src="}) {
        EXPECT_FALSE(contains(page, part)) << part;
    }
}

TEST_F(Report, StaysSmallAndKeepsAPeakOfOneRow) {
    std::string trace = recording_start + "1,0,open,,,,,1,0,\"os\"\n";
    for (size_t block = 1; block <= 30000; ++block) {
        const std::string time = "1," + std::to_string(block);
        const std::string address = std::to_string(block * 96);
        trace += time + ",allocate," + address + ",64,0,0,1,4096,\n";
        trace += time + ",label," + address + ",,,,1,4096,\"" + address + "\"\n";
        if (block != 15001) continue;
        trace += time + ",allocate,0x7000000000,1072781760,0,0,1,2147483648,\n";
        trace += time + ",free,0x7000000000,,0,,1,4096,\n";
    }
    const std::string page = page_of(trace);
    EXPECT_LT(page.size(), 120000U);
    // On an axis from 0 at 260 to 2 GiB at 24, held rises to the top and requested half way.
    EXPECT_TRUE(contains(page, "H470V24H471V260"));
    EXPECT_TRUE(contains(page, "H470V142H471V"));
    expect_words(page, {"|29,950 others|"});
}

TEST_F(Report, DrawsAnyAddressesAndCountsThePoolsThatItLeavesOut) {
    std::string trace = recording_start;
    for (int pool = 1; pool <= 40; ++pool) {
        const std::string number = std::to_string(pool);
        trace += "1,0,open,,,,," + number + ",0,\"os\"\n";
        trace += "1,0,allocate,1," + number + ",0,0," + number + ",0,\n";
    }
    trace +=
        "1,0,allocate,0xffffffffffffff00,4096,0,0,39,0,\n"
        "1,0,allocate,2,0xffffffffffff0000,0,0,40,0xffffffffffffffff,\n"
        "1,0,allocate,3,1,0,0,40,0,\n";
    expect_words(page_of(trace), {"Not shown: 8 pools, with |36 B| live", "|Pool 9: os|",
                                  "|Pool 40: os|", "the next block is 16.0 EiB further on"});
}

TEST_F(Report, NeverReplacesATrace) {
    write("t.html", log_trace);
    std::filesystem::create_hard_link(folder_ / "t.html", folder_ / "linked");
    for (const std::vector<std::string> &words : std::vector<std::vector<std::string>>{
             {"cistern", "report", "t.html"},
             {"cistern", "report", "t.html", "--output", "linked"},
             {"cistern", "report", "-", "--output", "t.html"}}) {
        const Outcome outcome = run(words, log_trace);
        EXPECT_EQ(outcome.exit_code, 2);
        EXPECT_TRUE(contains(outcome.errors, "is a trace, which the page would replace"));
    }
    set_variable("CISTERN_TRACE", "t.html");
    EXPECT_EQ(run({"cistern", "report", "linked"}).exit_code, 0);
    EXPECT_EQ(read("t.html"), log_trace);
}

TEST_F(Report, NeverReplacesATraceInUtf16) {
    std::string wide = "\xff\xfe";
    for (const char character : std::string{log_trace}) wide += {character, '\0'};
    write("wide.csv", wide);
    EXPECT_EQ(run({"cistern", "report", "-", "--output", "wide.csv"}, log_trace).exit_code, 2);
    EXPECT_EQ(read("wide.csv"), wide);
}

TEST_F(Report, ReplacesAnOldPageOnlyWithAWholeOne) {
    write("t.csv", log_trace);
    write("t.html", "old");
    EXPECT_EQ(run({"cistern", "report", "t.csv", "--pool", "os,limit=4MiB"}).exit_code, 1);
    EXPECT_EQ(read("t.html"), "old");
    const Outcome lost = run({"cistern", "report", "t.csv", "--output", "absent/t.html"});
    EXPECT_EQ(lost.exit_code, 1);
    EXPECT_TRUE(contains(lost.errors, "absent/t.html: cannot write: No such"));
    EXPECT_TRUE(contains(run({"cistern", "report", "t.csv"}).output, "wrote t.html ("));
    EXPECT_TRUE(read("t.html").ends_with("</html>\n"));
}

TEST_F(Report, WritesWhereADescriptorThatItIsGivenHasGotTo) {
    write("t.csv", log_trace);
    const int log = open((folder_ / "log").c_str(), O_WRONLY | O_CREAT, 0600);
    ASSERT_GE(log, 0);
    const std::string descriptor = "/dev/fd/" + std::to_string(log);
    std::filesystem::create_symlink(descriptor, folder_ / "link");
    for (const std::string &output : {descriptor, std::string{"link"}}) {
        EXPECT_EQ(dprintf(log, "before\n"), 7);
        EXPECT_EQ(run({"cistern", "report", "t.csv", "--output", output}).exit_code, 0);
    }
    close(log);
    EXPECT_TRUE(read("log").starts_with("before\n<!doctype html>"));
    EXPECT_TRUE(contains(read("log"), "</html>\nbefore\n<!doctype html>"));

    const Outcome refused = run({"cistern", "report", "t.csv", "--output", "/dev/stdin"}, "kept");
    EXPECT_TRUE(contains(refused.errors, "/dev/stdin: cannot write"));
    EXPECT_EQ(read("input"), "kept");
}

std::string progress_of(bool is_terminal) {
    std::FILE *file = std::tmpfile();
    {
        const cli::Progress::Clock::time_point start;
        cli::Progress progress{file, is_terminal, start};
        progress.update("early", 1, 100, start + std::chrono::milliseconds{1900});
        progress.update("reading", 2048, 0, start + std::chrono::milliseconds{2000});
        progress.update("soon", 2, 100, start + std::chrono::milliseconds{2100});
        progress.update("timing", 1, 4, start + std::chrono::seconds{3});
        progress.update("timing", 3, 4, start + std::chrono::seconds{8});
    }
    std::rewind(file);
    std::string text(256, '\0');
    text.resize(std::fread(text.data(), 1, text.size(), file));
    std::fclose(file);
    return text;
}

TEST(Progress, GivesALogAFewPlainLines) {
    EXPECT_EQ(progress_of(false), "cistern: reading: 2.0 KiB\ncistern: timing: 75%\n");
}

TEST(Progress, GivesATerminalOneLineAndWipesIt) {
    EXPECT_EQ(progress_of(true),
              "\rcistern: reading: 2.0 KiB\rcistern: timing: 25%     \rcistern: timing: 75%\r" +
                  std::string(20, ' ') + "\r");
}

}  // namespace
}  // namespace cistern::test
