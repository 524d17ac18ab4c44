// GoogleTest's main, but for a run in which every case was skipped: CTest is told of that.
#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

int main(int argc, char **argv) {
    constexpr int skipped = 77;
    testing::InitGoogleTest(&argc, argv);
    int status = RUN_ALL_TESTS();
    const testing::UnitTest &run = *testing::UnitTest::GetInstance();
    const bool is_listing = testing::GTEST_FLAG(list_tests);
    if (status == 0 && !is_listing && run.successful_test_count() == 0) status = skipped;
    if (std::getenv("CISTERN_TEST_SKIP_EXIT_HANDLERS") == nullptr) return status;
    (void)std::fflush(nullptr);
    std::_Exit(status);
}
