// The command line, and cistern info.
#include <cistern/base.h>

#include <algorithm>

#include "test/cli/program.hpp"

namespace cistern::test {
namespace {

using Command = ProgramTest;
using Info = ProgramTest;

TEST_F(Command, PrintsItsVersion) {
    const Outcome outcome = run({"cistern", "--version"});
    EXPECT_EQ(outcome.exit_code, 0);
    EXPECT_EQ(outcome.output, "cistern " + std::to_string(CISTERN_VERSION_MAJOR) + "." +
                                  std::to_string(CISTERN_VERSION_MINOR) + "." +
                                  std::to_string(CISTERN_VERSION_PATCH) + "\n");
}

TEST_F(Command, HelpsWithEveryCommand) {
    const Outcome overview = run({"cistern", "--help"});
    EXPECT_EQ(overview.exit_code, 0);
    for (const std::string name : {"check", "info", "replay"}) {
        EXPECT_TRUE(contains(overview.output, "\n  " + name + " "));
        const Outcome help = run({"cistern", name, "--help"});
        EXPECT_EQ(help.exit_code, 0);
        EXPECT_TRUE(contains(help.output, "Usage: cistern " + name));
        EXPECT_TRUE(contains(help.output, "--json"));
    }
}

TEST_F(Command, NamesWhatIsWrongWithACommandLine) {
    const std::pair<std::vector<std::string>, const char *> cases[] = {
        {{"cistern"}, "missing COMMAND; see \"cistern --help\""},
        {{"cistern", "play"}, "unknown command \"play\""},
        {{"cistern", "replay"}, "missing TRACE; see \"cistern replay --help\""},
        {{"cistern", "replay", "a", "b"}, "unexpected argument \"b\""},
        {{"cistern", "replay", "a", "--pool"}, "--pool needs a value"},
        {{"cistern", "replay", "--fast", "a"}, "unknown option \"--fast\""},
        {{"cistern", "replay", "a", "--ver"}, "unknown option \"--ver\""},
        {{"cistern", "replay", "--", "--json"}, "--json: cannot open"},
        {{"cistern", "replay", "a", "--json=no"}, "--json takes no value"},
        {{"cistern", "replay", "a", "--recorded-pool", "os"}, "bad recorded pool \"os\""},
        {{"cistern", "report", "a", "--pool", "os", "--pool", "os"}, "--pool is given twice"},
        {{"cistern", "check"}, "missing SPEC"},
        {{"cistern", "check", "os", "--timeout", "0"}, "bad timeout \"0\""},
        {{"cistern", "check", "os", "--timeout", "2s"}, "bad timeout \"2s\""},
        {{"cistern", "info", "-xy"}, "unknown option \"-xy\""},
        {{"cistern", "info", "os", "os"}, "unexpected argument \"os\""},
        {{"cistern", "info", "os,limt=1G"}, "unknown key \"limt\""},
    };
    for (const auto &[words, message] : cases) {
        const Outcome outcome = run(words);
        EXPECT_EQ(outcome.exit_code, 2) << message;
        EXPECT_EQ(outcome.output, "");
        EXPECT_TRUE(contains(outcome.errors, message));
    }
}

TEST_F(Command, TakesOptionsInEitherFormOnEitherSideOfTheOperand) {
    set_variable("POSIXLY_CORRECT", "1");
    const Outcome outcome =
        run({"cistern", "replay", "--pool=os,pool=arena", "-", "--pool", "os,pool=direct"},
            "Action,Pointer,Size\nallocate,1,8\n");
    EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
    EXPECT_TRUE(contains(outcome.output, "os,pool=arena"));
    EXPECT_TRUE(contains(outcome.output, "os,pool=direct"));
}

TEST_F(Command, FailsIfItsOutputIsLost) {
    std::filesystem::create_symlink("/dev/full", folder_ / "output");
    const Outcome outcome = run({"cistern", "--version"});
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_TRUE(contains(outcome.errors, "cannot write the output"));
}

TEST_F(Info, ListsEachDeviceWithItsMemoryKindsAndTheDriver) {
    install_driver("simulated/libsimulated_cuda.so");
    const Outcome outcome = run({"cistern", "info", "--verbose"});
    EXPECT_EQ(outcome.exit_code, 0);
    for (const char *part :
         {"cuda: driver opened by Cistern: /", "\n  cuda:0: ", "\n  cuda:1: ",
          "\n    integrated: no\n    managed pages migrate: yes\n    free: 80.0 GiB of 80.0 GiB\n",
          "\n    device: 80.0 GiB in units of 2.0 MiB\n      virtual_memory, streams, transfers, ",
          "classification, hints, registration, peers", "\nhip: ", "\nlevel_zero: ",
          "\n    pinned: ", "\n    managed: ", "\nos: needs no driver\n",
          "\n    host: ", ", captures, dma_buf: unavailable: os is ", "\nauto: cuda:0\n"}) {
        EXPECT_TRUE(contains(outcome.output, part));
    }
}

TEST_F(Info, ListsOnePoolsSettings) {
    const Outcome outcome = run({"cistern", "info", "os,limit=1G,name=\"a: {b}, c\\\""});
    EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
    std::string words;
    std::unique_copy(outcome.output.begin(), outcome.output.end(), std::back_inserter(words),
                     [](char one, char next) { return one == ' ' && next == ' '; });
    for (const char *part : {"provider os\n", "\nlimit 1073741824\n", "\npool heap\n",
                             "\nmemory host\n", "\nname \"a: {b}, c\\\\\"\n"}) {
        EXPECT_TRUE(contains(words, part));
    }
}

TEST_F(Info, GivesEachDeviceALineAndNoReasons) {
    install_driver("simulated/libsimulated_cuda.so");
    const std::string output = run({"cistern", "info"}).output;
    EXPECT_TRUE(
        output.starts_with("cuda:0: Simulated GPU 0; 80.0 GiB free of 80.0 GiB; device, pinned, "
                           "managed memory\ncuda:1: "));
    EXPECT_TRUE(contains(output, "\nauto: cuda:0\n"));
    EXPECT_FALSE(contains(output, "unavailable"));
}

TEST_F(Info, SaysWhyADriverDoesNotWork) {
    install_driver("simulated/libstub_cuda.so");
    const Outcome outcome = run({"cistern", "info", "--verbose"});
    EXPECT_EQ(outcome.exit_code, 0);
    EXPECT_TRUE(contains(outcome.output, "cuda: unavailable: "));
    EXPECT_TRUE(contains(outcome.output, "stub"));
    EXPECT_TRUE(contains(outcome.output, "\nauto: os\n"));
}

TEST_F(Info, ListsAStackedProviderWithWhatItNeeds) {
    set_variable("CISTERN_PLUGIN_PATH", built_library("cli_test"));
    const Outcome outcome = run({"cistern", "info", "--verbose"});
    EXPECT_EQ(outcome.exit_code, 0);
    EXPECT_TRUE(contains(outcome.output, "\nquota: unavailable: "));
    EXPECT_TRUE(contains(outcome.output, "wraps another provider"));
}

TEST_F(Info, SaysWhyAPluginOrTheDefaultDoesNotWork) {
    write("libcistern_broken.so", "not a library");
    set_variable("CISTERN_PLUGIN_PATH", folder_);
    set_variable("CISTERN_DEFAULT", "os,limt=1G");
    const Outcome outcome = run({"cistern", "info", "--verbose"});
    EXPECT_EQ(outcome.exit_code, 0);
    for (const char *part :
         {"broken: unavailable: ", "libcistern_broken.so", "\nauto: unavailable: ", "limt"}) {
        EXPECT_TRUE(contains(outcome.output, part));
    }
}

}  // namespace
}  // namespace cistern::test
