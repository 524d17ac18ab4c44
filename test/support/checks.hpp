// Assertions on statuses. A failed one shows the library's own message.
#pragma once

#include <cistern/cistern.h>
#include <gtest/gtest.h>

#include <initializer_list>
#include <ostream>
#include <stdexcept>
#include <string>

inline void PrintTo(cistern_status status, std::ostream *out) {
    *out << cistern_status_name(status);
}

namespace cistern::test {

inline testing::AssertionResult succeeded(cistern_status status) {
    if (status == CISTERN_OK) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << cistern_status_name(status) << ": " << cistern_last_error();
}

inline testing::AssertionResult failed(cistern_status status, cistern_status expected,
                                       std::initializer_list<const char *> words = {}) {
    const std::string message = status == CISTERN_OK ? "" : cistern_last_error();
    if (status != expected) {
        return testing::AssertionFailure() << cistern_status_name(status) << " instead of "
                                           << cistern_status_name(expected) << ": " << message;
    }
    if (message.empty()) return testing::AssertionFailure() << "the failure has no message";
    for (const char *word : words) {
        if (message.find(word) == std::string::npos) {
            return testing::AssertionFailure() << "no \"" << word << "\" in: " << message;
        }
    }
    return testing::AssertionSuccess();
}

inline testing::AssertionResult invalid(cistern_status status,
                                        std::initializer_list<const char *> words = {}) {
    return failed(status, CISTERN_INVALID_ARGUMENT, words);
}

// For a step that a test cannot go on without. GoogleTest reports the exception as its failure.
inline void require(cistern_status status) {
    if (status != CISTERN_OK) throw std::runtime_error(succeeded(status).message());
}

}  // namespace cistern::test

#define EXPECT_OK(call) EXPECT_TRUE(::cistern::test::succeeded(call))
#define ASSERT_OK(call) ASSERT_TRUE(::cistern::test::succeeded(call))

// EXPECT_FAILS(call, status) or EXPECT_FAILS(call, status, {"words", "in the message"}).
#define EXPECT_FAILS(...) EXPECT_TRUE(::cistern::test::failed(__VA_ARGS__))
#define EXPECT_INVALID(...) EXPECT_TRUE(::cistern::test::invalid(__VA_ARGS__))
