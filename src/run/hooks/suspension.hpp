// Suspending the program from outside.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "src/run/common/channel.hpp"
#include "src/run/hooks/blocks.hpp"

namespace cistern::run {

class Suspension {
public:
    // Until its work has ended, the program goes on as before if the time is up or the asker has
    // gone.
    Reply suspend(const Socket &asker, std::chrono::seconds patience);
    Reply resume();
    [[nodiscard]] const char *state() const { return state_; }

private:
    Reply bring_back();

    std::mutex mutex_;
    std::atomic<const char *> state_{"running"};
    std::vector<std::shared_ptr<Place>> suspended_;
};

}  // namespace cistern::run
