// Keeps calls away from a driver that has shut down at exit, or that stayed behind in a fork.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "providers/gpu/result.hpp"
#include "src/support/hash.hpp"
#include "src/support/immovable.hpp"
#include "src/support/thread_key.hpp"

namespace cistern::gpu {

// Call it once a driver has started. Exit hooks run newest first, so ours precedes the driver's.
// identity is any address that tells one driver from another.
void watch_process(void (*identity)(), bool can_fence_threads) noexcept;

namespace process {

enum class Phase { running, draining, gone };

// Threads count themselves on separate cache lines, so that they do not slow each other down. The
// first to come to one has a count to itself, which needs no atomic instruction.
struct alignas(64) Stripe {
    std::atomic<uintptr_t> owner{0};
    std::atomic<unsigned> own_calls{0};
    std::atomic<unsigned> other_calls{0};
};

inline constexpr unsigned stripe_bits = 7;
extern std::array<Stripe, size_t{1} << stripe_bits> stripes;
extern std::atomic<Phase> phase;
extern std::atomic<unsigned> forks;

}  // namespace process

// Differs between a process and its forked children.
inline unsigned process_generation() noexcept {
    return process::forks.load(std::memory_order_relaxed);
}

// True once the exit hook has stopped waiting: not even an admitted thread may call the driver.
bool drivers_gone() noexcept;

// Leave to call the driver. The exit hook waits, for a limited time, until none is left.
class Admission : support::Immovable {
public:
    // generation is that of the process in which the driver was started.
    explicit Admission(unsigned generation) noexcept {
        // Each side writes and then reads, with a fence between that the exit hook makes for
        // owners: either this thread sees the exit, or the exit hook sees this thread.
        if (is_owner_) [[likely]] {
            add_to_own(1);
            std::atomic_signal_fence(std::memory_order_seq_cst);
        } else {
            enter_as_other();
        }
        if (process::phase != process::Phase::running) outcome_ = Outcome::exiting;
        if (generation != process_generation()) outcome_ = Outcome::forked;
    }

    ~Admission() {
        if (is_owner_) [[likely]] {
            add_to_own(~0U);
        } else {
            stripe_.other_calls.fetch_sub(1, std::memory_order_release);
        }
    }

    // Outcome::ok, exiting or forked.
    Result result() const noexcept { return {outcome_}; }

private:
    void add_to_own(unsigned change) noexcept {
        stripe_.own_calls.store(stripe_.own_calls.load(std::memory_order_relaxed) + change,
                                std::memory_order_release);
    }
    void enter_as_other() noexcept;

    process::Stripe &stripe_ =
        process::stripes[support::hash_to_bits(support::thread_key(), process::stripe_bits)];
    const bool is_owner_ = stripe_.owner.load(std::memory_order_relaxed) == support::thread_key();
    Outcome outcome_ = Outcome::ok;
};

}  // namespace cistern::gpu
