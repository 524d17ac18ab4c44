#include "providers/gpu/process.hpp"

#include <pthread.h>

#include <cistern/plugin/kit.hpp>
#include <cstdlib>

#include "providers/gpu/system.hpp"
#include "src/support/hash.hpp"

namespace cistern::gpu {
namespace {

enum class Phase { running, draining, gone };

// Threads count themselves on separate cache lines, so that they do not slow each other down.
struct alignas(64) Stripe {
    std::atomic<unsigned> callers{0};
};

constexpr unsigned stripe_bits = 7;
// A thread may be waiting for a stream that never finishes, and must not hold up the exit.
constexpr std::chrono::seconds longest_drain{2};

constinit std::array<Stripe, size_t{1} << stripe_bits> stripes{};
constinit std::atomic<Phase> phase{Phase::running};
constinit std::atomic<unsigned> forks{0};
constinit std::array<std::atomic<void (*)()>, 8> watched{};

Stripe &own_stripe() noexcept {
    return stripes[support::hash_to_bits(thread_token(), stripe_bits)];
}

void at_exit() noexcept {
    Phase expected = Phase::running;
    if (!phase.compare_exchange_strong(expected, Phase::draining)) return;
    const auto deadline = std::chrono::steady_clock::now() + longest_drain;
    for (const Stripe &stripe : stripes) {
        kit::wait_until(
            [&] { return stripe.callers == 0 || std::chrono::steady_clock::now() > deadline; });
    }
    phase = Phase::gone;
}

// The threads that were in the driver did not come along.
void in_forked_child() noexcept {
    ++forks;
    for (Stripe &stripe : stripes) stripe.callers = 0;
}

}  // namespace

void watch_process(void (*identity)()) noexcept {
    for (auto &slot : watched) {
        void (*found)() = nullptr;
        if (slot.compare_exchange_strong(found, identity)) break;
        if (found == identity) return;
    }
    (void)std::atexit(at_exit);
    system::on_fork_in_child(in_forked_child);
}

unsigned process_generation() noexcept {
    return forks.load(std::memory_order_relaxed);
}

bool drivers_gone() noexcept {
    return phase == Phase::gone;
}

// Each side writes and then reads, in sequential consistency: either this thread sees the exit, or
// the exit hook sees this thread.
Admission::Admission(unsigned generation) noexcept : callers_(own_stripe().callers) {
    ++callers_;
    if (phase != Phase::running) outcome_ = Outcome::exiting;
    if (generation != process_generation()) outcome_ = Outcome::forked;
}

uintptr_t thread_token() noexcept {
    return static_cast<uintptr_t>(pthread_self());
}

}  // namespace cistern::gpu
