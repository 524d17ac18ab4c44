// Asking an exporter for the parts of a share.
#pragma once

#include <cistern/plugin/provider.h>

#include "src/sharing/wire.hpp"

namespace cistern::sharing {

// One or more parts, in order.
struct Delivery {
    std::vector<cistern_ticket> tickets;
    std::vector<platform::Descriptor>
        descriptors;  // the table's, then those that the tickets borrow
};

// Throws Error.
Delivery fetch(const Handle &handle, size_t first_part, uint64_t timeout_ms);

}  // namespace cistern::sharing
