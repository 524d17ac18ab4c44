// cistern check, on sound pools and providers and on faulty ones.
#include <array>
#include <map>

#include "test/cli/program.hpp"

namespace cistern::test {
namespace {

class Check : public ProgramTest {
protected:
    Check() {
        install_driver("simulated/libsimulated_cuda.so");
        set_variable("CISTERN_PLUGIN_PATH", built_library("cli_test"));
    }

    // Just enough memory for every check keeps the runs short.
    void check(const std::string &spec, const char *timeout = "300") {
        const bool has_limit = spec.find("imit=") != std::string::npos;
        outcome_ =
            run({"cistern", "check", has_limit ? spec : spec + ",limit=16M", "--timeout", timeout});
        verdicts_.clear();
        std::istringstream lines{outcome_.output};
        for (std::string line; std::getline(lines, line) && !line.empty();) {
            const size_t gap = line.find(' ');
            verdicts_[line.substr(0, gap)] = line.substr(line.find_first_not_of(' ', gap));
        }
    }

    // The names of the checks with this result, in alphabetical order.
    [[nodiscard]] std::string those(const std::string &result) const {
        std::string names;
        for (const auto &[name, verdict] : verdicts_) {
            if (verdict.starts_with(result)) names += (names.empty() ? "" : " ") + name;
        }
        return names;
    }

    void expect_sound(const std::string &spec, const std::string &skipped) {
        check(spec);
        EXPECT_EQ(outcome_.exit_code, 0) << spec << "\n" << outcome_.output << outcome_.errors;
        EXPECT_EQ(those("skipped: "), skipped) << spec << "\n" << outcome_.output;
    }

    void expect_failure(const std::string &name, const std::string &cause) {
        EXPECT_EQ(outcome_.exit_code, 1) << outcome_.output;
        EXPECT_TRUE(verdicts_[name].starts_with("failed: ")) << name << "\n" << outcome_.output;
        EXPECT_TRUE(contains(verdicts_[name], cause));
    }

