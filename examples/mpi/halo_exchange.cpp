// Each rank has some rows of a grid that wraps around, between two rows of its neighbours'. The
// rows that travel are in the middle of a block. It checks them against the whole grid, which
// MPI_Allreduce puts together on the host.
#include <cstdio>

#include "runtime.hpp"

namespace {

constexpr size_t width = 50'000;
constexpr size_t own_rows = 6;

std::vector<float> whole_grid(const example::Runtime &runtime, size_t step) {
    const size_t own_count = own_rows * width;
    std::vector<float> grid(own_count * static_cast<size_t>(runtime.size()));
    const size_t first = own_count * static_cast<size_t>(runtime.rank());
    for (size_t index = first; index < first + own_count; ++index)
        grid[index] = static_cast<float>((index + step) % 99'991);
    MPI_Allreduce(MPI_IN_PLACE, grid.data(), static_cast<int>(grid.size()), MPI_FLOAT, MPI_SUM,
                  MPI_COMM_WORLD);
    return grid;
}

}  // namespace

int main(int argc, char **argv) {
    return example::run(argc, argv, [](const std::string &memory, int ranks_per_node) {
        example::Runtime runtime{memory, ranks_per_node};
        const int above = (runtime.rank() + runtime.size() - 1) % runtime.size();
        const int below = (runtime.rank() + 1) % runtime.size();
        const example::Block part = runtime.allocate((own_rows + 2) * width);
        const auto row = [&](size_t index) { return part.get() + index * width; };

        for (size_t step = 0; step < 4; ++step) {
            const std::vector<float> grid = whole_grid(runtime, step);
            const size_t first = own_rows * width * static_cast<size_t>(runtime.rank());
            example::check(cistern_copy(row(1), &grid[first], own_rows * width * sizeof(float)));

            runtime.exchange(row(1), above, row(own_rows + 1), below, width);
            runtime.exchange(row(own_rows), below, row(0), above, width);

            std::vector<float> expected((own_rows + 2) * width);
            for (size_t index = 0; index < expected.size(); ++index)
                expected[index] = grid[(first + grid.size() - width + index) % grid.size()];
            example::expect_same(example::Runtime::download(row(0), expected.size()), expected,
                                 "a halo");
        }
        const std::string traffic = runtime.describe_traffic();
        if (runtime.rank() == 0) std::printf("the same as MPI_Allreduce; %s\n", traffic.c_str());
    });
}
