// What every part of the simulated GPU knows of the running call, and how it says no.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "test/drivers/control.hpp"

namespace cistern::simulated {

// A face turns these into its vendor's codes.
enum class Error {
    none,
    not_ready,
    invalid_value,
    invalid_device,
    invalid_context,
    context_reset,
    invalid_handle,
    out_of_memory,
    not_initialized,
    shutting_down,
    no_device,
    unsupported,
    no_peer_path,
    peer_already_enabled,
    already_registered,
    not_registered,
    capture_forbids,
    capture_spoiled,
    capture_isolated,
    capture_implicit,
    captured_event,
    unknown,
};

// Thrown before anything has changed, other than a capture that the call spoils.
struct Refusal {
    Error error;
};

// Contexts, streams and events. 0 is none.
using Handle = uintptr_t;

// It has no destructor, as calls also come from thread-exit hooks.
struct Caller {
    uint64_t thread = 0;  // never reused
    const char *symbol = "";
    bool observed = true;
    size_t calls_to_fault = 0;
    Error fault = Error::none;
    const Control::Interruption *interruption = nullptr;
};

Caller &caller();

// Whose resource it is.
struct Owner {
    Handle context = 0;
    bool observed = caller().observed;
};

class Violations {
public:
    void note(const std::string &what) { list_.push_back(caller().symbol + (": " + what)); }

    // Unless the rule holds, notes its breach and refuses the call.
    void require(bool rule, Error error, const char *breach) {
        if (rule) return;
        note(breach);
        throw Refusal{error};
    }

    [[nodiscard]] const std::vector<std::string> &list() const { return list_; }

private:
    std::vector<std::string> list_;
};

// Addresses that work reads or writes.
struct Span {
    uintptr_t begin = 0;
    size_t size = 0;

    [[nodiscard]] uintptr_t end() const { return begin + size; }
    [[nodiscard]] bool overlaps(Span other) const {
        return begin < other.end() && other.begin < end();
    }
};

}  // namespace cistern::simulated
