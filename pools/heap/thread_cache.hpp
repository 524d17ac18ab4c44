// The small blocks that one thread keeps, for each stream that it uses.
//
// The owner touches its cache either under the heap's lock, or between enter and leave, which cost
// no atomic instruction. Another thread needs the heap's lock and StoppedCaches.
#pragma once

#include "pools/heap/hash_map.hpp"
#include "pools/heap/lane.hpp"

namespace cistern::heap {

struct Bin {
    Slot *slots = nullptr;
    std::atomic<uint32_t> count{0};  // atomic only so that statistics can read it
    uint32_t capacity = 0;
    Slab *slab = nullptr;  // the one that it has claimed

    [[nodiscard]] uint32_t size() const { return count.load(std::memory_order_relaxed); }
    void resize(uint32_t size) { count.store(size, std::memory_order_relaxed); }
};

struct LaneCache {
    Lane *lane = nullptr;
    uint64_t key = 0;  // the stream's id if streams are checked, else its handle
    bool is_eager = false;
    bool has_reused_id = false;
    LaneCache *previous = nullptr;
    LaneCache *next = nullptr;
    std::array<Bin, class_count> bins{};
};

class alignas(64) ThreadCache {
public:
    ThreadCache(const Environment &environment, Lane &host_lane)
        : open_gate_{environment.services.fence_threads != nullptr ? Gate::open
                                                                   : Gate::open_with_fence},
          gate_{open_gate_},
          room_bytes{environment.cache_bytes},
          by_key{environment.services} {
        host.lane = &host_lane;
        lanes.push(&host);
    }

    // False if the cache is stopped: take the heap's lock instead.
    bool enter() {
        is_busy_.store(true, std::memory_order_release);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        return gate_.load(std::memory_order_acquire) == Gate::open || enter_with_fence();
    }

    void leave() { is_busy_.store(false, std::memory_order_release); }

    // The stopper fences every thread between stop and wait_until_left.
    void stop() { gate_ = Gate::stopped; }
    void wait_until_left() const {
        kit::wait_until([this] { return !is_busy_; });
    }
    void restart() { gate_.store(open_gate_, std::memory_order_release); }

    LaneCache *find(uint64_t key) {
        if (latest != nullptr && latest->key == key) [[likely]]
            return latest;
        return latest = by_key.find(key);
    }

    // Null if the bin is empty.
    void *take(Bin &bin) {
        const uint32_t size = bin.size();
        if (size == 0) [[unlikely]]
            return nullptr;
        const Slot slot = bin.slots[size - 1];
        bin.resize(size - 1);
        room_bytes += slot.slab->block_bytes;
        slot.slab->set_state(slot.index, SlotState::live);
        return reinterpret_cast<void *>(slot.slab->address_of(slot.index));
    }

    [[nodiscard]] bool has_room(const Bin &bin, const Slab &slab) const {
        return bin.size() < bin.capacity && slab.block_bytes <= room_bytes;
    }

    void put(Bin &bin, Slot slot) {
        const uint32_t size = bin.size();
        bin.slots[size] = slot;
        bin.resize(size + 1);
        room_bytes -= slot.slab->block_bytes;
        slot.slab->set_state(slot.index, SlotState::idle);
    }

private:
    enum class Gate : uint8_t { open, open_with_fence, stopped };

    [[gnu::noinline]] bool enter_with_fence() {
        is_busy_.exchange(true);
        if (gate_ != Gate::stopped) return true;
        leave();
        return false;
    }

    const Gate open_gate_;
    std::atomic<Gate> gate_;
    std::atomic<bool> is_busy_{false};

public:
    size_t room_bytes;
    LaneCache *latest = nullptr;
    LaneCache host;
    HashMap<LaneCache> by_key;
    pools::List<LaneCache> lanes;  // host too

    ThreadCache *previous = nullptr;
    ThreadCache *next = nullptr;
};

}  // namespace cistern::heap
