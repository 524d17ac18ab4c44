// The cost of a call as a count of instructions, which a busy machine does not change.
#pragma once

#include <sys/ptrace.h>

#include <csignal>
#include <vector>

#include "test/support/child.hpp"
#include "test/support/sanitizer.hpp"

namespace cistern::test {

// A sanitizer's own instructions would swamp the count, and take minutes to step through.
inline constexpr bool can_count_instructions = !has_sanitizer;

// Within the body of count_instructions. The first run takes the costs that come only once.
inline void counted(const std::function<void()> &work) {
    work();
    if (!can_count_instructions) return;
    (void)std::raise(SIGUSR1);
    work();
    (void)std::raise(SIGUSR1);
}

// Runs body in a child, and steps through its main thread in each call of counted. Gives a count
// for each of those calls, or none if the system lets no process be traced. Steps are slow, so a
// count ends at most_times the first.
inline std::vector<size_t> count_instructions(const std::function<void()> &body,
                                              size_t most_times) {
    constexpr int untraceable = 77;
    (void)std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) _exit(untraceable);
        alarm(5 * child_seconds);
        report_exceptions(body);
        (void)std::fflush(nullptr);
        _exit(testing::Test::HasFailure() ? 1 : 0);
    }
    std::vector<size_t> counts;
    bool is_counting = false;
    int status = -1;
    while (child > 0 && waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        const intptr_t signal = WSTOPSIG(status);
        const bool is_step = is_counting && signal == SIGTRAP;
        if (is_step) ++counts.back();
        if (signal == SIGUSR1) {
            is_counting = !is_counting;
            if (is_counting) counts.push_back(0);
        }
        const bool steps =
            is_counting && (counts.size() == 1 || counts.back() < most_times * counts.front());
        ptrace(steps ? PTRACE_SINGLESTEP : PTRACE_CONT, child, nullptr,
               is_step || signal == SIGUSR1 ? 0 : signal);
    }
    if (!WIFEXITED(status) || WEXITSTATUS(status) != untraceable) {
        EXPECT_EQ(status, 0) << "the child failed";
    }
    return counts;
}

// Each later call of counted in body must cost less than five times the first. Under a
// sanitizer only the body's own assertions hold.
inline void expect_flat_cost(const std::function<void()> &body) {
    if (!can_count_instructions) return body();
    constexpr size_t most_times = 5;
    const std::vector<size_t> counts = count_instructions(body, most_times);
    if (counts.empty()) GTEST_SKIP() << "no instructions could be counted, which needs ptrace";
    testing::Test::RecordProperty("instructions", testing::PrintToString(counts));
    ASSERT_GT(counts.size(), 1U);
    for (const size_t count : counts) EXPECT_LT(count, most_times * counts.front());
}

}  // namespace cistern::test
