// The rows of both host and GPU allocators.
#pragma once

#include "benchmark/rows/bookkeeping.hpp"
#include "benchmark/rows/churn.hpp"
#include "benchmark/rows/query.hpp"

namespace cistern::benchmark {

// A pool of large blocks takes longer to settle, since it has gibibytes to get from the driver.
template <typename Allocator>
void add_large_rows() {
    const auto add = [](const char *name, uint32_t count, Churn churn) {
        churn.sizes = {128 << 10, 4 << 20};
        churn.warm_ups = 20;
        add_churn<Allocator>(std::string{"large/"} + name + "_" + std::to_string(count), churn);
    };
    for (const uint32_t count : {1U, 8U})
        add("threads", count, {.threads = static_cast<int>(count)});
    for (const uint32_t count : {1000U, 10'000U}) add("live", count, {.live_blocks = count});
    if constexpr (Allocator::on_gpu) {
        for (const uint32_t count : {50U, 500U})
            add("streams", count, {.live_blocks = 2000, .streams = count});
    }
}

template <typename Allocator>
void add_shared_rows(Sizes small) {
    add_large_rows<Allocator>();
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
