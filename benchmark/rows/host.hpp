// The rows of a host allocator.
#pragma once

#include "benchmark/rows/host_calls.hpp"
#include "benchmark/rows/shared.hpp"

namespace cistern::benchmark {

template <typename Allocator>
void add_host_rows() {
    add_shared_rows<Allocator>({16, 1024});
    for (const size_t size : {64U, 4U << 10, 1U << 20}) {
        add_row("calls/pairs_" + std::to_string(size),
                [size](State &state) { pairs<Allocator>(state, size); });
    }
    add_row("calls/batches", batches<Allocator>);
    add_row("calls/remote_frees", remote_frees<Allocator>);
    for (const size_t count : {1U, 1000U, 10'000'000U}) {
        add_row("small/blocks_" + std::to_string(count),
                [count](State &state) { small_blocks<Allocator>(state, count); });
    }
}

}  // namespace cistern::benchmark
