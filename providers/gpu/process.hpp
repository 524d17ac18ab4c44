// Keeps calls away from a driver that has shut down at exit, or that stayed behind in a fork.
#pragma once

#include <atomic>
#include <cstdint>

#include "providers/gpu/result.hpp"
#include "src/support/immovable.hpp"

namespace cistern::gpu {

// Call it once a driver has started. Exit hooks run newest first, so ours precedes the driver's.
// identity is any address that tells one driver from another.
void watch_process(void (*identity)()) noexcept;

// Differs between a process and its forked children.
unsigned process_generation() noexcept;

// True once the exit hook has stopped waiting: not even an admitted thread may call the driver.
bool drivers_gone() noexcept;

// Leave to call the driver. The exit hook waits, for a limited time, until none is left.
class Admission : support::Immovable {
public:
    // generation is that of the process in which the driver was started.
    explicit Admission(unsigned generation) noexcept;
    ~Admission() { callers_.fetch_sub(1, std::memory_order_release); }

    // Outcome::ok, exiting or forked.
    Result result() const noexcept { return {outcome_}; }

private:
    std::atomic<unsigned> &callers_;
    Outcome outcome_ = Outcome::ok;
};

// Unique among running threads, and never the address of a vendor's handle.
uintptr_t thread_token() noexcept;

}  // namespace cistern::gpu
