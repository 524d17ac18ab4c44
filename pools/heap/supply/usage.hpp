// What the heap holds, as numbers and in the message of a failed allocation.
#pragma once

#include "pools/heap/supply/parts.hpp"

namespace cistern::heap {

struct Usage {
    size_t live_blocks;
    size_t live_bytes;
    size_t cached_bytes;
};

Usage usage(const Locked &locked, const Parts &parts);

// Puts the state of the pool before the cause, which is this thread's message.
cistern_status explain(const Locked &locked, const Parts &parts, cistern_status status,
                       size_t size);

// For a size or an alignment that the pool could never serve.
cistern_status refuse_size(const Locked &locked, const Parts &parts, size_t size);

}  // namespace cistern::heap
