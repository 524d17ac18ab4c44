// Sums an array over all ranks, and checks it against MPI_Allreduce on the host.
#include <cstdio>

#include "runtime.hpp"

int main(int argc, char **argv) {
    return example::run(argc, argv, [](const std::string &memory, int ranks_per_node) {
        example::Runtime runtime{memory, ranks_per_node};
        // Each round has new blocks, often where the last ones were.
        for (const size_t count : {1U, 1000U, 1000U, 300'001U, 300'001U, 4'000'000U, 77U}) {
            // Small whole numbers add up exactly, in any order.
            std::vector<float> values(count);
            for (size_t index = 0; index < count; ++index)
                values[index] = static_cast<float>((index * 7 + count) % 1021 *
                                                   static_cast<size_t>(runtime.rank() + 1));
            const example::Block input = runtime.upload(values);
            const example::Block output = runtime.allocate(count);
            runtime.all_reduce(input.get(), output.get(), count);

            MPI_Allreduce(MPI_IN_PLACE, values.data(), static_cast<int>(count), MPI_FLOAT, MPI_SUM,
                          MPI_COMM_WORLD);
            example::expect_same(example::Runtime::download(output.get(), count), values,
                                 "the sum");
        }
        const std::string traffic = runtime.describe_traffic();
        if (runtime.rank() == 0) std::printf("the same as MPI_Allreduce; %s\n", traffic.c_str());
    });
}
