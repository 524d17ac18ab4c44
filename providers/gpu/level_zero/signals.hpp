// Events that can be recorded again and again, out of Level Zero's, which are signalled once.
//
// A driver's event must not be destroyed while a list has yet to signal it or to wait for
// it. So each record takes a fresh one, a signal, and each wait is a barrier with a signal of its
// own, which shows when the wait is over. A signal is reused once it has passed and nothing refers
// to it.
#pragma once

#include <cistern/plugin/kit.hpp>
#include <mutex>

#include "providers/gpu/level_zero/functions.hpp"

namespace cistern::gpu::level_zero {

struct Signal {
    EventPool pool = nullptr;
    uint32_t index = 0;
    Event event = nullptr;
    Signal *next = nullptr;     // in its backlog, or among the spare ones
    Signal *awaited = nullptr;  // what its barrier waits for, until it has passed
    unsigned references = 0;
    bool has_passed = false;  // and so needs a new event
};

// The stream ABI's event.
struct Marker {
    List list;
    Signal *latest = nullptr;  // guarded by the lock of the Signals
};

class Signals {
public:
    // A list that is this far behind makes the host wait, as a full queue would.
    static constexpr size_t longest_backlog = 4096;

    Signals(const Functions &ze, const std::atomic<Context> &context) noexcept
        : ze_(ze), context_(context) {}

    void open(const cistern_services &services) noexcept { services_ = &services; }
    // Waits for all signals, and destroys them. It can be tried again.
    Result close() noexcept;

    Result record(Marker &marker, List list) noexcept;
    // Later work on the list waits for the latest record.
    Result order_behind(const Marker &marker, List list) noexcept;
    // Outcome::not_ready if the latest record has not passed in time.
    Result wait(const Marker &marker, uint64_t timeout_ns) noexcept;
    void forget(Marker &marker) noexcept;

private:
    // The signals of one list that have not been seen to pass, oldest first.
    struct Backlog {
        List list;
        Backlog *next;
        Signal *first = nullptr;
        Signal *last = nullptr;
        size_t length = 0;
        bool is_held = false;  // by a thread that is appending
    };

    struct Batch {
        Batch *next;
        EventPool pool = nullptr;
        uint32_t count = 0;
        std::array<Signal, 64> signals{};
    };

    using Guard = std::unique_lock<kit::Lock>;

    // All of these need the lock. Those that are given it let go of it for a while.
    Result append(Guard &lock, List list, Signal *awaited, Signal *&signal) noexcept;
    Result make_room(Guard &lock, Backlog &backlog) noexcept;
    Result wait_for(Guard &lock, Signal &signal, uint64_t timeout_ns) noexcept;
    Result take_spare(Signal *&signal) noexcept;
    Result add_spare() noexcept;
    Result renew(Signal &signal) noexcept;
    Result destroy_event(Signal &signal) noexcept;
    Result retire_passed(Backlog &backlog) noexcept;
    Result retire_all_passed() noexcept;
    Backlog *backlog_of(List list) const noexcept;
    void release(Signal *signal) noexcept;

    const Functions &ze_;
    const std::atomic<Context> &context_;
    const cistern_services *services_ = nullptr;
    kit::Lock lock_;
    Backlog *backlogs_ = nullptr;
    Batch *batches_ = nullptr;
    Signal *spare_ = nullptr;
};

}  // namespace cistern::gpu::level_zero
