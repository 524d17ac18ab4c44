#pragma once

#include <string>

#include "test/support/open_pool.hpp"

namespace cistern::test {

// Collects what is logged while it lasts.
class Listener {
public:
    Listener() {
        cistern_log_set_callback(
            [](cistern_log_level, const char *message, void *self) {
                static_cast<Listener *>(self)->text_.append(message).append("\n");
            },
            this);
    }
    ~Listener() { cistern_log_set_callback(nullptr, nullptr); }
    Listener(const Listener &) = delete;
    Listener &operator=(const Listener &) = delete;

    std::string take() { return std::exchange(text_, {}); }

private:
    std::string text_;
};

inline testing::AssertionResult says(const std::string &text, const std::string &words) {
    if (text.find(words) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "no " << words << " in: " << text;
}

}  // namespace cistern::test
