// Says how far a run has come, once it has proved to be a long one.
#pragma once

#include <chrono>
#include <cstdio>
#include <string>

#include "src/support/immovable.hpp"

namespace cistern::cli {

// A terminal gets one line that is written over and in the end wiped; a log gets a plain line now
// and then.
class Progress : support::Immovable {
public:
    using Clock = std::chrono::steady_clock;

    Progress(std::FILE *stream, bool is_terminal, Clock::time_point start = Clock::now());
    ~Progress() { wipe(); }

    // A total of 0 is unknown, and done is then shown as bytes.
    void update(const std::string &task, size_t done, size_t total,
                Clock::time_point now = Clock::now());

    // To be called before anything else is printed.
    void wipe();

private:
    std::FILE *stream_;
    bool is_terminal_;
    Clock::time_point due_;
    int shown_columns_ = 0;
};

}  // namespace cistern::cli
