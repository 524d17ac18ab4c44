#include "pools/heap/caches.hpp"

namespace cistern::heap {
namespace {

constexpr size_t largest_bin_count = 128;
constexpr size_t largest_batch_count = 32;

}  // namespace

ThreadCache *Caches::create(Lane &host_lane) {
    auto *thread = kit::create<ThreadCache>(environment_.services, environment_, host_lane);
    if (thread != nullptr) threads_.push(thread);
    return thread;
}

void Caches::destroy(ThreadCache *thread) {
    for (LaneCache *cache : thread->lanes) remove(*thread, cache);
    threads_.remove(thread);
    kit::destroy(environment_.services, thread);
}

void Caches::destroy_all() {
    for (ThreadCache *thread : threads_) destroy(thread);
}

LaneCache *Caches::add_lane(ThreadCache &thread, uint64_t key, Lane &lane) {
    if (thread.by_key.prepare() != CISTERN_OK) return nullptr;
    auto *cache =
        kit::create<LaneCache>(environment_.services, &lane, key,
                               lane.timeline.kind() == Timeline::Kind::eager, lane.has_reused_id);
    if (cache == nullptr) return nullptr;
    thread.by_key.set(key, cache);
    thread.lanes.push(cache);
    return cache;
}

void Caches::remove(ThreadCache &thread, LaneCache *cache) {
    drain(thread, *cache);
    for (const Bin &bin : cache->bins) {
        environment_.services.bookkeeping_free(bin.slots, bin.capacity * sizeof(Slot));
    }
    thread.lanes.remove(cache);
    if (cache == &thread.host) return;
    thread.by_key.erase(cache->key);
    thread.latest = nullptr;
    kit::destroy(environment_.services, cache);
}

void Caches::remove_lane(const Lane &lane) {
    for (ThreadCache *thread : threads_) {
        for (LaneCache *cache : thread->lanes) {
            if (cache->lane == &lane) remove(*thread, cache);
        }
    }
}

// A bin gets its array when it is first used. Without one it is always both empty and full.
bool Caches::has_slots(Bin &bin, SizeClass size_class) {
    if (bin.slots != nullptr) return true;
    const size_t capacity = std::clamp<size_t>(environment_.cache_bytes / 2 / size_of(size_class),
                                               2, largest_bin_count);
    bin.slots =
        static_cast<Slot *>(environment_.services.bookkeeping_alloc(capacity * sizeof(Slot)));
    if (bin.slots != nullptr) bin.capacity = static_cast<uint32_t>(capacity);
    return bin.slots != nullptr;
}

void *Caches::refill_and_take(ThreadCache &thread, LaneCache &cache, SizeClass size_class) {
    Bin &bin = cache.bins[size_class];
    if (void *cached = thread.take(bin)) return cached;
    if (bin.slab != nullptr && bin.slab->free_count == 0)
        slabs_.unclaim(std::exchange(bin.slab, nullptr));
    if (bin.slab == nullptr) bin.slab = Slabs::claim(*cache.lane, size_class);
    Slab *slab = bin.slab;
    if (slab == nullptr) return nullptr;

    const uint32_t first = slabs_.take(slab);
    slab->set_state(first, SlotState::live);
    if (has_slots(bin, size_class)) {
        while (slab->free_count != 0 && bin.size() < largest_batch_count &&
               thread.has_room(bin, *slab)) {
            thread.put(bin, {slab, slabs_.take(slab)});
        }
        // So that they come out in the slab's order.
        std::reverse(bin.slots, bin.slots + bin.size());
    }
    return reinterpret_cast<void *>(slab->address_of(first));
}

void Caches::make_room_and_put(ThreadCache &thread, LaneCache &cache, Slot slot) {
    Bin &bin = cache.bins[slot.slab->size_class];
    if (has_slots(bin, slot.slab->size_class) && bin.size() == bin.capacity)
        flush(thread, bin, bin.capacity / 2);
    if (thread.room_bytes < slot.slab->block_bytes) {
        for (LaneCache *other : thread.lanes) {
            for (Bin &full : other->bins) flush(thread, full, (full.size() + 1) / 2);
        }
    }
    if (thread.has_room(bin, *slot.slab)) {
        thread.put(bin, slot);
    } else {
        slot.slab->set_state(slot.index, SlotState::idle);
        slabs_.give_back(slot);
    }
}

// The oldest go first.
void Caches::flush(ThreadCache &thread, Bin &bin, uint32_t count) {
    if (count == 0) return;
    std::for_each(bin.slots, bin.slots + count, [&](Slot slot) {
        thread.room_bytes += slot.slab->block_bytes;
        slabs_.give_back(slot);
    });
    std::copy(bin.slots + count, bin.slots + bin.size(), bin.slots);
    bin.resize(bin.size() - count);
}

void Caches::drain(ThreadCache &thread, LaneCache &cache) {
    for (Bin &bin : cache.bins) {
        flush(thread, bin, bin.size());
        if (bin.slab != nullptr) slabs_.unclaim(std::exchange(bin.slab, nullptr));
    }
}

void Caches::drain() {
    for (ThreadCache *thread : threads_) {
        for (LaneCache *cache : thread->lanes) drain(*thread, *cache);
    }
}

void Caches::stop(const ThreadCache *self) {
    bool has_others = false;
    for (ThreadCache *thread : threads_) {
        if (thread == self) continue;
        thread->stop();
        has_others = true;
    }
    if (!has_others) return;
    if (environment_.services.fence_threads != nullptr) environment_.services.fence_threads();
    for (const ThreadCache *thread : threads_) thread->wait_until_left();
}

void Caches::restart() {
    for (ThreadCache *thread : threads_) thread->restart();
}

void Caches::count(size_t &blocks, size_t &bytes) const {
    for (const ThreadCache *thread : threads_) {
        for (const LaneCache *cache : thread->lanes) {
            for (SizeClass size_class = 0; size_class < class_count; ++size_class) {
                const size_t count = cache->bins[size_class].size();
                blocks += count;
                bytes += count * size_of(size_class);
            }
        }
    }
}

}  // namespace cistern::heap
