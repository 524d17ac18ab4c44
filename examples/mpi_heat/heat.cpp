// The heat equation on a square plate with one hot edge, whose lines are dealt out to MPI ranks.
//     mpirun -n RANKS mpi_heat SPEC CELLS LAST_STEP [CHECKPOINT]
// Each rank goes on from CHECKPOINT.RANK if that is there, and writes it at the end. With
// GPU_AWARE_MPI set, MPI is given the halos in device memory. heat.f90 is the same program.
#include <cstdio>
#include <vector>

#include "solver.hpp"

namespace {

void run(const std::vector<std::string> &arguments) {
    if (arguments.size() != 3 && arguments.size() != 4)
        throw std::invalid_argument{"give SPEC CELLS LAST_STEP [CHECKPOINT]"};
    Solver solver{arguments[0], std::stoi(arguments[1])};
    if (arguments.size() == 4) solver.restore(arguments[3]);
    const int64_t first = solver.steps_done();
    const double start = MPI_Wtime();
    while (solver.steps_done() < std::stoi(arguments[2])) solver.step();
    const double mean = solver.mean();
    const double seconds = MPI_Wtime() - start;
    if (arguments.size() == 4) solver.save(arguments[3]);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        std::printf("mean temperature %.10f after %d steps, in %.6f s\n", mean,
                    static_cast<int>(solver.steps_done() - first), seconds);
}

}  // namespace

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    try {
        run({argv + 1, argv + argc});
    } catch (const std::exception &error) {
        (void)std::fprintf(stderr, "%s\n", error.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return MPI_Finalize();
}
