// Looks up a pointer into each of 100,000 live blocks, in random order.
#pragma once

#include <span>

#include "benchmark/rows/adapter.hpp"
#include "benchmark/rows/stopwatch.hpp"

namespace cistern::benchmark {

template <typename Allocator>
void query(State &state) {
    constexpr size_t count = 100'000;
    constexpr size_t step = 1000;
    const std::vector<void *> streams = streams_for<Allocator>(1);
    Allocator allocator{options().configuration};
    LiveBlocks live{allocator, count, streams};
    Random random;
    std::vector<const void *> pointers(count);
    for (const void *&pointer : pointers) {
        const uint32_t size = Sizes{256, 4096}.draw(random);
        pointer = static_cast<char *>(live.add(size)) + 1 + random() % (size - 1);
    }
    std::ranges::shuffle(pointers, random);
    allocator.synchronize(streams[0]);

    size_t next = 0;
    while (state.KeepRunning()) {
        time_calls(state, [&](Stopwatch &watch) {
            watch.time(step, [&] {
                for (const void *pointer : std::span{&pointers[next], step}) {
                    if (!allocator.query(pointer))
                        throw replay::Failure("a live block was not found");
                }
            });
            next = (next + step) % count;
        });
    }
}

}  // namespace cistern::benchmark
