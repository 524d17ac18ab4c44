#include "src/cli/check/isolation.hpp"

#include <cstdio>

#include "src/cli/check/checks.hpp"

namespace cistern::cli {

Verdict Isolation::run(size_t check) {
    // A GPU's driver does not survive a fork, so the importer comes from a child that has none yet.
    if (checks[check].run == check_sharing) child_.reset();
    if (child_ == nullptr) start_child();
    Verdict verdict = ask({check});
    if (verdict.result == Result::failed) child_.reset();
    return verdict;
}

void Isolation::start_child() {
    child_ = Child::start([this](const Question &question) {
        const Verdict verdict = attempt([&] { perform(question); });
        std::fflush(stdout);
        Answer answer{verdict.result, {}};
        verdict.detail.copy(answer.detail.data(), answer.detail.size() - 1);
        return answer;
    });
}

Verdict Isolation::ask(const Question &question) {
    child_->ask(question);
    for (const auto deadline = Clock::now() + time_limit_; Clock::now() < deadline;) {
        if (std::optional<Verdict> verdict = child_->poll()) return *verdict;
    }
    return {Result::failed,
            "it did not finish in " + std::to_string(time_limit_.count()) + " s, and was stopped"};
}

void Isolation::perform(const Question &question) {
    const auto check = checks[question.check].run;
    if (check == check_sharing && has_fork) start_child();
    if (!subject_) subject_ = examine(spec_);
    if (question.offer)
        return import_block(importer_ ? *importer_ : importer_.emplace(*subject_), *question.offer);
    if (check == nullptr) throw Verdict{Result::passed, subject_->description};
    if (child_ != nullptr) {
        subject_->second_process = [this](const Offer &offer) {
            const Verdict verdict = ask({0, offer});
            if (verdict.result != Result::passed)
                throw Verdict{verdict.result, "in a second process, " + verdict.detail};
        };
    }
    Trial{*subject_}.run(check);
}

}  // namespace cistern::cli
