// The log's level and the variable are read once for a process, so each test has its own.
#include <chrono>
#include <vector>

#include "test/support/child.hpp"
#include "test/support/mock_provider.hpp"

namespace cistern::test {
namespace {

using Lines = std::vector<std::string>;

// The table through which a plugin logs.
const cistern_services &services() {
    Mock mock;
    require(try_open("mock"));
    return *mock.services;
}

void collect(cistern_log_level level, const char *message, void *lines) {
    const std::string text = message;
    const size_t start = text.find("test ");
    if (start == std::string::npos) return;
    static_cast<Lines *>(lines)->push_back(std::to_string(level) + " " + text.substr(start + 5));
}

// What a callback hears of one message at each level.
Lines heard_levels() {
    Lines lines;
    cistern_log_set_callback(collect, &lines);
    const cistern_services &core = services();
    core.log(CISTERN_LOG_ERROR, "test error");
    core.log(CISTERN_LOG_WARNING, "test warning");
    core.log(CISTERN_LOG_INFO, "test info");
    core.log(CISTERN_LOG_DEBUG, "test debug");
    cistern_log_set_callback(nullptr, nullptr);
    return lines;
}

Lines levels_up_to(cistern_log_level level) {
    Lines lines{"1 error", "2 warning", "3 info", "4 debug"};
    lines.resize(level);
    return lines;
}

class Log : public testing::Test {
    VariableScope unset_{"CISTERN_LOG", nullptr};
};

TEST_F(Log, GivesErrorsAndWarningsByDefault) {
    expect_in_fresh_process([] { EXPECT_EQ(heard_levels(), levels_up_to(CISTERN_LOG_WARNING)); });
}

TEST_F(Log, TakesItsLevelFromTheVariable) {
    const std::pair<const char *, cistern_log_level> cases[]{
        {"off", CISTERN_LOG_OFF},   {"error", CISTERN_LOG_ERROR}, {"warning", CISTERN_LOG_WARNING},
        {"info", CISTERN_LOG_INFO}, {"debug", CISTERN_LOG_DEBUG}, {"DEBUG", CISTERN_LOG_DEBUG},
        {"", CISTERN_LOG_WARNING}};
    for (const auto &each : cases) {
        SCOPED_TRACE(each.first);
        const VariableScope variable("CISTERN_LOG", each.first);
        expect_in_fresh_process([&] { EXPECT_EQ(heard_levels(), levels_up_to(each.second)); });
    }
}

TEST_F(Log, SaysSoWhenTheVariableMakesNoSense) {
    const VariableScope variable("CISTERN_LOG", "loud");
    expect_in_fresh_process([] { services().log(CISTERN_LOG_WARNING, "still heard"); },
                            "CISTERN_LOG.*loud.*still heard");
}

TEST_F(Log, LetsTheProgramOverrideTheVariable) {
    const VariableScope variable("CISTERN_LOG", "off");
    expect_in_fresh_process([] {
        cistern_log_set_level(CISTERN_LOG_INFO);
        EXPECT_EQ(heard_levels(), levels_up_to(CISTERN_LOG_INFO));
        cistern_log_set_level(CISTERN_LOG_OFF);
        EXPECT_EQ(heard_levels(), Lines{});
    });
}

TEST_F(Log, WritesEachDistinctWarningToStderrOnce) {
    expect_in_fresh_process(
        [] {
            const cistern_services &core = services();
            on_threads(4, [&](size_t) {
                for (const int number : {1, 2, 1, 2}) core.log(CISTERN_LOG_WARNING, "w%d", number);
            });
        },
        "^cistern[^\n]*w[12]\ncistern[^\n]*w[12]\n$");
}

TEST_F(Log, RepeatsMessagesThatAreNotWarnings) {
    expect_in_fresh_process([] {
        cistern_log_set_level(CISTERN_LOG_DEBUG);
        EXPECT_EQ(heard_levels(), levels_up_to(CISTERN_LOG_DEBUG));
        EXPECT_EQ(heard_levels(), (Lines{"1 error", "3 info", "4 debug"}));
    });
}

TEST_F(Log, GoesBackToStderrWhenTheCallbackIsRemoved) {
    expect_in_fresh_process(
        [] {
            EXPECT_FALSE(heard_levels().empty());
            services().log(CISTERN_LOG_ERROR, "afterwards");
        },
        "^[^\n]*afterwards\n$");
}

TEST_F(Log, CallsTheCallbackOneAtATimeAndNeverAfterItIsReplaced) {
    expect_in_fresh_process([] {
        static std::atomic<int> running{0};
        static std::atomic<int> calls{0};
        const auto slow = [](cistern_log_level, const char *, void *) {
            EXPECT_EQ(++running, 1);
            std::this_thread::sleep_for(std::chrono::microseconds(200));
            ++calls;
            --running;
        };
        const cistern_services &core = services();
        const auto log = [&] {
            core.log(CISTERN_LOG_ERROR, "again");
            std::this_thread::sleep_for(std::chrono::microseconds(100));
        };
        cistern_log_set_callback(slow, nullptr);
        const Background first(log);
        const Background second(log);
        while (calls < 20) std::this_thread::yield();
        cistern_log_set_callback([](cistern_log_level, const char *, void *) {}, nullptr);
        EXPECT_EQ(running, 0);
        const int final_calls = calls;
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        EXPECT_EQ(calls, final_calls);
    });
}

TEST_F(Log, StaysSilentThroughOrdinaryUseAndRefusedCalls) {
    expect_in_fresh_process([] {
        const OpenPool pool("os,limit=8MiB");
        char *block = pool.exhaust(mib).front();
        EXPECT_OK(cistern_free(block));
        EXPECT_FAILS(cistern_free(block), CISTERN_UNKNOWN_POINTER);
        EXPECT_INVALID(try_open("os,limt=1G"));
    });
}

}  // namespace
}  // namespace cistern::test
