// A lock that costs its first user no atomic step, until another thread takes it. From then on it
// is a plain one. Most simulations make all their arrays on one thread.
#pragma once

#include <cistern/plugin/kit.hpp>

#include "src/core/base/threads.hpp"

namespace cistern::arrays {

class BiasedLock {
public:
    class Guard : support::Immovable {
    public:
        explicit Guard(BiasedLock &lock) : lock_{lock}, is_biased_{lock.try_as_owner()} {
            if (!is_biased_) [[unlikely]]
                lock.lock_and_claim();
        }
        ~Guard() {
            is_biased_ ? lock_.is_owner_inside_.store(false, std::memory_order_release)
                       : lock_.unlock();
        }

    private:
        BiasedLock &lock_;
        bool is_biased_;
    };

    // The plain way, which a fork needs: no other thread is then halfway through taking it.
    void lock() {
        lock_.lock();
        const uintptr_t owner = owner_;
        if (owner == unclaimed || owner == shared || owner == support::thread_key()) return;
        owner_ = shared;
        platform::fence_threads();
        kit::wait_until([this] { return !is_owner_inside_; });
    }

    void unlock() { lock_.unlock(); }

private:
    // No thread has these keys.
    static constexpr uintptr_t unclaimed = 0;
    static constexpr uintptr_t shared = 1;

    bool try_as_owner() {
        const uintptr_t key = support::thread_key();
        if (owner_.load(std::memory_order_relaxed) != key) return false;
        is_owner_inside_.store(true, std::memory_order_relaxed);
        // Whoever ends the bias makes this a full fence.
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (owner_.load(std::memory_order_acquire) == key) [[likely]]
            return true;
        is_owner_inside_.store(false, std::memory_order_release);
        return false;
    }

    [[gnu::noinline]] void lock_and_claim() {
        lock();
        if (owner_ == unclaimed) owner_ = core::can_fence_threads ? support::thread_key() : shared;
    }

    std::atomic<uintptr_t> owner_{unclaimed};
    std::atomic<bool> is_owner_inside_{false};
    kit::Lock lock_;
};

}  // namespace cistern::arrays
