// The plain patterns of host programs: pairs, batches, and frees by another thread.
#pragma once

#include <array>
#include <barrier>
#include <thread>

#include "benchmark/rows/adapter.hpp"
#include "benchmark/rows/stopwatch.hpp"

namespace cistern::benchmark {

// Any user would write to the block. Otherwise only the allocators that keep their lists in the
// blocks would pay for reaching them.
[[gnu::always_inline]] inline void *allocate_and_write(auto &allocator, size_t size) {
    void *block = allocate(allocator, size);
    *static_cast<volatile char *>(block) = 1;
    return block;
}

template <typename Allocator>
void pairs(State &state, size_t size) {
    static constexpr size_t count = 2048;
    Allocator allocator{options().configuration};
    while (state.KeepRunning()) {
        time_calls(state, [&](Stopwatch &watch) {
            watch.time(2 * count, [&allocator, size] {
                for (size_t pair = 0; pair < count; ++pair) {
                    release(allocator, allocate_and_write(allocator, size), size);
                }
            });
        });
    }
}

// A thousand blocks of 16 B to 1 KiB, freed in the order of their allocation.
class Batch {
public:
    static constexpr size_t count = 1000;

    Batch() {
        Random random;
        for (uint32_t &size : sizes_) size = Sizes{16, 1024}.draw(random);
    }

    void fill(auto &allocator, Stopwatch &watch) {
        watch.time(count, [&] {
            for (size_t i = 0; i < count; ++i)
                blocks_[i] = allocate_and_write(allocator, sizes_[i]);
        });
    }

    void empty(auto &allocator, Stopwatch &watch) {
        watch.time(count, [&] {
            for (size_t i = 0; i < count; ++i) release(allocator, blocks_[i], sizes_[i]);
        });
    }

private:
    std::array<uint32_t, count> sizes_{};
    std::array<void *, count> blocks_{};
};

template <typename Allocator>
void batches(State &state) {
    Allocator allocator{options().configuration};
    Batch batch;
    while (state.KeepRunning()) {
        time_calls(state, [&](Stopwatch &watch) {
            batch.fill(allocator, watch);
            batch.empty(allocator, watch);
        });
    }
}

// So many blocks of 40 to 80 B, all allocated and then freed in that order.
template <typename Allocator>
void small_blocks(State &state, size_t count) {
    Allocator allocator{options().configuration};
    std::array<uint8_t, 4096> sizes{};
    Random random;
    for (uint8_t &size : sizes) size = static_cast<uint8_t>(Sizes{40, 80, true}.draw(random));
    std::vector<void *> blocks(count);
    const size_t rounds = std::max<size_t>(1, sizes.size() / count);
    while (state.KeepRunning()) {
        time_calls(state, [&](Stopwatch &watch) {
            watch.time(2 * rounds * count, [&] {
                for (size_t first = 0; first < rounds * count; first += count) {
                    for (size_t i = 0; i < count; ++i)
                        blocks[i] =
                            allocate_and_write(allocator, sizes[(first + i) % sizes.size()]);
                    for (size_t i = 0; i < count; ++i)
                        release(allocator, blocks[i], sizes[(first + i) % sizes.size()]);
                }
            });
        });
    }
}

// One thread only allocates and the other only frees, both at once, so that no block can be reused
// by the thread that freed it. The time is that of both threads' calls, without their waits.
template <typename Allocator>
void remote_frees(State &state) {
    Allocator allocator{options().configuration};
    std::array<Batch, 2> both;
    Batch *filling = &both[0];
    Batch *emptying = &both[1];
    Stopwatch freeing;
    std::barrier turn{2};
    std::jthread consumer{[&] {
        for (turn.arrive_and_wait(); emptying != nullptr; turn.arrive_and_wait()) {
            emptying->empty(allocator, freeing = {});
            turn.arrive_and_wait();
        }
    }};
    Stopwatch untimed;
    try {
        emptying->fill(allocator, untimed);
        while (state.KeepRunning()) {
            time_calls(state, [&](Stopwatch &watch) {
                turn.arrive_and_wait();
                filling->fill(allocator, watch);
                turn.arrive_and_wait();
                watch.add(freeing);
                std::swap(filling, emptying);
            });
        }
        emptying->empty(allocator, untimed);
    } catch (const std::exception &error) {
        end_with(error);  // unwinding would wait for the consumer for ever
    }
    emptying = nullptr;
    turn.arrive_and_wait();
}

}  // namespace cistern::benchmark
