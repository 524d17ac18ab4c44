// Runs checks in child processes, so that the command itself never loads a plugin.
#pragma once

#include "src/cli/check/child.hpp"
#include "src/cli/check/trial.hpp"

namespace cistern::cli {

// One child serves check after check, since a GPU's context is slow to make. A child in which one
// has failed may be damaged, so the next check gets a new child.
class Isolation {
public:
    Isolation(std::string spec, std::chrono::seconds time_limit)
        : spec_{std::move(spec)}, time_limit_{time_limit} {}

    // check is an index into checks. A crash, an exit or a hang is a failure.
    Verdict run(size_t check);

private:
    void start_child();
    Verdict ask(const Question &question);
    void perform(const Question &question);  // in the child

    std::string spec_;
    std::chrono::seconds time_limit_;
    std::unique_ptr<Child> child_;    // a child's own child is the importer of check_sharing
    std::optional<Subject> subject_;  // each child makes its own
    std::optional<Trial> importer_;   // lasts from offer to offer, with the mappings that it caches
};

}  // namespace cistern::cli
