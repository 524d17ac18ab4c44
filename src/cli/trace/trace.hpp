// An allocation trace, resolved so that replaying it needs no look-up.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cistern::cli {

constexpr size_t max_trace_bytes = size_t{1} << 30;
constexpr size_t max_trace_streams = size_t{1} << 16;

enum class Action : uint8_t { allocate, free };

struct Event {
    size_t size;      // the block's, for a free too
    uint32_t slot;    // stands for the block's pointer while the block is live
    uint32_t line;    // in the file
    uint16_t stream;  // 0 is the default stream; the rest are numbered as they first appear
    Action action;
};

struct Trace {
    std::string name;
    std::vector<Event> events;
    // A free for each block that the events leave live, with the line of its allocation.
    std::vector<Event> closing_frees;
    size_t slot_count = 1;  // slot 0 is the null pointer's
    size_t stream_count = 1;
    size_t peak_requested_bytes = 0;
};

// path may be "-". A damaged or ambiguous trace is BadInput, with its line and the cause.
Trace read_trace(const std::string &path);

// The same from a file's bytes; name is for messages.
Trace parse_trace(std::string bytes, const std::string &name);

}  // namespace cistern::cli
