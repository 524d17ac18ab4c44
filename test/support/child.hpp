// Running part of a test in another process, and the environment that it sees.
#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>

#include "test/support/threads.hpp"
#include "test/support/variable.hpp"

namespace cistern::test {

// A child that hangs is ended by its own alarm.
inline constexpr unsigned child_seconds = 60;

// Runs body in a forked child, whose failed assertions are printed and fail the result.
inline testing::AssertionResult passes_in_fork(const std::function<void()> &body) {
    const testing::TestResult &result =
        *testing::UnitTest::GetInstance()->current_test_info()->result();
    const int earlier_failures = result.total_part_count();
    (void)std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        alarm(child_seconds);
        report_exceptions(body);
        _exit(result.total_part_count() == earlier_failures ? 0 : 1);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child) {
        return testing::AssertionFailure() << "cannot run a child: " << std::strerror(errno);
    }
    if (status == 0) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "the child ended with "
           << (WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "a failure");
}

// GoogleTest prints nothing in a death test's child, so this puts its failures on stderr.
inline void print_failures() {
    const testing::TestResult &result =
        *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int index = 0; index < result.total_part_count(); ++index) {
        const testing::TestPartResult &part = result.GetTestPartResult(index);
        (void)std::fprintf(stderr, "line %d: %s\n", part.line_number(), part.message());
    }
}

[[noreturn]] inline void exit_after(const std::function<void()> &body) {
    alarm(child_seconds);
    report_exceptions(body);
    print_failures();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
}

// Debian builds ROCr with assertions, and it then prints this at the exit of any HIP program.
#ifdef GTEST_USES_POSIX_RE
inline constexpr const char *quiet_stderr =
    "^(Warning: Resource leak detected by SharedSignalPool[^\n]*\n)?$";
#else
inline constexpr const char *quiet_stderr = "^$";
#endif

// Runs body in a new run of this program, which then calls exit. It must end with code 0, and its
// stderr must match the pattern: by default, be empty.
inline void expect_in_fresh_process(const std::function<void()> &body,
                                    const char *stderr_pattern = quiet_stderr) {
    testing::GTEST_FLAG(death_test_style) = "threadsafe";
    EXPECT_EXIT(exit_after(body), testing::ExitedWithCode(0), stderr_pattern);
}

}  // namespace cistern::test
