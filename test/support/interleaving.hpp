#pragma once

#include <functional>

#include "test/drivers/control.hpp"

namespace cistern::test {

// Acts just before this thread's nth driver call from now, as another thread might.
class Interleaving {
public:
    using Act = std::function<void()>;

    Interleaving(simulated::Control &simulation, size_t nth, const Act &act)
        : simulation_(simulation), count_([this, nth, act](std::string_view) {
              if (++calls_ == nth) act();
          }) {
        simulation.interrupt_own_calls(&count_);
    }
    Interleaving(const Interleaving &) = delete;
    ~Interleaving() { simulation_.interrupt_own_calls(nullptr); }

private:
    simulated::Control &simulation_;
    size_t calls_ = 0;
    simulated::Control::Interruption count_;
};

}  // namespace cistern::test
