// Lets a thread use its own state with no lock and no atomic instruction, and yet lets the holder
// of the pool's lock have all threads' states to itself.
#pragma once

#include <cistern/plugin/kit.hpp>

#include "src/support/list.hpp"

namespace cistern::pools {

class ThreadGate {
public:
    explicit ThreadGate(const cistern_services &services)
        : open_gate_{services.fence_threads != nullptr ? Gate::open : Gate::open_with_fence},
          gate_{open_gate_} {}

    // False if the thread is stopped: take the pool's lock instead.
    bool enter() { return enter_quickly() || enter_with_fence(); }

    // It may also fail where enter would not.
    bool enter_quickly() {
        is_busy_.store(true, std::memory_order_release);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (gate_.load(std::memory_order_acquire) == Gate::open) [[likely]]
            return true;
        leave();
        return false;
    }

    void leave() { is_busy_.store(false, std::memory_order_release); }

    // Returns once no thread is inside. self is the caller's own, or null.
    template <typename Thread>
    static void stop(const cistern_services &services, const support::List<Thread> &threads,
                     const ThreadGate *self) {
        bool has_others = false;
        for (ThreadGate *thread : threads) {
            if (thread == self) continue;
            thread->gate_ = Gate::stopped;
            has_others = true;
        }
        if (!has_others) return;
        if (services.fence_threads != nullptr) services.fence_threads();
        for (const ThreadGate *thread : threads)
            kit::wait_until([thread] { return !thread->is_busy_; });
    }

    template <typename Thread>
    static void restart(const support::List<Thread> &threads) {
        for (ThreadGate *thread : threads)
            thread->gate_.store(thread->open_gate_, std::memory_order_release);
    }

private:
    enum class Gate : uint8_t { open, open_with_fence, stopped };

    [[gnu::noinline]] bool enter_with_fence() {
        is_busy_.exchange(true);
        if (gate_ != Gate::stopped) return true;
        leave();
        return false;
    }

    const Gate open_gate_;
    std::atomic<Gate> gate_;
    std::atomic<bool> is_busy_{false};
};

}  // namespace cistern::pools
