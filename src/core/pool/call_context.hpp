// What a thread's allocation is in the middle of. A pool's ops stand between those who know that
// and those who need to.
#pragma once

#include "src/support/immovable.hpp"

namespace cistern::core {

// Holds on this thread for as long as an object of it lives.
template <typename Tag>
class ThreadScope : support::Immovable {
public:
    ThreadScope() { ++depth_; }
    ~ThreadScope() { --depth_; }

    static bool holds() { return depth_ != 0; }

private:
    static inline constinit thread_local unsigned depth_ = 0;
};

// Over a pool's call to its provider, which may allocate from another pool. The first pool's lock
// may be held then, so making room is left to the outer allocation.
using ProviderCall = ThreadScope<struct ProviderCallTag>;

// All else has been tried, so the pool may take its provider's fallback.
using LastResort = ThreadScope<struct LastResortTag>;

// The caller would rather wait than have the pool grow: see is_patient in cistern_services.
using Patience = ThreadScope<struct PatienceTag>;

}  // namespace cistern::core