    Outcome outcome_{};
    std::map<std::string, std::string> verdicts_;
};

TEST_F(Check, PassesThePoolsOnTheHost) {
    expect_sound("os", "hints registration sharing stream_order");
    EXPECT_TRUE(contains(verdicts_["sharing"], "not shareable"));
    EXPECT_EQ(those("passed: "), "open") << outcome_.output;
    EXPECT_EQ(verdicts_["open"], "passed: host memory of os (host)");
    EXPECT_TRUE(contains(outcome_.output, "\n\n25 passed, 0 failed, 4 skipped\n"));
    expect_sound("os,pool=direct", "hints registration sharing stream_order");
}

TEST_F(Check, PassesEachKindOfMemoryOnTheSimulatedGpu) {
    expect_sound("cuda:1", "fork hints sharing");
    expect_sound("cuda,memory=managed,streams=declared", "fork pages sharing");
    expect_sound("cuda,memory=pinned,pool=direct", "fork hints pages sharing");
    const std::string driver = built_library("simulated/libsimulated_level_zero.so").string();
    expect_sound("level_zero:0.1,driver=\"" + driver + "\"", "fork hints sharing");
}

TEST_F(Check, PassesAShareablePoolWhoseProviderCannotSharePages) {
    for (const auto &[provider, library] : {std::pair{"level_zero", "libsimulated_level_zero.so"},
                                            {"hip,virtual_memory=on", "libsimulated_hip7.so"}}) {
        const std::string driver = built_library(std::string{"simulated/"} + library).string();
        expect_sound(provider + (",shareable,driver=\"" + driver + "\""), "fork hints pages");
    }
}

TEST_F(Check, PassesTheExamplePlugins) {
    expect_sound("guarded,pool=bump", "hints pages registration sharing stream_order");
    // Each pool has a quota of its own, which nothing can measure once the pool has closed.
    expect_sound("quota,upstream=cuda,bytes=64M,pool=bump",
                 "fork hints pages release_on_close sharing");
}

TEST_F(Check, SizesItselfToTheLimitAndToWhatIsFree) {
    const std::string unmeasured =
        "release_on_close release_on_trim sharing stream_order trim_race";
    expect_sound(R"(os, NAME = "a,""limit=3" ,Limit=64K,)", "hints registration " + unmeasured);
    EXPECT_TRUE(contains(verdicts_["release_on_trim"], "too little room"));
    expect_sound("quota,upstream=\"cuda,memory=managed\",bytes=4M,limit=1T",
                 "fork pages " + unmeasured);
}

TEST_F(Check, OpensAPoolOfItsOwnWhenTheDefaultHasAName) {
    set_variable("CISTERN_DEFAULT", "cuda,name=shared,limit=1G");
    expect_sound("auto", "fork hints sharing");
}

TEST_F(Check, NamesEachFaultOfAPool) {
    const std::array<const char *, 3> cases[]{{"alignment", "alignment", "is not aligned to"},
                                              {"overlap", "overlap", " overlap"},
                                              {"scribble", "integrity", "a block lost its data"},
                                              {"misuse", "misuse", "a second free gave CISTERN_OK"},
                                              {"query", "query", "finds no block"},
                                              {"count", "statistics", "the pool counts"},
                                              {"close", "release_on_close", "keeps memory"}};
    for (const auto &[spoil, name, cause] : cases) {
        check(std::string{"os,pool=spoiled,spoil="} + spoil);
        expect_failure(name, cause);
    }
}

TEST_F(Check, FindsALockThatAForkLeavesHeld) {
    check("os,pool=spoiled,spoil=fork");
    expect_failure("fork", "needs the quiesce group");
}

TEST_F(Check, NamesEachFaultOfAProvider) {
    check("flawed,flaw=misalign");
    expect_failure("segments", "not aligned to the");
    check("flawed,flaw=overlap");
    expect_failure("segments", " overlap");
    check("flawed,flaw=no_alias,limit=1M");
    expect_failure("pages", "second address");
}

TEST_F(Check, RemarksOnAPoolThatIsSoundButKeepsIdleMemory) {
    expect_sound("os,pool=spoiled,spoil=trim",
                 "hints registration release_on_trim sharing stream_order");
    EXPECT_TRUE(verdicts_["trim"].starts_with("passed: but a trim ")) << outcome_.output;
}

TEST_F(Check, SharesABlockWithASecondProcess) {
    for (const char *spec : {"os,shareable,limit=4M", "cuda,shareable,limit=4M"}) {
        check(spec);
        EXPECT_EQ(verdicts_["sharing"], "passed") << spec;
    }
    check("flawed,flaw=private_import,shareable,limit=4M");
    expect_failure("sharing", "a block lost its data on its way from the importer");
    EXPECT_EQ(those("failed"), "sharing");
}

TEST_F(Check, FindsALostStreamDependency) {
    for (const char *spec :
         {"cuda,pool=spoiled,spoil=order", "flawed,upstream=cuda,flaw=lose_waits"}) {
        check(spec);
        expect_failure("stream_order", "the last owner's work overwrote a block");
    }
}

TEST_F(Check, FlagsAProviderThatKeepsReleasedMemory) {
    for (const auto &[upstream, gauge] : {std::pair{"os", "resident"}, {"cuda", "device's free"}}) {
        check(std::string{"flawed,flaw=retain,upstream="} + upstream);
        expect_failure("release_on_trim", gauge);
        EXPECT_EQ(those("failed"), "release_on_close release_on_trim");
    }
}

TEST_F(Check, AccusesNoOneWhereTheFiguresCannotTell) {
    for (const auto &[flaw, reason] :
         {std::pair{"neighbour", "keeps changing"}, {"blind", "does not show"}}) {
        expect_sound(std::string{"flawed,upstream=cuda,flaw="} + flaw,
                     "fork hints pages release_on_close release_on_trim sharing");
        EXPECT_TRUE(contains(verdicts_["release_on_trim"], reason));
    }
}

TEST_F(Check, GoesOnAfterACrash) {
    check("os,pool=spoiled,spoil=reset");
    expect_failure("reset", "it crashed with signal 6");
    EXPECT_EQ(those("failed"), "reset thread_caches");
    EXPECT_EQ(verdicts_["release_on_close"], "passed");
    EXPECT_TRUE(contains(outcome_.errors, "2 of 29 checks failed"));
}

TEST_F(Check, CountsAProviderThatNeverReturnsAsOneFailure) {
    for (const auto &[flaw, cause] : {std::pair{"crash", "signal 6"},
                                      {"exit", "exit code 0"},
                                      {"hang", "did not finish in 3 s"}}) {
        check(std::string{"flawed,flaw="} + flaw, flaw == std::string{"hang"} ? "3" : "300");
        expect_failure("segments", cause);
        EXPECT_EQ(those("failed"), "segments");
        EXPECT_EQ(verdicts_["limit"], "skipped: segments failed");
    }
}

TEST_F(Check, KeepsWhatAPluginPrintsOutOfTheReport) {
    check("flawed,flaw=chatter,limit=64K");
    EXPECT_EQ(outcome_.output.find("chatter"), std::string::npos);
    EXPECT_TRUE(contains(outcome_.errors, "chatter"));
}

TEST_F(Check, PrintsNoReportForASpecThatDoesNotOpen) {
    for (const auto &[spec, exit_code, cause] : {std::tuple{"os,limt=1G", 2, "unknown key"},
                                                 {"quota", 2, "wraps another provider"},
                                                 {"absent", 1, "libcistern_absent.so"}}) {
        check(spec);
        EXPECT_EQ(outcome_.exit_code, exit_code);
        EXPECT_EQ(outcome_.output, "");
        EXPECT_TRUE(contains(outcome_.errors, cause));
    }
}

}  // namespace
}  // namespace cistern::test
