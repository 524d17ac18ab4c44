// cistern check: runs the conformance checks on a pool and its provider.
#include <array>
#include <cstdio>

#include "src/cli/check/checks.hpp"
#include "src/cli/check/isolation.hpp"
#include "src/cli/command.hpp"
#include "src/cli/errors.hpp"
#include "src/cli/json.hpp"

namespace cistern::cli {
namespace {

constexpr std::array results{Result::passed, Result::failed, Result::skipped};

const char *name_of(Result result) {
    return result == Result::passed ? "passed" : result == Result::failed ? "failed" : "skipped";
}

size_t count_of(const std::vector<Verdict> &verdicts, Result result) {
    size_t count = 0;
    for (const Verdict &verdict : verdicts) count += verdict.result == result ? 1 : 0;
    return count;
}

void print_line(const Check &check, const Verdict &verdict) {
    std::printf("%-17s %s%s%s\n", check.name, name_of(verdict.result),
                verdict.detail.empty() ? "" : ": ", verdict.detail.c_str());
    std::fflush(stdout);
}

Json json_of(const std::string &spec, const std::vector<Verdict> &verdicts) {
    Json json{{"pool", spec}};
    for (const Result result : results) json[name_of(result)] = count_of(verdicts, result);
    for (size_t index = 0; index < verdicts.size(); ++index) {
        json["checks"].push_back({{"name", checks[index].name},
                                  {"result", name_of(verdicts[index].result)},
                                  {"detail", verdicts[index].detail}});
    }
    return json;
}

void run(const Arguments &arguments) {
    const std::string &spec = arguments.operand;
    const bool as_json = arguments.options.contains("json");
    Isolation isolation{spec, arguments.timeout()};

    std::vector<Verdict> verdicts;
    std::optional<Verdict> for_the_rest;
    for (const Check &check : checks) {
        Verdict verdict = for_the_rest ? *for_the_rest : isolation.run(verdicts.size());
        if (verdict.result == Result::bad_spec || verdict.result == Result::cannot_open) {
            if (verdicts.empty() && verdict.result == Result::bad_spec)
                throw BadInput(verdict.detail);
            if (verdicts.empty()) throw Failure(verdict.detail);
            // A later child could not do what the first one did.
            verdict.result = Result::failed;
        }
        if (verdict.result == Result::failed && check.is_essential()) {
            for_the_rest = {Result::skipped, std::string{check.name} + " failed"};
        }
        if (!as_json) print_line(check, verdict);
        verdicts.push_back(std::move(verdict));
    }

    const size_t failed = count_of(verdicts, Result::failed);
    if (as_json) {
        print_json(json_of(spec, verdicts));
    } else {
        std::printf("\n%zu passed, %zu failed, %zu skipped\n", count_of(verdicts, Result::passed),
                    failed, count_of(verdicts, Result::skipped));
    }
    if (failed == 0) return;
    std::fflush(stdout);
    throw Failure(formatted("%zu of %zu checks failed", failed, verdicts.size()));
}

constexpr std::array options{
    Option{"timeout", "SECONDS", "how long one check may take (default: 30)"},
    Option{"json", nullptr, "print JSON instead of a list"},
};

}  // namespace

constinit const Command check_command{
    "check",
    "SPEC",
    "Check that a pool and its provider do what they must",
    "SPEC names the pool, such as os, cuda:1,memory=managed or os,pool=mine. Each check passes,\n"
    "fails with the cause, or is skipped with the reason.",
    options,
    run};

}  // namespace cistern::cli
