// The resident host memory that each further small block costs, beyond its own bytes.
#pragma once

#include <sys/prctl.h>

#include <array>
#include <cstring>
#include <fstream>

#include "benchmark/rows/adapter.hpp"

namespace cistern::benchmark {

// From the page tables; the kernel's running totals lag by up to megabytes.
inline double resident_bytes() {
    constexpr std::string_view key = "Anonymous:";
    std::ifstream mappings{"/proc/self/smaps"};
    double total = 0;
    for (std::string line; std::getline(mappings, line);) {
        if (line.starts_with(key)) total += 1024 * std::stod(line.substr(key.size()));
    }
    if (total == 0) throw replay::Failure("/proc/self/smaps shows no resident memory");
    return total;
}

// A counter for each size. Nothing is freed before the end, and this is a process's first row, so
// that no size finds memory left over from another.
template <typename Allocator>
void bookkeeping(State &state) {
    constexpr bool on_gpu = Allocator::on_gpu;
    constexpr size_t most_blocks = 100'000;
    constexpr size_t most_bytes = size_t{on_gpu ? 1024 : 64} << 20;
    constexpr auto sizes = on_gpu ? std::array<uint32_t, 5>{256, 1024, 4096, 16384, 65536}
                                  : std::array<uint32_t, 5>{16, 64, 256, 1024, 4096};
    // One half-used huge page would count as 10 bytes for every block.
    prctl(PR_SET_THP_DISABLE, 1UL, 0UL, 0UL, 0UL);
    const std::vector<void *> streams = streams_for<Allocator>(1);
    Allocator allocator{options().configuration};
    LiveBlocks live{allocator, sizes.size() * (most_blocks + 1), streams};
    const auto add = [&](uint32_t size) {
        void *block = live.add(size);
        if (!on_gpu) std::memset(block, 1, size);
    };
    while (state.KeepRunning()) {
        for (const uint32_t size : sizes) {
            const size_t count = std::min(most_blocks, most_bytes / size);
            add(size);
            const double before = resident_bytes();
            for (size_t i = 0; i < count; ++i) add(size);
            const double each = (resident_bytes() - before) / static_cast<double>(count);
            state.counters[std::to_string(size)] = on_gpu ? each : each - size;
        }
    }
    prctl(PR_SET_THP_DISABLE, 0UL, 0UL, 0UL, 0UL);
}

}  // namespace cistern::benchmark
