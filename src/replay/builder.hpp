// Pairs a trace's allocations with their frees.
#pragma once

#include <map>
#include <string_view>
#include <unordered_map>

#include "src/replay/trace.hpp"

namespace cistern::replay {

// One row, with its cells understood.
struct Record {
    size_t line;
    std::string_view pointer_text{};  // for messages
    std::string pointer{};            // the same for every spelling of one pointer; empty for null
    uint64_t address = 0;
    size_t size = 0;  // 0 where a free gives none
    uint64_t stream = 0;
    uint8_t alignment_shift = 0;
    double seconds = 0;
    size_t held_bytes = 0;
    uint32_t stack = 0;
    uint64_t partition = 0;
    size_t line_count = 0;  // of the file, if it is known

    void set_address(uint64_t value) {
        address = value;
        if (value != 0) pointer = std::to_string(value);
    }
};

class TraceBuilder {
public:
    TraceBuilder(const std::string &name, bool keeps_steps, std::optional<RecordedPool> recorded);

    void allocate(const Record &record);
    void release(const Record &record);
    void set_label(const Record &record, const std::string &label);
    void release_partition(const Record &record);
    void note_failure(const Record &record) {
        constexpr size_t most_attempts = 100;  // since each may trim the pool
        if (++trace_.failures <= most_attempts)
            trace_.attempts.push_back({trace_.events.size(), record.size});
        add_step(record, Step::Kind::failure, 0, record.size);
    }
    void note_held(const Record &record) { add_step(record, Step::Kind::hold, 0, 0); }
    Trace finish() &&;

private:
    // Where the log may have begun late, a freed block stays, so that its second free shows.
    using LiveBlocks = std::unordered_map<std::string, Event>;

    [[noreturn]] void refuse(const Record &record, const std::string &cause) const;
    uint32_t take_slot();
    uint16_t partition_of(const Record &record);
    [[nodiscard]] bool may_start_late() const { return !trace_.has_held_bytes(); }
    void add(const Record &record, Action action, uint32_t slot, size_t size);
    void add_step(const Record &record, Step::Kind kind, uint32_t slot, size_t size);
    LiveBlocks::iterator find_live(const Record &record, const char *action);

    Trace trace_;
    bool keeps_steps_;
    LiveBlocks live_;
    std::unordered_map<std::string, uint32_t> labels_{{"", 0}};
    std::unordered_map<uint64_t, uint16_t> streams_{{0, 0}};
    std::map<uint64_t, uint16_t> partitions_;
    std::vector<uint32_t> idle_slots_;
    size_t live_bytes_ = 0;
};

}  // namespace cistern::replay
