// replay_benchmark, on the simulated GPU. Its times mean nothing there, but its footprints do.
#include "test/cli/program.hpp"

namespace cistern::test {
namespace {

class Benchmark : public ProgramTest {
protected:
    Benchmark() {
        write("job.csv",
              "Action,Pointer,Size,Stream\n"
              "allocate,0x1,67108864,0\n"
              "allocate,0x2,67108864,1\n"
              "free,0x2,67108864,1\n");
    }
};

// The cells that follow the start of a row.
std::vector<std::string> cells_after(const std::string &table, const std::string &start) {
    const size_t place = table.find(start);
    if (place == std::string::npos) return {};
    const size_t first = place + start.size();
    std::istringstream row{table.substr(first, table.find('\n', first) - first)};
    std::vector<std::string> cells;
    for (std::string cell, bar; row >> cell >> bar;) cells.push_back(cell);
    return cells;
}

TEST_F(Benchmark, MeasuresEachAllocatorFromOutsideOnBothKindsOfStream) {
    install_driver("cli_test/libdriver_with_pool.so");
    const Outcome outcome = run({"replay_benchmark", "job.csv"});
    ASSERT_EQ(outcome.exit_code, 0) << outcome.errors;
    for (const std::string start : {"| job | default | ", "| job | created | "}) {
        const auto driver = cells_after(outcome.output, start + "cuMemAllocAsync |");
        ASSERT_EQ(driver.size(), 5U) << outcome.output;
        EXPECT_EQ(driver[1], "1.0");
        EXPECT_EQ(driver[2], "1.000");
        EXPECT_EQ(driver[3], "-");
        for (const char *name : {"Cistern |", "Cistern, streams=declared |"}) {
            const auto cistern = cells_after(outcome.output, start + name);
            ASSERT_EQ(cistern.size(), 5U) << outcome.output;
            EXPECT_GE(std::stod(cistern[2]), 1.0);
            EXPECT_EQ(cistern[2], cistern[3]);
        }
    }
}

TEST_F(Benchmark, GoesOnAfterAnAllocatorFails) {
    install_driver("cli_test/libdriver_with_pool.so");
    write("huge.csv", "Action,Pointer,Size\nallocate,0x1,0x1500000000\n");
    const Outcome outcome = run({"replay_benchmark", "huge.csv", "job.csv"});
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_TRUE(contains(outcome.errors, "cuMemAllocAsync: huge.csv:2: "));
    EXPECT_TRUE(contains(outcome.output, "| huge | default | cuMemAllocAsync | failed |"));
    EXPECT_EQ(cells_after(outcome.output, "| job | created | Cistern |").size(), 5U);
}

TEST_F(Benchmark, SaysWhenThereIsNoGpu) {
    install_driver("simulated/libstub_cuda.so");
    const Outcome outcome = run({"replay_benchmark", "job.csv"});
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_EQ(outcome.output, "");
    EXPECT_TRUE(contains(outcome.errors, "needs an NVIDIA GPU: cuInit failed"));
}

}  // namespace
}  // namespace cistern::test
