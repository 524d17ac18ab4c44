// This process's trace. docs/reference/formats.md has the format. The caller holds trace_lock, and
// nothing here calls malloc.
#pragma once

#include <array>
#include <bitset>
#include <chrono>
#include <optional>
#include <set>
#include <string_view>

#include "src/core/base/bookkeeping.hpp"
#include "src/core/block/stacks.hpp"
#include "src/platform/journal.hpp"

namespace cistern::trace {

// A field that is not set stays empty.
struct Row {
    const char *action;
    std::optional<uintptr_t> pointer{};
    std::optional<size_t> size{};
    std::optional<uintptr_t> stream{};
    std::optional<size_t> alignment{};
    std::optional<size_t> pool{};
    std::optional<size_t> held_bytes{};
    std::string_view label{};
    const core::Stack *stack = nullptr;
};

class TraceFile {
public:
    // It never writes over a file. After a failure, which is logged, it takes no rows.
    explicit TraceFile(const char *pattern);

    [[nodiscard]] bool is_recording() const { return is_recording_; }

    void write(const Row &row);
    // The number of a pool that the trace has not had yet.
    size_t next_pool();
    // Ends the trace with a row and a warning that say why.
    void stop(const char *cause);

private:
    using Path = std::array<char, 4096>;

    int open(std::string_view pattern, std::string_view suffix);
    int put(const Row &row);
    bool has_room_for(uintptr_t stream);

    Path path_{};
    platform::Journal journal_;
    bool is_recording_ = false;
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
    size_t pools_ = 0;
    std::set<uintptr_t, std::less<>, core::BookkeepingAllocator<uintptr_t>> streams_;
    std::bitset<core::most_stacks + 1> has_stack_;
    std::array<char, 20 << 10> line_{};  // for a spec that is all quotes, and more
};

}  // namespace cistern::trace
