// GoogleTest's main, but for a run in which every case was skipped: CTest is told of that.
#include <gtest/gtest.h>

int main(int argc, char **argv) {
    constexpr int skipped = 77;
    testing::InitGoogleTest(&argc, argv);
    if (const int status = RUN_ALL_TESTS(); status != 0) return status;
    const testing::UnitTest &run = *testing::UnitTest::GetInstance();
    const bool is_listing = testing::GTEST_FLAG(list_tests);
    return !is_listing && run.successful_test_count() == 0 ? skipped : 0;
}
