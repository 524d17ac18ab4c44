// A test whose body is an unchanged CUDA program: it starts itself again under cistern run.
#pragma once

#include <cistern/cistern.h>

#include "test/cli/program.hpp"
#include "test/drivers/control.hpp"
#include "test/drivers/cuda/exports.hpp"

extern "C" cistern::simulated::ControlFunction cistern_simulated_control;

namespace cistern::test {

using namespace gpu::cuda;

inline constexpr size_t mib = size_t{1} << 20;

inline void must(Status status) {
    if (status != Status::success)
        throw std::runtime_error("CUDA error " + std::to_string(static_cast<unsigned>(status)));
}

class Unchanged : public ProgramTest {
protected:
    // False in the first process, once the second has passed.
    bool is_under_run(const std::string &keys = "", const simulated::Profile &profile = {}) {
        if (std::getenv("IS_UNDER_RUN") == nullptr) {
            set_variable("IS_UNDER_RUN", "1");
            outcome =
                run_again({"cistern", "run", "--options", keys, "--trace", "trace.csv", "--"});
            EXPECT_EQ(outcome.exit_code, 0) << outcome.output << outcome.errors;
            EXPECT_TRUE(contains(outcome.output, "PASSED  ] 1 test"));
            return false;
        }
        driver.reset(profile);
        must(cuInit(0));
        must(cuDevicePrimaryCtxRetain(&context, 0));
        must(cuCtxSetCurrent(context));
        must(cuStreamCreate(&stream, stream_non_blocking));
        return true;
    }

    [[nodiscard]] Outcome run_again(std::vector<std::string> launcher) const {
        const testing::TestInfo &test = *testing::UnitTest::GetInstance()->current_test_info();
        launcher.push_back(launcher.empty()
                               ? "run_test"
                               : std::filesystem::read_symlink("/proc/self/exe").string());
        launcher.push_back(std::string{"--gtest_filter="} + test.test_suite_name() + "." +
                           test.name());
        return run(launcher);
    }

    // A pool learns that its context has had its last release from the failure of a call.
    void TearDown() override {
        std::vector<std::string> violations = driver.violations();
        if (has_released) std::erase(violations, "cuMemHostRegister_v2: stale context");
        EXPECT_EQ(violations, std::vector<std::string>{});
    }

    static Address allocate(size_t size) {
        Address address = 0;
        must(cuMemAlloc_v2(&address, size));
        return address;
    }

    static bool is_pooled(Address address) {
        cistern_block_info block{sizeof block};
        return cistern_query(to_pointer(address), &block) == CISTERN_OK;
    }

    [[nodiscard]] int byte_at(Address address) const {
        unsigned char byte = 0;
        must(cuMemcpyAsync(to_address(&byte), address, 1, stream));
        must(cuStreamSynchronize(stream));
        return byte;
    }

    [[nodiscard]] Outcome ask(const std::string &verb, const std::string &option = "--") const {
        return run({"cistern", verb, option, std::to_string(getpid())});
    }

    simulated::Control &driver = *cistern_simulated_control();
    Context context = nullptr;
    Stream stream = nullptr;
    Outcome outcome{};
    bool has_released = false;
};

}  // namespace cistern::test
