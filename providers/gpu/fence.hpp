// Waiting for all work in a context, with no harm to the captures there.
#pragma once

#include "providers/gpu/provider.hpp"

namespace cistern::gpu {

// For both waits, the context is current and the capture mode relaxed.

// Only a driver that has no other way is given the call that spoils captures.
Result fence(Provider &provider) noexcept;

// It stands for all work that has been queued so far, and is never 0.
inline uint64_t fence_ticket(Provider &provider) noexcept {
    return provider.fences().begun + 1;
}

// As fence. In the provider's own context, one wait serves every ticket from before it began.
Result redeem_ticket(Provider &provider, uint64_t ticket, void *context) noexcept;

}  // namespace cistern::gpu
