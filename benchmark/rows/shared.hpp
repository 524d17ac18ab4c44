// The rows of both host and GPU allocators.
#pragma once

#include "benchmark/rows/bookkeeping.hpp"
#include "benchmark/rows/churn.hpp"
#include "benchmark/rows/query.hpp"

namespace cistern::benchmark {

template <typename Allocator>
void add_shared_rows(Sizes small) {
    add_row("bookkeeping", bookkeeping<Allocator>);
    if constexpr (requires { &Allocator::query; }) add_row("query", query<Allocator>);
    for (const uint32_t count : {10'000U, 100'000U}) {
        add_churn<Allocator>("scaling/live_" + std::to_string(count),
                             {.sizes = small, .live_blocks = count});
    }
    for (const int count : {1, 10}) {
        add_churn<Allocator>("scaling/threads_" + std::to_string(count),
                             {.sizes = small, .threads = count});
    }
    if constexpr (Allocator::on_gpu) {
        for (const uint32_t count : {1U, 10U, 100U}) {
            add_churn<Allocator>("scaling/streams_" + std::to_string(count),
                                 {.sizes = small, .live_blocks = 1000, .streams = count});
        }
    }
}

}  // namespace cistern::benchmark
