#include "providers/gpu/process.hpp"

#include <cistern/plugin/kit.hpp>
#include <cstdlib>

#include "providers/gpu/system.hpp"

namespace cistern::gpu {

constinit std::array<process::Stripe, size_t{1} << process::stripe_bits> process::stripes{};
constinit std::atomic<process::Phase> process::phase{Phase::running};
constinit std::atomic<unsigned> process::forks{0};

using namespace process;

namespace {

// A thread may be waiting for a stream that never finishes, and must not hold up the exit.
constexpr std::chrono::seconds longest_drain{2};

constinit std::array<std::atomic<void (*)()>, 8> watched{};
constinit std::atomic<bool> allows_owners{false};

void at_exit() noexcept {
    Phase expected = Phase::running;
    if (!phase.compare_exchange_strong(expected, Phase::draining)) return;
    if (allows_owners) system::fence_threads();
    const auto deadline = std::chrono::steady_clock::now() + longest_drain;
    for (const Stripe &stripe : stripes) {
        kit::wait_until([&] {
            return (stripe.own_calls == 0 && stripe.other_calls == 0) ||
                   std::chrono::steady_clock::now() > deadline;
        });
    }
    phase = Phase::gone;
}

// The threads that were in the driver did not come along.
void in_forked_child() noexcept {
    ++forks;
    for (Stripe &stripe : stripes) stripe.own_calls = stripe.other_calls = 0;
}

}  // namespace

void watch_process(void (*identity)(), bool can_fence_threads) noexcept {
    if (can_fence_threads) allows_owners = true;
    for (auto &slot : watched) {
        void (*found)() = nullptr;
        if (slot.compare_exchange_strong(found, identity)) break;
        if (found == identity) return;
    }
    (void)std::atexit(at_exit);
    system::on_fork_in_child(in_forked_child);
}

bool drivers_gone() noexcept {
    return phase == Phase::gone;
}

void Admission::enter_as_other() noexcept {
    ++stripe_.other_calls;
    if (uintptr_t none = 0; allows_owners && stripe_.owner.load(std::memory_order_relaxed) == 0)
        stripe_.owner.compare_exchange_strong(none, support::thread_key());
}

}  // namespace cistern::gpu
