// The most that the reader of traces takes. The recorder stops before it passes any of these.
#pragma once

#include <cstddef>

namespace cistern {

constexpr size_t max_trace_bytes = size_t{1} << 30;
constexpr size_t max_row_bytes = size_t{1} << 20;
constexpr size_t max_trace_streams = size_t{1} << 16;
constexpr size_t max_trace_pools = size_t{1} << 16;

constexpr const char *row_too_long = "a row may be at most 1 MiB long";

}  // namespace cistern
