#pragma once

#include <cistern/array.h>

#include <atomic>

// Never freed, only reissued after a while, so a stale handle is an error and not a fault.
struct cistern_array {
    // It holds a reference to its pool.
    struct Copy {
        cistern_pool *pool = nullptr;
        void *data = nullptr;
    };

    std::atomic<size_t> references{0};
    cistern_shape shape{};
    size_t bytes = 0;
    Copy device;
    Copy mirror;  // empty if there is one copy
    void *host = nullptr;
    bool is_mirrored = false;
    std::atomic<int32_t> modified{0};
    cistern_array *next_released = nullptr;
};

namespace cistern::arrays {

// Throws Error unless it is a live array.
cistern_array &checked(cistern_array *array);

}  // namespace cistern::arrays
