// Level Zero's own functions, and the program's queues.
#pragma once

#include <chrono>
#include <map>
#include <shared_mutex>

#include "providers/gpu/level_zero/api.hpp"
#include "src/run/hooks/dispatch.hpp"

namespace cistern::run::level_zero {

using namespace gpu::level_zero;

struct Driver : Originals<Vendor::level_zero> {
    CISTERN_LEVEL_ZERO_FUNCTIONS(CISTERN_RUN_MEMBER)
    CISTERN_LEVEL_ZERO_NEWER_FUNCTIONS(CISTERN_RUN_MEMBER)

    CISTERN_RUN_MEMBER(nothing, zeCommandQueueSynchronize, (List, uint64_t))

    Driver();
};

// The program's queues and immediate lists. A wait for them needs an end, since their work may be
// waiting for an event that the same thread is yet to signal.
class Queues {
public:
    using Synchronize = Status (*)(List, uint64_t timeout_ns);

    void add(List queue, Context context, Synchronize synchronize);
    void remove(List queue);
    void remove_all_of(Context context);
    // For the work so far in a context, or in all with null. It gives not_ready if some is left,
    // and else any failure of the driver's.
    Status wait(Context context, std::chrono::nanoseconds patience);

private:
    std::shared_mutex mutex_;
    std::map<List, std::pair<Context, Synchronize>> queues_;
};

}  // namespace cistern::run::level_zero
