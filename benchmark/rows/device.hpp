// The rows of a GPU allocator.
#pragma once

#include "benchmark/rows/pending.hpp"
#include "benchmark/rows/sampled.hpp"
#include "benchmark/rows/shared.hpp"

namespace cistern::benchmark {

template <typename Allocator>
void add_gpu_rows() {
    add_shared_rows<Allocator>({256, 4096});
    for (const bool uniform : {false, true}) {
        for (const int threads : {1, 8}) {
            add_churn<Allocator>(
                (uniform ? "churn/uniform_" : "churn/log_") + std::to_string(threads),
                {.sizes = {256, 64 << 10, uniform}, .threads = threads});
        }
    }
    add_trace_rows("trace", replay_on_gpu<Allocator, MainStream::default_stream>);
    add_trace_rows("created", replay_on_gpu<Allocator, MainStream::created>);
    add_trace_rows("pending", pending<Allocator>);
    // These come last, because nothing can be timed once driver calls have been counted.
    add_trace_rows("sampled/trace", sample_passes<Allocator, MainStream::default_stream>);
    add_trace_rows("sampled/created", sample_passes<Allocator, MainStream::created>);
}

}  // namespace cistern::benchmark
