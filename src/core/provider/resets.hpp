// Noticing a device reset, which takes a provider's streams, events and plain allocations and tells
// nobody. Pages outlive it, so only a pool of plain allocations asks before each block that it
// gives.
#pragma once

#include "src/core/provider/provider.hpp"

namespace cistern::core {

// CISTERN_UNAVAILABLE, with the message, if there has been one.
inline cistern_status check_reset(const cistern_provider &provider) {
    const cistern_provider &source = lowest(provider);
    const cistern_status status = source.ops.check_reset == nullptr || source.inherited
                                      ? CISTERN_OK
                                      : source.ops.check_reset(source.state);
    if (status == CISTERN_UNAVAILABLE) source.is_known_reset = true;
    return status;
}

// It leaves the thread's message alone.
bool was_reset(const cistern_provider &provider);

// Brings every provider's is_known_reset up to date.
void notice_all_resets();

}  // namespace cistern::core
