// What a program that knows nothing of Cistern gains and pays under cistern run. It times itself
// alone, and then starts again under the command beside it.
// Usage: unchanged_benchmark LIBRARY [GIB_TO_SUSPEND], where LIBRARY is a CUDA or HIP runtime.
#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <stdexcept>
#include <string>

#include "benchmark/median.hpp"

namespace {

using cistern::benchmark::median;

constexpr size_t mib = size_t{1} << 20;
constexpr int device_to_host = 2;

class Runtime {
public:
    explicit Runtime(const char *path) : library_{dlopen(path, RTLD_NOW)} {
        if (library_ == nullptr) throw std::runtime_error(dlerror());
        is_hip_ = dlsym(library_, "hipMalloc") != nullptr;
    }

    template <typename... Parameters>
    auto function(const char *cuda, const char *hip) const {
        const char *name = is_hip_ ? hip : cuda;
        auto *found = reinterpret_cast<int (*)(Parameters...)>(dlsym(library_, name));
        return [=](Parameters... arguments) {
            if (found == nullptr || found(arguments...) != 0)
                throw std::runtime_error(std::string{name} + " failed");
        };
    }

private:
    void *library_;
    bool is_hip_;
};

template <typename Step>
double seconds_of(Step step) {
    const auto start = std::chrono::steady_clock::now();
    step();
    return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
}

template <typename Step>
double median_microseconds(Step step) {
    constexpr int calls = 50;
    std::vector<double> rounds(21);
    for (double &round : rounds)
        round = 1e6 / calls * seconds_of([&] {
                    for (int call = 0; call < calls; ++call) step();
                });
    return median(rounds);
}

void command(std::vector<std::string> words) {
    words.insert(words.begin(),
                 std::filesystem::read_symlink("/proc/self/exe").replace_filename("cistern"));
    std::vector<char *> arguments(words.size() + 1);
    for (size_t index = 0; index < words.size(); ++index) arguments[index] = words[index].data();
    pid_t child = 0;
    int status = -1;
    std::fflush(stdout);
    if (posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0)
        waitpid(child, &status, 0);
    if (status != 0) throw std::runtime_error("cistern " + words[1] + " failed");
}

void measure(const Runtime &runtime, size_t suspended_gib) {
    const auto allocate = runtime.function<void **, size_t>("cudaMalloc", "hipMalloc");
    const auto release = runtime.function<void *>("cudaFree", "hipFree");
    const auto fill =
        runtime.function<void *, int, size_t, void *>("cudaMemsetAsync", "hipMemsetAsync");
    const auto copy = runtime.function<void *, void *, size_t, int>("cudaMemcpy", "hipMemcpy");
    void *block = nullptr;
    for (const size_t size : {size_t{4096}, 2 * mib, 64 * mib, 1024 * mib})
        std::printf("  allocate and free %10zu bytes %10.2f us\n", size, median_microseconds([&] {
                        allocate(&block, size);
                        release(block);
                    }));
    allocate(&block, mib);
    void *small = nullptr;
    std::printf("  4096 bytes beside a live block %14.2f us\n", median_microseconds([&] {
                    allocate(&small, 4096);
                    release(small);
                }));
    std::printf("  queue a small fill %26.2f us\n",
                median_microseconds([&] { fill(block, 1, 4, nullptr); }));
    release(block);
    if (suspended_gib == 0) return;

    void *pinned = nullptr;
    allocate(&block, suspended_gib << 30);
    fill(block, 7, suspended_gib << 30, nullptr);
    runtime.function<void **, size_t, unsigned>("cudaHostAlloc", "hipHostMalloc")(&pinned,
                                                                                  1024 * mib, 0);
    const auto copy_last = [&] {
        copy(pinned, static_cast<char *>(block) + ((suspended_gib - 1) << 30), 1024 * mib,
             device_to_host);
    };
    copy_last();
    std::printf("  a pinned copy %31.1f GiB/s\n", 1 / seconds_of(copy_last));
    for (const char *verb : {"suspend", "resume"})
        std::printf("  %-34s %10.1f GiB/s\n", verb,
                    static_cast<double>(suspended_gib) / seconds_of([&] {
                        command({verb, std::to_string(getpid())});
                    }));
    copy_last();
    if (*static_cast<char *>(pinned) != 7) throw std::runtime_error("the data has changed");
}

}  // namespace

int main(int argc, char **argv) try {
    if (argc < 2) throw std::runtime_error("usage: unchanged_benchmark LIBRARY [GIB_TO_SUSPEND]");
    const bool is_under_run = dlsym(RTLD_DEFAULT, "cistern_run_original") != nullptr;
    const std::string gib = argc > 2 ? argv[2] : "0";
    std::puts(is_under_run ? "Under cistern run" : "Alone");
    measure(Runtime{argv[1]}, is_under_run ? std::stoul(gib) : 0);
    if (!is_under_run)
        command({"run", std::filesystem::read_symlink("/proc/self/exe"), argv[1], gib});
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
