// Runs checks in child processes, so that the command itself never loads a plugin.
#pragma once

#include <chrono>
#include <functional>

#include "src/cli/check/verdict.hpp"

namespace cistern::cli {

// One child serves check after check, since a GPU's context is slow to make. A child in which one
// has failed may be damaged, so the next check gets a new child.
class Isolation {
public:
    // perform runs in the child.
    Isolation(std::function<Verdict(size_t check)> perform, std::chrono::seconds time_limit);
    Isolation(const Isolation &) = delete;
    Isolation &operator=(const Isolation &) = delete;
    ~Isolation() { stop(); }

    // A crash, an exit or a hang is a failure.
    Verdict run(size_t check);

private:
    void start();
    void stop();
    [[noreturn]] void serve(int socket) const;
    Verdict await();

    std::function<Verdict(size_t check)> perform_;
    std::chrono::seconds time_limit_;
    pid_t child_ = 0;
    int socket_ = -1;
};

}  // namespace cistern::cli
