// Times buffers that grow by cistern_realloc, beside the way that a program would otherwise take.
#include <cistern/cistern.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "benchmark/median.hpp"
#include "src/replay/errors.hpp"

namespace cistern::benchmark {
namespace {

using replay::check;

constexpr size_t mib = size_t{1} << 20;
constexpr int rounds = 5;

// Its buffers take turns. Each step adds step_bytes, or else doubles.
struct Growth {
    const char *title;
    size_t buffers;
    size_t step_bytes;
    size_t last_bytes;
};

// resize(block, old size, new size) gives the new block, and frees it for size 0.
template <typename Resize>
double milliseconds_of(const Growth &growth, bool writes, Resize resize) {
    std::vector<double> times;
    for (int round = 0; round < rounds; ++round) {
        std::vector<void *> blocks(growth.buffers);
        const auto start = std::chrono::steady_clock::now();
        size_t size = 0;
        while (size < growth.last_bytes) {
            const size_t next =
                size + (growth.step_bytes != 0 ? growth.step_bytes : std::max<size_t>(size, 64));
            for (void *&block : blocks) {
                block = resize(block, size, next);
                for (size_t at = size; writes && at < next; at += 4096)
                    static_cast<volatile char *>(block)[at] = 1;
            }
            size = next;
        }
        for (void *block : blocks) resize(block, size, 0);
        times.push_back(
            std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
                .count());
    }
    return median(times);
}

void *by_libc(void *block, size_t /*old_size*/, size_t size) {
    if (size == 0) {
        std::free(block);
        return nullptr;
    }
    void *grown = std::realloc(block, size);
    if (grown == nullptr) throw std::bad_alloc{};
    return grown;
}

// It prints the time, and the most that a new pool held.
template <typename Resize>
void print_cells(const char *spec, const Growth &growth, bool writes, Resize resize) {
    cistern_pool *pool = nullptr;
    check(cistern_pool_open(spec, &pool));
    const double time =
        milliseconds_of(growth, writes, [&](void *block, size_t old_size, size_t size) {
            return resize(pool, block, old_size, size);
        });
    cistern_stats stats{};
    stats.struct_size = sizeof stats;
    check(cistern_pool_stats(pool, &stats));
    check(cistern_pool_close(pool));
    std::printf(" %.2f | %zu |", time, stats.peak_held_bytes / mib);
}

void *by_realloc(cistern_pool *pool, void *block, size_t /*old_size*/, size_t size) {
    check(cistern_realloc(pool, size, 0, &block));
    return block;
}

void *by_copy(cistern_pool *pool, void *block, size_t old_size, size_t size) {
    void *fresh = nullptr;
    check(cistern_alloc(pool, size, 0, &fresh));
    check(cistern_copy(fresh, block, std::min(old_size, size)));
    check(cistern_free(block));
    return fresh;
}

void run(const char *spec) {
    cistern_pool *pool = nullptr;
    cistern_provider_info info{};
    info.struct_size = sizeof info;
    check(cistern_pool_open(spec, &pool));
    check(cistern_provider_describe(cistern_pool_provider(pool), &info));
    check(cistern_pool_close(pool));
    const bool is_host = info.kind == CISTERN_MEMORY_HOST;
    std::printf("| Growth | `cistern_realloc`, ms | Peak held, MiB | %s |\n|---|--:|--:|--:|%s\n",
                is_host ? "libc's `realloc`, ms" : "New block and copy, ms | Peak held, MiB",
                is_host ? "" : "--:|");
    for (const Growth &growth :
         {Growth{"One buffer, by 4 KiB to 16 MiB", 1, 4096, 16 * mib},
          Growth{"Three in turn, by 100 KiB to 50 MiB", 3, size_t{100} << 10, 50 * mib},
          Growth{"Two in turn, doubling to 512 MiB", 2, 0, 512 * mib}}) {
        std::printf("| %s |", growth.title);
        print_cells(spec, growth, is_host, by_realloc);
        if (is_host) {
            std::printf(" %.2f |", milliseconds_of(growth, true, by_libc));
        } else {
            print_cells(spec, growth, false, by_copy);
        }
        std::printf("\n");
    }
}

}  // namespace
}  // namespace cistern::benchmark

int main(int argc, char **argv) {
    if (argc != 2) {
        std::fputs("Usage: realloc_benchmark SPEC\n", stderr);
        return 2;
    }
    try {
        cistern::benchmark::run(argv[1]);
        return 0;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "realloc_benchmark: %s\n", error.what());
        return 1;
    }
}
