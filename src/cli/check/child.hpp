// A process that performs checks on request. Each system has its own.
#pragma once

#include <array>
#include <memory>

#include "src/cli/check/subject.hpp"

namespace cistern::cli {

struct Question {
    size_t check;
    std::optional<Offer> offer;  // asks for the importer's half of the check
};

// A verdict on its way from the child.
struct Answer {
    Result result;
    std::array<char, 4095> detail;  // ends with a null

    [[nodiscard]] Verdict verdict() const { return {result, detail.data()}; }
};

class Child {
public:
    // answer runs in the child. Throws Failure.
    static std::unique_ptr<Child> start(const std::function<Answer(const Question &)> &answer);

    // Kills it.
    virtual ~Child() = default;

    // If the child is gone, poll tells why.
    virtual void ask(const Question &question) = 0;
    // Waits a moment for the answer, or for the child's end, which is a failure.
    virtual std::optional<Verdict> poll() = 0;
};

}  // namespace cistern::cli
