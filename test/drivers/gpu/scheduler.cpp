#include "test/drivers/gpu/scheduler.hpp"

#include <algorithm>
#include <thread>

namespace cistern::simulated {

// Queues that wait for each other keep each other alive.
Scheduler::~Scheduler() {
    for (const auto &queue : busy_) queue->pending.clear();
}

void Scheduler::submit(const std::shared_ptr<Queue> &queue, Work work) {
    if (queue->pending.empty()) busy_.push_back(queue);
    queue->pending.push_back(std::move(work));
}

void Scheduler::tick() {
    if (order_ == Order::eager) run(tails());
    if (order_ != Order::random) return;
    while (!busy_.empty() && random_() % 8 == 0) {
        const auto queue = busy_[random_() % busy_.size()];
        run({{queue, queue->done + 1}});
    }
}

void Scheduler::wait(const Points &points) {
    while (!run(points)) {
        mutex_.unlock();
        std::this_thread::sleep_for(std::chrono::microseconds(200));
        mutex_.lock();
    }
}

Points Scheduler::tails(Handle context) const {
    Points points;
    for (const auto &queue : busy_) {
        if (context == 0 || queue->context == context) points.push_back(tail(queue));
    }
    return points;
}

size_t Scheduler::pending_actions() const {
    size_t count = 0;
    for (const auto &queue : busy_) {
        for (const Work &work : queue->pending) count += work.action ? 1U : 0U;
    }
    return count;
}

bool Scheduler::will_touch(Span span) const {
    for (const auto &queue : busy_) {
        for (const Work &work : queue->pending) {
            if (work.touches[0].overlaps(span) || work.touches[1].overlaps(span)) return true;
        }
    }
    return false;
}

// Work depends only on older work, so the recursion never comes back to a queue that it is in.
bool Scheduler::advance(const Points &points, bool run_actions) {
    bool all_passed = true;
    for (const auto &[queue, position] : points) {
        while (queue->done < position && step(*queue, run_actions)) {
        }
        all_passed = all_passed && queue->done >= position;
    }
    return all_passed;
}

bool Scheduler::step(Queue &queue, bool run_actions) {
    const Work &work = queue.pending.front();
    if (work.action && !run_actions) return false;
    if (!advance(work.after, run_actions) || (work.gate && !work.gate())) return false;
    if (work.action) work.action();
    queue.pending.pop_front();
    ++queue.done;
    if (queue.pending.empty()) {
        std::erase_if(busy_, [&](const auto &other) { return other.get() == &queue; });
    }
    return true;
}

}  // namespace cistern::simulated
