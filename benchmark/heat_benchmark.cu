// A step of examples/mpi_heat, beside the same step with temporaries from CUDA's own allocators.
// Usage: GPU_AWARE_MPI=1 mpirun -n RANKS heat_benchmark
#include <cuda_runtime_api.h>

#include <cstdio>
#include <utility>

#include "benchmark/median.hpp"
#include "examples/mpi_heat/solver.hpp"

namespace {

void require(cudaError_t error) {
    if (error != cudaSuccess) throw std::runtime_error{cudaGetErrorString(error)};
}

class PlainSolver {
public:
    PlainSolver(bool is_async, int64_t cells, int rank, int ranks)
        : is_async_{is_async}, rank_{rank}, ranks_{ranks} {
        require(cudaStreamCreate(&stream_));
        plate_ = take(cells * (rank + 1) / ranks - cells * rank / ranks, cells);
        require(cudaMemsetAsync(plate_.data(), 0, plate_.size() * sizeof(double), stream_));
    }
    PlainSolver(const PlainSolver &) = delete;
    PlainSolver &operator=(const PlainSolver &) = delete;
    ~PlainSolver() {
        cudaFree(plate_.data());
        cudaStreamDestroy(stream_);
    }

    void step() {
        const Lines::ViewType halos = take(halo_count, plate_.extent(1));
        pack(cistern::Side::device, halos, plate_, stream_);
        require(cudaStreamSynchronize(stream_));
        swap_with_neighbours(halos, rank_, ranks_);
        const Lines::ViewType next = take(plate_.extent(0), plate_.extent(1));
        advance(cistern::Side::device, next, plate_, halos, stream_);
        give(std::exchange(plate_, next));
        give(halos);
    }

private:
    [[nodiscard]] Lines::ViewType take(int64_t lines, int64_t cells) const {
        const size_t size = static_cast<size_t>(lines * cells) * sizeof(double);
        void *block = nullptr;
        require(is_async_ ? cudaMallocAsync(&block, size, stream_) : cudaMalloc(&block, size));
        return {static_cast<double *>(block), lines, cells};
    }

    void give(Lines::ViewType lines) const {
        require(is_async_ ? cudaFreeAsync(lines.data(), stream_) : cudaFree(lines.data()));
    }

    bool is_async_;
    int rank_;
    int ranks_;
    cudaStream_t stream_ = nullptr;
    Lines::ViewType plate_;
};

template <typename AnySolver>
double microseconds_per_step(AnySolver &&solver) {
    constexpr int steps = 10;
    std::vector<double> rounds(11);
    for (double &round : rounds) {
        const double start = MPI_Wtime();
        for (int step = 0; step < steps; ++step) solver.step();
        require(cudaDeviceSynchronize());
        round = (MPI_Wtime() - start) * 1e6 / steps;
    }
    return cistern::benchmark::median(rounds);
}

void set_release_threshold(uint64_t bytes) {
    cudaMemPool_t pool = nullptr;
    require(cudaDeviceGetDefaultMemPool(&pool, 0));
    require(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &bytes));
}

void run(int rank, int ranks) {
    if (std::getenv("GPU_AWARE_MPI") == nullptr) throw std::runtime_error{"set GPU_AWARE_MPI"};
    if (rank == 0)
        std::puts(
            "| Ranks | Cells | Cistern | `cudaMalloc` | `cudaMallocAsync` | Keeping its memory |\n"
            "|--:|--:|--:|--:|--:|--:|");
    for (const int cells : {300, 3000, 12000}) {
        const auto plain = [&](bool is_async, uint64_t threshold) {
            set_release_threshold(threshold);
            return microseconds_per_step(PlainSolver{is_async, cells, rank, ranks});
        };
        const double times[]{microseconds_per_step(Solver{"cuda:0", cells}), plain(false, 0),
                             plain(true, 0), plain(true, UINT64_MAX)};
        if (rank == 0)
            std::printf("| %d | %d | %.1f | %.1f | %.1f | %.1f |\n", ranks, cells, times[0],
                        times[1], times[2], times[3]);
    }
}

}  // namespace

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    int ranks = 1;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    try {
        run(rank, ranks);
    } catch (const std::exception &error) {
        (void)std::fprintf(stderr, "%s\n", error.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return MPI_Finalize();
}
