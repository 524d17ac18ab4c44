// The one way in for a face: locking, counting, injected faults, and the process's life cycle.
#pragma once

#include "test/drivers/gpu/machine.hpp"

namespace cistern::simulated {

// What a call needs before its body runs.
enum class Needs { initialization, nothing };

// The body refuses the call by throwing a Refusal.
Error call(const char *symbol, Needs needs, const std::function<void(Machine &)> &body) noexcept;

// The body of a vendor's first call. It also registers the driver's exit handler.
void initialize(Machine &machine);

}  // namespace cistern::simulated
