#include "test/runtimes/amd/driver.hpp"

#include <pthread.h>

#include <thread>
#include <utility>

namespace cistern::stand_in {
namespace {

constinit std::mutex driver_mutex;

// The runtime calls it until the process has gone, so it is never destroyed.
Driver &the_driver() {
    static Driver *const driver = [] {
        const auto unlock = [] { driver_mutex.unlock(); };
        pthread_atfork([] { driver_mutex.lock(); }, unlock, unlock);
        return new Driver;
    }();
    return *driver;
}

}  // namespace

LockedDriver::LockedDriver() : lock_{driver_mutex}, driver_{the_driver()} {}

void Interrupts::raise() {
    const std::scoped_lock lock{mutex_};
    ++count_;
    raised_.notify_all();
}

void Interrupts::wait(uint32_t timeout_ms) {
    constexpr uint32_t longest_ms = 5;
    thread_local uint64_t seen = 0;
    std::unique_lock lock{mutex_};
    raised_.wait_for(lock, std::chrono::milliseconds{std::min(timeout_ms, longest_ms)},
                     [&] { return count_ != seen; });
    seen = count_;
}

Interrupts &interrupts() {
    static auto *const only = new Interrupts;
    return *only;
}

int Driver::open_node(int device) {
    const int file = memfd_create("node", MFD_CLOEXEC);
    nodes_[file] = device;
    return file;
}

int Driver::close_node(int file) {
    nodes_.erase(file);
    return close(file);
}

std::optional<int> Driver::device_of_node(int file) const {
    const auto found = nodes_.find(file);
    return found == nodes_.end() ? std::nullopt : std::optional{found->second};
}

// Without a handle, it is doorbells or event slots. Nobody reads those, since the queues are
// polled.
void *Driver::map_node(void *address, size_t size, int protection, int flags, off_t offset) {
    const uint64_t handle = static_cast<uint64_t>(offset) >> Memory::handle_shift;
    if (handle == 0) return system_mmap(address, size, protection, flags | MAP_ANONYMOUS, -1, 0);
    const Allocation &allocation = memory.at(handle);
    if (allocation.buffer == nullptr) die("the program's own memory cannot be mapped again");
    return system_mmap(address, size, protection, flags, allocation.buffer->file(),
                       offset % (off_t{1} << Memory::handle_shift));
}

uint32_t Driver::add_queue(const Queue &queue) {
    if (!std::exchange(has_thread_, true)) {
        std::thread{[] {
            constexpr unsigned shortest_nap_us = 20;
            constexpr unsigned longest_nap_us = 500;
            for (unsigned nap_us = shortest_nap_us;;) {
                if (LockedDriver {} -> run_each_queue()) {
                    nap_us = shortest_nap_us;
                } else {
                    usleep(nap_us);
                    nap_us = std::min(nap_us + 1, longest_nap_us);
                }
            }
        }}.detach();
    }
    queues_.emplace(++last_queue_id_, queue);
    return last_queue_id_;
}

// False if none had a packet that could run.
bool Driver::run_each_queue() {
    bool has_run = false;
    for (auto &[id, queue] : queues_) {
        if (queue.read_position >= queue.write_position) continue;
        const Queue::Step step = queue.run_packet(queue);
        if (step == Queue::Step::done_and_interrupts) interrupts().raise();
        has_run = has_run || step != Queue::Step::blocked;
    }
    return has_run;
}

}  // namespace cistern::stand_in
