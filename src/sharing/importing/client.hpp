// Asking an exporter for the parts of a share.
#pragma once

#include <cistern/plugin/provider.h>

#include "src/sharing/wire.hpp"

namespace cistern::sharing {

// One or more parts, in order.
struct Delivery {
    std::vector<cistern_ticket> tickets;
    // The table's, the door's, and then those that the tickets borrow.
    std::vector<platform::Descriptor> descriptors;
};

// Throws Error.
Delivery fetch(const Handle &handle, size_t first_part, uint64_t timeout_ms);

}  // namespace cistern::sharing
