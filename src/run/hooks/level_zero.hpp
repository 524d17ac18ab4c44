// Level Zero's own functions, and the ways to know that its work has ended.
#pragma once

#include <map>
#include <mutex>

#include "providers/gpu/level_zero/api.hpp"
#include "src/run/hooks/dispatch.hpp"

namespace cistern::run::level_zero {

using namespace gpu::level_zero;

struct Driver : Originals<Vendor::level_zero> {
    CISTERN_LEVEL_ZERO_FUNCTIONS(CISTERN_RUN_MEMBER)
    CISTERN_LEVEL_ZERO_NEWER_FUNCTIONS(CISTERN_RUN_MEMBER)
    CISTERN_RUN_MEMBER(always, zeDriverGetApiVersion, (DriverHandle, uint32_t *))
    CISTERN_RUN_MEMBER(nothing, zeCommandQueueSynchronize, (List, uint64_t))

    Driver();
};

// The program's queues and immediate lists. A wait for them could last for ever, since their work
// may be waiting for an event that the same thread is yet to signal.
class Queues {
public:
    using Synchronize = Status (*)(List, uint64_t timeout_ns);

    void add(List queue, Context context, Synchronize synchronize);
    void remove(List queue);
    void remove_all_of(Context context);
    // False too if the driver cannot tell.
    bool are_idle(Context context);

private:
    std::mutex mutex_;
    std::map<List, std::pair<Context, Synchronize>> queues_;
};

// Every device and sub-device, for a runtime whose queues meet no hook.
class Devices {
public:
    Devices();

    [[nodiscard]] bool can_wait() const { return !devices_.empty(); }
    void wait() const;

private:
    std::vector<Device> devices_;  // none, if the driver of any is older than API 1.14
};

}  // namespace cistern::run::level_zero
