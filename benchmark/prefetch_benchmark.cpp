// Times one kernel over managed memory that the host has just written, with and without a prefetch.
#include <cistern/cistern.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <vector>

#include "benchmark/cuda_driver.hpp"
#include "src/replay/errors.hpp"

namespace cistern::benchmark {
namespace {

constexpr size_t mib = size_t{1} << 20;
constexpr uint32_t rounds = 5;
constexpr unsigned block_threads = 256;

// One thread adds 1 to each word. The driver compiles it, so the build needs no toolkit.
constexpr const char *increment_ptx = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry increment(.param .u64 words)
{
    .reg .u32 %index, %block, %width, %value;
    .reg .u64 %address, %offset;
    mov.u32 %index, %tid.x;
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mad.lo.u32 %index, %block, %width, %index;
    ld.param.u64 %address, [words];
    mul.wide.u32 %offset, %index, 4;
    add.u64 %address, %address, %offset;
    ld.u32 %value, [%address];
    add.u32 %value, %value, 1;
    st.u32 [%address], %value;
    ret;
}
)";

using replay::check;

template <typename Work>
double milliseconds_of(Work work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
        .count();
}

class Experiment {
public:
    Experiment() {
        void *module = nullptr;
        driver_.call("cuModuleLoadData", &module, increment_ptx);
        driver_.call("cuModuleGetFunction", &kernel_, module,
                     static_cast<const char *>("increment"));
        check(cistern_pool_open("cuda:0,memory=managed", &pool_));
    }

    void print_heading() const {
        std::printf(
            "%s. Milliseconds, the median (least to most) of %u rounds.\n\n"
            "| Size | Kernel, no prefetch | Prefetch | Kernel after it | Both |\n"
            "|--:|--:|--:|--:|--:|\n",
            driver_.describe_device().c_str(), rounds);
    }

    // The two ways take turns on one block, after a round that is not counted.
    void print_row(size_t bytes) {
        if (bytes > driver_.free_bytes() / 2) return;
        void *block = nullptr;
        check(cistern_alloc(pool_, bytes, 0, &block));
        auto *words = static_cast<uint32_t *>(block);
        const size_t count = bytes / sizeof *words;
        std::array<std::vector<double>, 4> columns;
        for (uint32_t round = 0; round <= rounds; ++round) {
            std::fill_n(words, count, round);
            const double faulting = run_kernel(words, count);
            take_back(words, count, round + 1);
            const double moving = prefetch(words, bytes);
            const double resident = run_kernel(words, count);
            take_back(words, count, round + 2);
            const std::array times{faulting, moving, resident, moving + resident};
            for (size_t index = 0; round != 0 && index < times.size(); ++index)
                columns[index].push_back(times[index]);
        }
        check(cistern_free(block));
        std::printf("| %zu MiB |", bytes / mib);
        for (std::vector<double> &times : columns) {
            std::sort(times.begin(), times.end());
            std::printf(" %.2f (%.2f to %.2f) |", times[rounds / 2], times.front(), times.back());
        }
        std::printf("\n");
        (void)std::fflush(stdout);
    }

private:
    double prefetch(const void *ptr, size_t bytes) {
        return milliseconds_of([&] {
            check(cistern_prefetch(ptr, bytes, 0, stream_));
            driver_.call("cuStreamSynchronize", stream_);
        });
    }

    double run_kernel(uint32_t *words, size_t count) {
        std::array<void *, 1> parameters{&words};
        const auto blocks = static_cast<unsigned>(count / block_threads);
        return milliseconds_of([&] {
            driver_.call("cuLaunchKernel", kernel_, blocks, 1U, 1U, block_threads, 1U, 1U, 0U,
                         stream_, parameters.data(), static_cast<void **>(nullptr));
            driver_.call("cuStreamSynchronize", stream_);
        });
    }

    // Checks the kernel's work. The writes leave every page on the host again.
    static void take_back(uint32_t *words, size_t count, uint32_t expected) {
        if (static_cast<size_t>(std::count(words, words + count, expected)) != count) {
            throw std::runtime_error("the kernel's result is wrong");
        }
        std::fill_n(words, count, expected);
    }

    CudaDriver driver_;
    void *stream_ = driver_.create_stream();
    void *kernel_ = nullptr;
    cistern_pool *pool_ = nullptr;
};

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char ** /*argv*/) {
    using namespace cistern::benchmark;
    if (argc > 1) {
        std::fputs("Usage: prefetch_benchmark\nIt takes no arguments, and needs an NVIDIA GPU.\n",
                   stderr);
        return 2;
    }
    try {
        Experiment experiment;
        experiment.print_heading();
        for (const size_t bytes : {4 * mib, 32 * mib, 256 * mib}) experiment.print_row(bytes);
        return 0;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "prefetch_benchmark: %s\n", error.what());
        return 1;
    }
}
