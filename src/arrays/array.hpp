#pragma once

#include <cistern/array.h>

#include <atomic>

namespace cistern::core {
class BlockFilter;
}  // namespace cistern::core

namespace cistern::arrays {

class Holds;

// A block of an array's. data is null for one that it lacks.
struct Copy {
    cistern_pool *pool = nullptr;
    void *data = nullptr;
    Holds *holds = nullptr;               // the pool's, which count it
    core::BlockFilter *filter = nullptr;  // the pool's, which counts it while it is listed
    bool is_imported = false;
};

// Its place in the directory.
struct ListedCopy : Copy {
    cistern_array *array = nullptr;
    ListedCopy *next = nullptr;
    ListedCopy **link = nullptr;  // what points to it
};

}  // namespace cistern::arrays

// Never freed, only reissued after a while, so a stale handle is an error and not a fault.
struct cistern_array {
    // While it is 0, no other thread looks further.
    std::atomic<size_t> references{0};
    cistern::arrays::ListedCopy device;
    cistern::arrays::ListedCopy mirror;
    size_t bytes = 0;
    void *host = nullptr;
    void *stream = nullptr;  // its own
    // The serial of the pool that it was asked of, if it is in another instead; else 0.
    uint64_t absent_from = 0;
    bool has_stream = false;  // then a null one is the default stream
    bool is_mirrored = false;
    bool is_detached = false;             // guarded by the shard of its host address
    std::atomic<bool> is_leaving{false};  // released, and its free may yet fail
    std::atomic<int32_t> modified{0};
    cistern_array *next_released = nullptr;
    cistern_shape shape{};
};

namespace cistern::arrays {

[[noreturn]] void refuse_dead(const cistern_array *array);

// Throws Error unless it is a live array.
inline cistern_array &checked(cistern_array *array) {
    if (array == nullptr || array->references == 0) [[unlikely]]
        refuse_dead(array);
    return *array;
}

// Has the memory of both sides outlast the stream's work. Throws Error.
void record(const cistern_array &array, void *stream);

// Copies to a side if the other was modified. That stays marked, since the program may not have
// made all its changes yet. Throws Error.
void copy_if_stale(const cistern_array &array, cistern_side side);

}  // namespace cistern::arrays
