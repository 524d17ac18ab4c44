// One simulated machine, from one reset to the next, and the calls that span its parts.
#pragma once

#include <span>

#include "test/drivers/gpu/memory.hpp"
#include "test/drivers/gpu/streams.hpp"

namespace cistern::simulated {

struct Machine {
    Machine(const Profile &chosen, std::mutex &mutex)
        : profile(chosen), scheduler(profile, mutex) {}

    int current_device() { return contexts.device_of(contexts.current()); }
    // For a call that needs a context only under some profiles. Trying it without is no violation.
    void prefer_context();
    // The last release finishes the context's work, and takes its resources along.
    void release_context(Handle context);
    // The same for the device's primary context, whatever its references. Pages stay mapped.
    void reset_device(int device);

    uintptr_t allocate(Kind kind, size_t size);
    // It first waits for all of the current context's work.
    void free(uintptr_t address, bool pinned);

    // A plain host source is read at once. A plain host destination makes the call wait.
    // Between two devices, the stream's device needs access to every mapped page.
    void copy(uintptr_t dst, uintptr_t src, size_t size, Handle stream);
    // It needs no access, but must be told the device of each side.
    void copy_peer(uintptr_t dst, int dst_device, uintptr_t src, int src_device, size_t size,
                   Handle stream);
    void fill(uintptr_t dst, std::span<const uint8_t> pattern, size_t count, Handle stream);
    // Holds the stream back until the word in pinned memory is at least value.
    void stall(Handle stream, uintptr_t word, uint32_t value);
    // The launch holds the executable's user objects until it has run.
    void launch(Handle executable, Handle stream);

    // The span lies in one managed allocation, and the device may be `host`. All but coarse-grain
    // advice are refused as an invalid value where the profile lacks concurrent managed access.
    void prefetch(Span span, int device, Handle stream);
    void advise(Span span, Advice advice, int device);

    // The caller's own host memory becomes pinned memory, for as long as the context lives.
    void pin(Span span);
    // It first waits for all of the current context's work.
    void unpin(uintptr_t address);

    [[nodiscard]] bool can_reach(int accessor, int owner) const;
    // For plain allocations, present and future. Mappings need Memory::grant_access.
    void enable_peer(int accessor, int owner);

    const Profile profile;
    Violations violations;
    Scheduler scheduler;
    Contexts contexts{profile, violations};
    Graphs graphs{violations};
    Captures captures{violations, graphs};
    Memory memory{profile, violations, scheduler};
    Streams streams{profile, violations, contexts, scheduler, captures};
    size_t abandoned = 0;
    bool initialized = false;
    std::shared_ptr<void> face_state;  // what a face keeps from one reset to the next

private:
    // Returns how many of its resources were observed.
    size_t empty_context(Handle context);
    void check_location(int device) const;
    void queue_copy(uintptr_t dst, uintptr_t src, size_t size, Handle stream);
};

}  // namespace cistern::simulated
