// Queued work and the order in which it runs. It runs on whichever thread is in the driver.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <random>

#include "test/drivers/gpu/caller.hpp"
#include "test/drivers/profile.hpp"

namespace cistern::simulated {

struct Queue;

// Passed once the queue has run this many items.
struct Point {
    std::shared_ptr<Queue> queue;
    uint64_t position;
};

using Points = std::vector<Point>;

struct Work {
    Points after{};
    std::function<bool()> gate{};    // if set, the work stalls until this is true
    std::function<void()> action{};  // if not set, the work only waits
    std::array<Span, 2> touches{};
};

// It outlives its stream for as long as it has work.
struct Queue {
    Handle context = 0;
    bool blocking = false;  // it and its context's legacy stream wait for each other
    std::deque<Work> pending{};
    uint64_t done = 0;
};

inline Point tail(const std::shared_ptr<Queue> &queue) {
    return {queue, queue->done + queue->pending.size()};
}

class Scheduler {
public:
    // Every call is made with mutex held.
    Scheduler(const Profile &profile, std::mutex &mutex)
        : order_(profile.order), random_(profile.seed), mutex_(mutex) {}
    Scheduler(const Scheduler &) = delete;
    ~Scheduler();

    void submit(const std::shared_ptr<Queue> &queue, Work work);

    // Runs what the profile's order lets run unasked. It is part of every driver call.
    void tick();
    // Runs no action.
    bool passed(const Points &points) { return advance(points, false); }
    // Runs just what the points depend on. False if a stall is in the way.
    bool run(const Points &points) { return advance(points, true); }
    // Lets go of the mutex while it is stalled, so look handles up again afterwards.
    void wait(const Points &points);

    // The ends of the queues that have work: all, or one context's.
    [[nodiscard]] Points tails(Handle context = 0) const;
    [[nodiscard]] size_t pending_actions() const;
    [[nodiscard]] bool will_touch(Span span) const;

private:
    bool advance(const Points &points, bool run_actions);
    bool step(Queue &queue, bool run_actions);

    Order order_;
    std::mt19937_64 random_;
    std::mutex &mutex_;
    std::vector<std::shared_ptr<Queue>> busy_;
};

}  // namespace cistern::simulated
