// Each thread keeps some blocks live, and over and over replaces a random one. It never touches
// them, so that more live blocks cost the caches only what the allocator itself needs.
#pragma once

#include <barrier>
#include <optional>
#include <span>

#include "benchmark/rows/adapter.hpp"
#include "benchmark/rows/stopwatch.hpp"

namespace cistern::benchmark {

struct Churn {
    Sizes sizes;
    uint32_t live_blocks = 256;  // on each thread
    uint32_t streams = 1;        // likewise
    int threads = 1;
    int warm_ups = 1;  // see time_calls
};

struct Replacement {
    uint32_t slot;
    uint32_t size;
};

// Too many for the processor to learn, and enough to come to most of the live blocks.
inline std::vector<Replacement> draw_replacements(const Churn &churn, size_t multiple,
                                                  Random &random) {
    std::vector<Replacement> all(std::max<size_t>(32768, 2 * churn.live_blocks) / multiple *
                                 multiple);
    for (Replacement &one : all) {
        one = {static_cast<uint32_t>(random() % churn.live_blocks), churn.sizes.draw(random)};
    }
    return all;
}

template <typename Allocator>
void replace(Allocator &allocator, LiveBlocks<Allocator> &live,
             std::span<const Replacement> replacements) {
    auto *const blocks = live.data();
    void *const *const streams = live.streams();
    // With many live blocks, this loop's own list would otherwise be what misses the cache.
    constexpr size_t ahead = 16;
    for (size_t index = 0; index < replacements.size(); ++index) {
        __builtin_prefetch(blocks +
                           replacements[std::min(index + ahead, replacements.size() - 1)].slot);
        const auto [slot, size] = replacements[index];
        auto &block = blocks[slot];
        void *stream = streams[block.stream];
        release(allocator, block.start, block.size, stream);
        block.start = allocate(allocator, size, stream);
        block.size = size;
    }
}

template <typename Allocator>
void churn_on_thread(State &state, const Churn &churn) {
    constexpr size_t step = 512;
    // The first thread makes and ends these, outside the loop, whose ends are barriers.
    static std::optional<Allocator> allocator;
    static std::optional<std::barrier<>> all_threads;
    const auto thread = static_cast<uint32_t>(state.thread_index());
    if constexpr (Allocator::on_gpu) enter_gpu();
    if (thread == 0) {
        allocator.emplace(options().configuration);
        all_threads.emplace(churn.threads);
    }
    std::vector<void *> streams = streams_for<Allocator>((thread + 1) * churn.streams);
    streams.erase(streams.begin(), streams.end() - churn.streams);
    Random random{thread + 1};
    const std::vector<Replacement> all = draw_replacements(churn, step, random);

    while (state.KeepRunning()) {
        LiveBlocks live{*allocator, churn.live_blocks, streams};
        for (uint32_t i = 0; i < churn.live_blocks; ++i) live.add(churn.sizes.draw(random));
        all_threads->arrive_and_wait();
        size_t next = 0;
        time_calls(
            state,
            [&](Stopwatch &watch) {
                watch.time(2 * step, [&] { replace(*allocator, live, {&all[next], step}); });
                next = (next + step) % all.size();
            },
            churn.warm_ups);
        all_threads->arrive_and_wait();
    }
    if (thread == 0) allocator.reset();
}

template <typename Allocator>
void add_churn(const std::string &name, const Churn &churn) {
    add_row(
        name, [churn](State &state) { churn_on_thread<Allocator>(state, churn); }, churn.threads);
}

}  // namespace cistern::benchmark
