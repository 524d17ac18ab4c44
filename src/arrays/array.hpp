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
    void *stream = nullptr;   // its own
    bool has_stream = false;  // then a null one is the default stream
    bool is_mirrored = false;
    std::atomic<int32_t> modified{0};
    cistern_array *next_released = nullptr;
};

namespace cistern::arrays {

// Throws Error unless it is a live array.
cistern_array &checked(cistern_array *array);

// Has the memory of both sides outlast the stream's work. Throws Error.
void record(const cistern_array &array, void *stream);

// Copies to a side if the other was modified. That stays marked, since the program may not have
// made all its changes yet. Throws Error.
void copy_if_stale(const cistern_array &array, cistern_side side);

}  // namespace cistern::arrays
