// cistern run, on programs that use no GPU, and on bad input.
#include "test/cli/program.hpp"

namespace cistern::test {
namespace {

using RunCommand = ProgramTest;

TEST_F(RunCommand, PassesArgumentsInputStatusAndSignalsOn) {
    const Outcome echo =
        run({"cistern", "run", "sh", "-c", "cat; echo \"$@\"; exit 7", "sh", "--trace", "--", "-h"},
            "in ");
    EXPECT_EQ(std::tuple(echo.exit_code, echo.output, echo.errors),
              std::tuple(7, "in --trace -- -h\n", ""));
    EXPECT_EQ(run({"cistern", "run", "--", "sh", "-c", "kill -TERM $$"}).exit_code, -1);
}

TEST_F(RunCommand, LoadsNothingElseIntoAProgramWithNoGpu) {
    const std::string maps =
        run({"cistern", "run", "--trace", "t.csv", "cat", "/proc/self/maps"}).output;
    EXPECT_TRUE(contains(maps, "libcistern-run.so"));
    EXPECT_FALSE(contains(maps, "libcistern.so"));
    EXPECT_FALSE(contains(maps, "libstdc++"));
    EXPECT_FALSE(std::filesystem::exists(folder_ / "t.csv"));
}

TEST_F(RunCommand, RefusesBadInputBeforeItStartsAnything) {
    const std::vector<std::pair<std::vector<std::string>, std::string>> cases{
        {{"run"}, "missing PROGRAM"},
        {{"run", "--options", "limt=1G", "echo"},
         R"(--options "limt=1G": unknown key "limt"; did you mean "limit"?)"},
        {{"run", "--options", "limit=lots", "echo"}, "lots"},
        {{"run", "--options", "limit=1G,limit=2G", "echo"}, "limit"},
        {{"run", "--options", "Streams = Declared", "echo"}, "do not declare"},
        {{"run", "--options", "limit=2048", "echo"}, "write a unit"},
        {{"run", "--options", "cuda:0,limit=1G", "echo"}, "CISTERN_DEFAULT"},
        {{"run", "--options", "name=mine", "echo"}, "itself"},
        {{"run", "--trace", "absent/t.csv", "echo"}, "No such file"},
        {{"run", "--trace", ".", "echo"}, "a folder"},
        {{"suspend", "12x"}, "bad PID"},
        {{"suspend", "--timeout", "0", "1"}, "bad timeout"}};
    for (auto [words, cause] : cases) {
        words.insert(words.begin(), "cistern");
        const Outcome refusal = run(words);
        EXPECT_EQ(std::pair(refusal.exit_code, refusal.output), std::pair(2, std::string{}))
            << cause;
        EXPECT_TRUE(contains(refusal.errors, cause));
    }
    write("data", "");
    EXPECT_EQ(run({"cistern", "run", "./data"}).exit_code, 126);
    EXPECT_EQ(run({"cistern", "run", "./absent"}).exit_code, 127);
    EXPECT_TRUE(contains(run({"cistern", "resume", "2147483647"}).errors, "no such process"));
}

}  // namespace
}  // namespace cistern::test
