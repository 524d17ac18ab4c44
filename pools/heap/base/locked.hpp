#pragma once

#include <cistern/plugin/kit.hpp>

#include "src/support/immovable.hpp"

namespace cistern::heap {

// Holds the heap's lock. A function that needs the lock takes a `const Locked &`. One that may
// release it for a while takes a `Locked &`: what the caller had looked up may have changed after.
class Locked : support::Immovable {
public:
    explicit Locked(kit::Lock &lock) : lock_{lock} { lock_.lock(); }
    ~Locked() { lock_.unlock(); }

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
    kit::Lock &lock_;
};

}  // namespace cistern::heap
