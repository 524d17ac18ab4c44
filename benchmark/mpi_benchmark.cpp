// The bandwidth of an unchanged GPU-aware MPI between two ranks, on cuMemAlloc's memory and on the
// blocks of each pool. They take turns, so that all meet the same noise.
// Usage: mpirun -n 2 mpi_benchmark [SPEC]...
#include <cistern/cistern.h>
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <vector>

#include "benchmark/cuda_driver.hpp"
#include "benchmark/median.hpp"
#include "src/replay/pool.hpp"

namespace cistern::benchmark {
namespace {

using Address = unsigned long long;

constexpr size_t mebibyte = size_t{1} << 20;
constexpr int rounds = 12;
constexpr int sends_per_round = 8;

struct Contender {
    std::string name;
    replay::Pool pool;                 // none for the driver
    std::vector<double> bandwidths{};  // bytes a second, of each send but a block's first
    size_t wrong_words = 0;
};

class Block {
public:
    Block(const CudaDriver &driver, cistern_pool *pool, size_t size)
        : driver_{driver}, pool_{pool} {
        if (pool != nullptr) replay::check(cistern_alloc(pool, size, 0, &data_));
        if (pool == nullptr) driver.call("cuMemAlloc_v2", &data_, size);
    }
    Block(const Block &) = delete;
    Block &operator=(const Block &) = delete;
    ~Block() {
        if (pool_ != nullptr) cistern_free(data_);
        if (pool_ == nullptr) free_(address());
    }

    [[nodiscard]] void *data() const { return data_; }
    [[nodiscard]] Address address() const { return reinterpret_cast<Address>(data_); }

private:
    const CudaDriver &driver_;
    CudaResult (*free_)(Address) = driver_.function<Address>("cuMemFree_v2");
    cistern_pool *pool_;
    void *data_ = nullptr;
};

// A small block comes first, so that the large one need not start an allocation.
void play_round(const CudaDriver &driver, Contender &contender, bool is_sender, unsigned round) {
    const size_t size = (40 + 28 * (round % 6)) * mebibyte;
    const int count = static_cast<int>(size / sizeof(unsigned));
    const Block before{driver, contender.pool.get(), 3 * mebibyte};
    const Block block{driver, contender.pool.get(), size};
    const auto word_at = [&](size_t index) { return static_cast<unsigned>(index) * 31 + round; };
    std::vector<unsigned> words(size / sizeof(unsigned));
    for (size_t index = 0; is_sender && index < words.size(); ++index)
        words[index] = word_at(index);
    driver.call("cuMemcpyHtoD_v2", block.address(), words.data(), size);
    driver.call("cuCtxSynchronize");
    for (int send = 0; send <= sends_per_round; ++send) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        if (is_sender) {
            MPI_Send(block.data(), count, MPI_UNSIGNED, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(block.data(), count, MPI_UNSIGNED, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        if (send != 0)
            contender.bandwidths.push_back(static_cast<double>(size) / (MPI_Wtime() - start));
    }
    driver.call("cuMemcpyDtoH_v2", words.data(), block.address(), size);
    for (size_t index = 0; index < words.size(); ++index)
        contender.wrong_words += words[index] == word_at(index) ? 0 : 1;
    MPI_Barrier(MPI_COMM_WORLD);
}

// False if a word was wrong.
bool run(std::vector<std::string> specs) {
    const CudaDriver driver;
    MPI_Init(nullptr, nullptr);
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2) throw replay::Failure("it needs two ranks: mpirun -n 2");
    if (specs.empty()) specs = {"cuda", "cuda,shareable"};
    std::vector<Contender> contenders;
    contenders.push_back({"cuMemAlloc", nullptr});
    for (const std::string &spec : specs) contenders.push_back({spec, replay::open_pool(spec)});
    for (unsigned round = 0; round < rounds; ++round) {
        for (Contender &contender : contenders) {
            play_round(driver, contender, rank == 0, round);
            if (contender.pool != nullptr && round % 2 == 1)
                replay::check(cistern_pool_trim(contender.pool.get(), 0));
        }
    }
    bool is_right = true;
    for (const Contender &contender : contenders) {
        is_right = is_right && contender.wrong_words == 0;
        const double bandwidth = median(contender.bandwidths);
        if (rank == 0) continue;
        std::printf("%-28s %8.1f GB/s %6.1f%% %zu wrong words\n", contender.name.c_str(),
                    bandwidth / 1e9, 100 * bandwidth / median(contenders[0].bandwidths),
                    contender.wrong_words);
    }
    MPI_Finalize();
    return is_right;
}

}  // namespace
}  // namespace cistern::benchmark

int main(int count, char **arguments) {
    try {
        return cistern::benchmark::run({arguments + 1, arguments + count}) ? 0 : 1;
    } catch (const std::exception &failure) {
        (void)std::fprintf(stderr, "mpi_benchmark: %s\n", failure.what());
        return 1;
    }
}
