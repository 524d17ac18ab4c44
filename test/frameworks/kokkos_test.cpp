// Views in a pool, on real Kokkos with its host back end.
#include <gtest/gtest.h>

#include <cistern/cxx/kokkos.hpp>
#include <filesystem>

namespace {

using namespace cistern;
using Grid = Kokkos::View<double **>;
using Line = Kokkos::View<int *>;

class Views : public testing::Test {
protected:
    [[nodiscard]] size_t live_blocks() const { return pool.stats().live_blocks; }

    Pool pool{"os"};
};

TEST_F(Views, StartAtZeroAndServeKernelsAndCopies) {
    Kokkos::deep_copy(make_view_for_overwrite<Grid>(pool, "earlier", 30, 20), 9);
    const auto grid = make_view<Grid>(pool, "grid", 30, 20);
    EXPECT_EQ(grid.label(), "grid");
    EXPECT_EQ(cistern_pool_of(grid.data()), pool.get());
    EXPECT_EQ(reinterpret_cast<uintptr_t>(grid.data()) % 64, 0U);
    Kokkos::parallel_for(
        30, KOKKOS_LAMBDA(int row) { grid(row, 19) += row; });
    const Grid native{"native", 30, 20};
    Kokkos::deep_copy(native, grid);
    double sum = 0;
    Kokkos::parallel_reduce(
        600, KOKKOS_LAMBDA(int at, double &part) { part += native.data()[at]; }, sum);
    EXPECT_EQ(sum, 435);
}

TEST_F(Views, LastAsLongAsAnyCopyOrSubview) {
    auto grid = make_view<Grid>(pool, "grid", 4, 5);
    grid(2, 3) = 7;
    auto row = Kokkos::subview(grid, 2, Kokkos::ALL);
    Kokkos::View<const double **> constant = grid;
    EXPECT_EQ(grid.use_count(), 3);
    grid = {};
    constant = {};
    EXPECT_EQ(live_blocks(), 1U);
    EXPECT_EQ(row(3), 7);
    row = {};
    EXPECT_EQ(live_blocks(), 0U);
}

TEST_F(Views, OutliveTheirPool) {
    const auto line = make_view<Line>(Pool{"os"}, "line", 1'000'000);
    EXPECT_EQ(line(999'999), 0);
}

TEST_F(Views, TakeEveryLayoutAndRank) {
    const auto strided = make_view<Kokkos::View<float **, Kokkos::LayoutStride>>(
        pool, "strided", Kokkos::LayoutStride{3, 1000, 4, 2});
    EXPECT_EQ(cistern_pool_of(&strided(2, 3)), pool.get());
    EXPECT_GE(pool.stats().live_bytes, 2007 * sizeof(float));
    const auto left = make_view<Kokkos::View<int *[3], Kokkos::LayoutLeft>>(pool, "left", 5);
    EXPECT_EQ(&left(0, 1) - left.data(), 5);
    EXPECT_EQ(make_view<Kokkos::View<Kokkos::complex<double>>>(pool, "one")().real(), 0);
    EXPECT_EQ(make_view<Grid>(pool, "empty", 0, 7).size(), 0U);
}

TEST_F(Views, AreTemporariesOfAnExecutionSpace) {
    const Kokkos::DefaultExecutionSpace space;
    for (int step = 0; step < 100; ++step) {
        const auto line = make_view<Line>(pool, space, "flux", 1 << 20);
        space.fence();
        EXPECT_EQ(line(5)++, 0);
    }
    EXPECT_EQ(live_blocks(), 0U);
    EXPECT_LE(pool.stats().peak_held_bytes, size_t{8} << 20);
}

TEST_F(Views, GoThroughACheckpoint) {
    const std::string path = testing::TempDir() + "kokkos" + std::to_string(getpid()) + ".cistern";
    const auto line = make_view<Line>(pool, "line", 100);
    set_label(line.data(), line.label());
    line(99) = 4;
    pool.save(path);
    line(99) = 5;
    pool.restore(path);
    std::filesystem::remove(path);
    EXPECT_EQ(line(99), 4);
}

TEST_F(Views, AreRefusedWithNothingLeft) {
    pool.set_limit(8 << 20);
    EXPECT_THROW(make_view<Grid>(pool, "large", 2000, 2000), std::bad_alloc);
    EXPECT_EQ(live_blocks(), 0U);
    const Pool device{"cuda,driver=" SIMULATED_CUDA};
    EXPECT_THROW(make_view<Line>(device, "line", 1), std::invalid_argument);
}

}  // namespace

int main(int argc, char **argv) {
    testing::InitGoogleTest(&argc, argv);
    const Kokkos::ScopeGuard kokkos{argc, argv};
    return RUN_ALL_TESTS();
}
