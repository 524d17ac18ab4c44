// Pairs a trace's allocations with their frees.
#pragma once

#include <string_view>
#include <unordered_map>

#include "src/cli/trace/trace.hpp"

namespace cistern::cli {

// One row, with its cells understood.
struct Record {
    size_t line;
    std::string_view pointer_text;  // for messages
    std::string pointer;            // the same for every spelling of one pointer; empty for null
    size_t size;                    // 0 where a free gives none
    uint64_t stream;
};

class TraceBuilder {
public:
    explicit TraceBuilder(const std::string &name) { trace_.name = name; }

    void allocate(const Record &record);
    void release(const Record &record);
    Trace finish() &&;

private:
    [[noreturn]] void refuse(const Record &record, const std::string &cause) const;
    uint32_t take_slot();
    void add(const Record &record, Action action, uint32_t slot, size_t size);

    Trace trace_;
    std::unordered_map<std::string, Event> live_;
    std::unordered_map<uint64_t, uint16_t> streams_{{0, 0}};
    std::vector<uint32_t> idle_slots_;
    size_t live_bytes_ = 0;
};

}  // namespace cistern::cli
