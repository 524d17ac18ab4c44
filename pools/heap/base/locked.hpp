#pragma once

#include <atomic>

#include <cistern/plugin/kit.hpp>

#include "src/support/immovable.hpp"

namespace cistern::heap {

class HeapLock {
public:
    // Threads that work on a part of the heap without this lock, but never beside its holder.
    class Guests {
    public:
        virtual void stop() = 0;
        virtual void restart() = 0;

    protected:
        ~Guests() = default;
    };

    // True if it had to wait.
    bool lock() {
        const bool is_held = !lock_.try_lock();
        if (is_held) [[unlikely]]
            lock_.lock();
        if (Guests *guests = guests_.load(std::memory_order_relaxed)) [[unlikely]]
            guests->stop();
        return is_held;
    }

    void unlock() {
        if (Guests *guests = guests_.load(std::memory_order_relaxed)) [[unlikely]]
            guests->restart();
        lock_.unlock();
    }

    // For its holder. They must be stopped; null is none.
    void admit(Guests *guests) { guests_.store(guests, std::memory_order_relaxed); }
    // For anyone, as a hint.
    [[nodiscard]] bool has_guests() const {
        return guests_.load(std::memory_order_relaxed) != nullptr;
    }

private:
    alignas(64) std::atomic<Guests *> guests_{nullptr};
    alignas(64) kit::Lock lock_;
};

// Holds the heap's lock. A function that needs the lock takes a `const Locked &`. One that may
// release it for a while takes a `Locked &`: what the caller had looked up may have changed after.
class Locked : support::Immovable {
public:
    explicit Locked(HeapLock &lock) : lock_{lock}, had_to_wait_{lock.lock()} {}
    ~Locked() { lock_.unlock(); }

    [[nodiscard]] bool had_to_wait() const { return had_to_wait_; }

    template <typename Call>
    cistern_status while_released(Call call) {
        lock_.unlock();
        const cistern_status status = call();
        lock_.lock();
        return status;
    }

    // The condition is looked at with the lock held, and so holds on return.
    template <typename Condition>
    void wait_until(Condition condition) {
        if (condition()) return;
        lock_.unlock();
        kit::wait_until([&] {
            lock_.lock();
            if (condition()) return true;
            lock_.unlock();
            return false;
        });
    }

private:
    HeapLock &lock_;
    const bool had_to_wait_;
};

}  // namespace cistern::heap
