// The checks of cistern check, one test each. A built-in pool is held to more than a plugin: it may
// earn no remark, and skip only what its provider does not offer.
#include "src/cli/check/checks.hpp"
#include "test/conformance/fixture.hpp"

namespace cistern::test {
namespace {

void expect_pass(void (*check)(cli::Trial &), const cli::Subject &subject) {
    std::optional<cli::Trial> trial;
    const cli::Verdict verdict = cli::attempt([&] { trial.emplace(subject).run(check); });
    // The tests after a failed one need the GPU.
    if (trial) (void)cli::attempt([&] { trial->close(); });
    const bool needs_a_feature = check == cli::check_pages || check == cli::check_hints ||
                                 check == cli::check_registration || check == cli::check_sharing;
    if (verdict.result == cli::Result::skipped && needs_a_feature) GTEST_SKIP() << verdict.detail;
    EXPECT_TRUE(verdict.result == cli::Result::passed && verdict.detail.empty()) << verdict.detail;
}

cli::Subject subject_of(std::string spec, std::string twin_spec, cistern_memory_kind kind,
                        const Gpu *gpu) {
    cli::Subject subject{std::move(spec), std::move(twin_spec), kind};
    // So much of both that no check cuts itself short.
    subject.room_bytes = gib;
    subject.patience = std::chrono::hours{1};
    subject.default_stream = default_stream();
    for (const std::string memory : {"device", "pinned", "managed"}) {
        if (gpu != nullptr)
            subject.other_specs.push_back(gpu->spec("pool=direct,memory=" + memory));
    }
    return subject;
}

TEST_P(EveryPool, open) {
    EXPECT_EQ(pool->provider_info().kind, kind);
    EXPECT_EQ(pool->provider_info().device, gpu == nullptr ? -1 : 0);
    const bool is_shareable = GetParam().keys.find("shareable=on") != std::string::npos;
    EXPECT_EQ(cistern_ipc_can_export(pool->alloc(1)),
              is_shareable ? CISTERN_OK : CISTERN_UNSUPPORTED);
}

#define TAKE(name)                                                                   \
    TEST_P(EveryPool, name) {                                                        \
        pool.reset();                                                                \
        expect_pass(cli::check_##name, subject_of(spec(), spec(), kind, gpu.get())); \
    }
#define LEAVE_TO_THE_COMMAND(name)
CISTERN_CHECKS(TAKE, LEAVE_TO_THE_COMMAND)

}  // namespace
}  // namespace cistern::test
