// Waiting for all work in a context, with no harm to the captures there.
#pragma once

#include <atomic>
#include <cstdint>

#include "providers/gpu/result.hpp"

namespace cistern::gpu {

class Provider;

// One per provider. The context is current, and the capture mode relaxed.
class Fence {
public:
    // Only a driver that has no other way is given the call that spoils captures.
    Result wait(Provider &provider) noexcept;

    // It stands for all work that has been queued so far, and is never 0.
    [[nodiscard]] uint64_t ticket() const noexcept { return begun_ + 1; }

    // As wait. In the provider's own context, one wait serves every ticket from before it began.
    Result redeem(Provider &provider, uint64_t ticket, void *context) noexcept;

private:
    Result unpin_a_page(Provider &provider, bool &has_waited) noexcept;

    std::atomic<bool> has_seen_unpinning_wait_{false};
    std::atomic<uint64_t> begun_{0};
    std::atomic<uint64_t> redeemed_{0};
};

}  // namespace cistern::gpu
