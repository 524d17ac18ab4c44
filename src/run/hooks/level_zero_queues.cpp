#include <algorithm>
#include <mutex>

#include "src/run/hooks/level_zero.hpp"

namespace cistern::run::level_zero {

void Queues::add(List queue, Context context, Synchronize synchronize) {
    const std::lock_guard lock{mutex_};
    queues_[queue] = {context, synchronize};
}

void Queues::remove(List queue) {
    const std::lock_guard lock{mutex_};
    queues_.erase(queue);
}

void Queues::remove_all_of(Context context) {
    const std::lock_guard lock{mutex_};
    std::erase_if(queues_, [context](const auto &each) { return each.second.first == context; });
}

Status Queues::wait(Context context, std::chrono::nanoseconds patience) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point end = Clock::now() + patience;
    const std::shared_lock lock{mutex_};
    Status worst = Status::success;
    for (const auto &[queue, facts] : queues_) {
        const auto [owner, synchronize] = facts;
        if (context != nullptr && owner != context) continue;
        const std::chrono::nanoseconds left = std::max(end - Clock::now(), Clock::duration{});
        const Status status = synchronize == nullptr
                                  ? Status::unsupported_feature
                                  : synchronize(queue, static_cast<uint64_t>(left.count()));
        if (status == Status::not_ready) return status;
        if (status != Status::success) worst = status;
    }
    return worst;
}

}  // namespace cistern::run::level_zero
