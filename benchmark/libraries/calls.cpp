// Churn through PyTorch's allocator interface, whichever allocator is behind it.
#include <c10/cuda/CUDACachingAllocator.h>

#include <barrier>
#include <chrono>
#include <cmath>
#include <random>
#include <thread>

namespace {

// 256 live blocks of 256 B to 64 KiB, and a random one is replaced. Returns ns for each call.
double churn(cudaStream_t stream, std::barrier<> &all_threads, unsigned seed) {
    using namespace c10::cuda::CUDACachingAllocator;
    std::minstd_rand random{seed};
    std::array<void *, 256> blocks{};
    std::vector<std::pair<size_t, size_t>> steps(32768);
    for (auto &[slot, size] : steps) {
        slot = random() % blocks.size();
        size = static_cast<size_t>(std::exp2(std::uniform_real_distribution{8.0, 16.0}(random)));
    }
    std::chrono::steady_clock::time_point start;
    for (int pass = 0; pass < 2; ++pass) {
        all_threads.arrive_and_wait();
        start = std::chrono::steady_clock::now();
        for (const auto &[slot, size] : steps) {
            raw_delete(blocks[slot]);
            blocks[slot] = raw_alloc_with_stream(size, stream);
        }
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    for (void *block : blocks) raw_delete(block);
    return time.count() / static_cast<double>(2 * steps.size());
}

}  // namespace

// The mean over the threads. Each has a stream of its own, or else the default one.
extern "C" [[gnu::visibility("default")]] double nanoseconds_per_call(unsigned count,
                                                                      bool creates_streams) {
    std::barrier all_threads{count};
    std::atomic<double> sum{0};
    std::vector<std::jthread> threads(count);
    for (unsigned index = 0; index < count; ++index) {
        threads[index] = std::jthread{[&, index] {
            c10::cuda::set_device(0, true);
            sum += churn(creates_streams ? c10::cuda::getStreamFromPool().stream() : nullptr,
                         all_threads, index + 1);
        }};
    }
    threads.clear();
    return sum / count;
}
