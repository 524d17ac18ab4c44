// An allocation trace, resolved so that replaying it needs no look-up.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "src/support/trace_limits.hpp"

namespace cistern::replay {

enum class Action : uint8_t { allocate, free };

struct Event {
    size_t size;      // the block's, for a free too
    uint32_t slot;    // stands for the block's pointer while the block is live
    uint32_t line;    // in the file
    uint16_t stream;  // 0 is the default stream; the rest are numbered as they first appear
    Action action;
    uint8_t alignment_shift;
    uint16_t partition = 0;  // of an allocation; a free that has one releases it, and has no block

    // 0 for the default, which serves for an alignment of 1 too.
    [[nodiscard]] size_t alignment() const { return size_t{1} << alignment_shift & ~size_t{1}; }
};

// A row with all that a report shows of it. Only a recording has times, held bytes and addresses.
struct Step {
    enum class Kind : uint8_t { allocate, free, failure, label, hold };

    double seconds;  // never less than the step before
    size_t held_bytes;
    uint64_t address;
    size_t size;
    uint32_t slot;
    uint32_t label;  // an index into the trace's labels
    uint32_t line;
    uint32_t stack : 24;  // an index into the file's stacks
    Kind kind : 8;

    [[nodiscard]] bool is_event() const { return kind == Kind::allocate || kind == Kind::free; }
};

struct RecordedPool {
    uint64_t number = 0;
    std::string spec;
    std::optional<size_t> peak_held_bytes{};  // Umpire logs none
};

// A request that failed in the program.
struct Attempt {
    size_t events_before;
    size_t size;
};

// What was asked of one pool.
struct Trace {
    std::string name;
    std::vector<Event> events;
    // A free for each block that the events leave live, with the line of its allocation.
    std::vector<Event> closing_frees;
    size_t slot_count = 1;  // slot 0 is the null pointer's
    size_t stream_count = 1;
    size_t peak_requested_bytes = 0;
    size_t failures = 0;
    std::vector<Attempt> attempts;  // the first of those
    size_t unpaired_frees = 0;      // of blocks from before a log began, which are passed over

    std::optional<RecordedPool> recorded;
    std::vector<Step> steps;
    std::vector<std::string> labels{""};

    [[nodiscard]] bool has_held_bytes() const { return recorded && recorded->peak_held_bytes; }
};

struct TraceFile {
    std::vector<Trace> pools;  // never empty; a trace that Cistern did not record has one
    std::optional<std::string> stop_reason;  // why the recording ended before the program did
    std::vector<std::string> stacks{""};

    // The recorded pool with this number, or else the one with the highest peak requested.
    Trace &choose(std::optional<uint64_t> number);

    // The same, but it is BadInput if that pool has no events.
    Trace &choose_playable(std::optional<uint64_t> number);
};

}  // namespace cistern::replay
