#include "test/cli/program.hpp"
#include "test/support/open_pool.hpp"

namespace cistern::test {
namespace {

class Inspect : public ProgramTest {
protected:
    Inspect() {
        const OpenPool pool{"os"};
        require(cistern_block_set_label(pool.alloc(kib), "weights\n\x1b[0m"));
        pool.alloc(5 * mib);
        require(cistern_pool_save(pool.get(), (folder_ / "saved").c_str(), nullptr));
    }
};

TEST_F(Inspect, ListsTheBlocksAndKeepsLabelsFromSteeringTheTerminal) {
    const Outcome outcome = run({"cistern", "inspect", "saved"});
    EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
    EXPECT_TRUE(contains(outcome.output, R"(weights\x0a\x1b[0m)"));
    EXPECT_TRUE(contains(outcome.output, "5242880"));
    EXPECT_TRUE(contains(outcome.output, "in 2 blocks; format version 2"));
    EXPECT_TRUE(contains(run({"cistern", "inspect", "saved", "--json"}).output,
                         R"("data_bytes": 5243904)"));
}

TEST_F(Inspect, NamesAFileThatIsDamagedAndListsNothing) {
    std::fstream{folder_ / "saved", std::ios::in | std::ios::out}.seekp(-1, std::ios::end).put('x');
    const Outcome outcome = run({"cistern", "inspect", "saved"});
    EXPECT_EQ(outcome.exit_code, 2);
    EXPECT_EQ(outcome.output, "");
    EXPECT_TRUE(contains(outcome.errors, "\"saved\" is corrupt"));
}

}  // namespace
}  // namespace cistern::test
