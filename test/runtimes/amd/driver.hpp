// All that AMD's kernel drivers would keep for this process. It stands in for them under the real
// HIP and ROCr. Speed, caches, eviction, migration and the drivers' own checks are not modelled.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "test/runtimes/amd/queue.hpp"
#include "test/runtimes/amd/shared_ranges.hpp"

namespace cistern::stand_in {

// Any interrupt wakes every waiter, which then looks at its own signals again.
class Interrupts {
public:
    void raise();
    // Until one comes that this thread has not seen. It may return early.
    void wait(uint32_t timeout_ms);

private:
    std::mutex mutex_;
    std::condition_variable raised_;
    uint64_t count_ = 0;
};

Interrupts &interrupts();

class Driver {
public:
    // A file for /dev/kfd, whose device is 0, or for a device's render node.
    int open_node(int device);
    int close_node(int file);
    [[nodiscard]] std::optional<int> device_of_node(int file) const;
    void *map_node(void *address, size_t size, int protection, int flags, off_t offset);

    // One thread runs the packets of all queues, in turn.
    uint32_t add_queue(const Queue &queue);
    void remove_queue(uint32_t id) { queues_.erase(id); }

    Memory memory;
    SharedRanges shared_ranges{memory};
    uint32_t last_event_id = 0;

private:
    bool run_each_queue();

    std::map<int, int> nodes_;
    std::map<uint32_t, Queue> queues_;
    uint32_t last_queue_id_ = 0;
    bool has_thread_ = false;
};

// The only way to the driver. It holds the lock.
class LockedDriver {
public:
    LockedDriver();

    Driver &operator*() const { return driver_; }
    Driver *operator->() const { return &driver_; }

private:
    std::scoped_lock<std::mutex> lock_;
    Driver &driver_;
};

// An ioctl on /dev/kfd. It returns 0 or an errno.
int control_kfd(unsigned long request, void *arguments);

}  // namespace cistern::stand_in

// For a function that takes the place of a library's.
#define CISTERN_REPLACES extern "C" [[gnu::visibility("default")]]
