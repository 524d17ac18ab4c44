// Times the same calls both ways: with the ranks mapping each other's blocks, and with each rank as
// a node of its own, which stages through the host.
#include <algorithm>
#include <array>
#include <cstdio>
#include <stdexcept>

#include "runtime.hpp"

namespace {

using example::Runtime;

struct Work {
    const char *name;
    void (*call)(Runtime &runtime, const float *input, float *output, size_t count);
};

constexpr std::array<Work, 3> works{{
    {"Send",
     [](Runtime &runtime, const float *input, float *output, size_t count) {
         const int rank = runtime.rank();
         runtime.exchange(input, rank == 0 ? 1 : MPI_PROC_NULL, output,
                          rank == 1 ? 0 : MPI_PROC_NULL, count);
     }},
    {"Exchange",
     [](Runtime &runtime, const float *input, float *output, size_t count) {
         const int size = runtime.size();
         runtime.exchange(input, (runtime.rank() + 1) % size, output,
                          (runtime.rank() + size - 1) % size, count);
     }},
    {"All-reduce", [](Runtime &runtime, const float *input, float *output,
                      size_t count) { runtime.all_reduce(input, output, count); }},
}};

// Of one rank's buffer, at the median of whole calls. Each starts and ends at a barrier.
double gigabytes_per_second(Runtime &runtime, const Work &work, size_t bytes) {
    const size_t count = bytes / sizeof(float);
    const example::Block input = runtime.upload(std::vector<float>(count, 1));
    const example::Block output = runtime.allocate(count);
    std::vector<double> seconds(std::clamp<size_t>((size_t{256} << 20) / bytes, 5, 101));
    work.call(runtime, input.get(), output.get(), count);
    for (double &taken : seconds) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        work.call(runtime, input.get(), output.get(), count);
        MPI_Barrier(MPI_COMM_WORLD);
        taken = MPI_Wtime() - start;
    }
    std::sort(seconds.begin(), seconds.end());
    return static_cast<double>(bytes) / seconds[seconds.size() / 2] / 1e9;
}

}  // namespace

int main(int argc, char **argv) {
    return example::run(argc, argv, [](const std::string &memory, int ranks_per_node) {
        Runtime mapped{memory, ranks_per_node};
        Runtime staged{memory, 1};
        if (mapped.size() < 2) throw std::runtime_error("it takes at least two ranks");
        if (mapped.rank() == 0)
            std::puts(
                "| Work | MiB | Mapped, GB/s | Staged, GB/s | Ratio |\n|---|--:|--:|--:|--:|");
        for (const Work &work : works) {
            for (const size_t mebibytes : {1U, 4U, 16U, 64U}) {
                const double by_mapping = gigabytes_per_second(mapped, work, mebibytes << 20);
                const double by_staging = gigabytes_per_second(staged, work, mebibytes << 20);
                if (mapped.rank() != 0) continue;
                std::printf("| %s | %zu | %.1f | %.1f | %.1f |\n", work.name, mebibytes, by_mapping,
                            by_staging, by_mapping / by_staging);
            }
        }
    });
}
