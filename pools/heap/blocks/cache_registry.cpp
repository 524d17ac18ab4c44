#include "pools/heap/blocks/cache_registry.hpp"

namespace cistern::heap {
namespace {

constexpr size_t first_bin_count = 32;
constexpr size_t largest_bin_count = 2048;
constexpr size_t largest_batch_count = 256;

}  // namespace

ThreadCache *CacheRegistry::create(Lane &host_lane, const std::atomic<size_t> &open_brackets) {
    auto *thread = kit::create<ThreadCache>(config_.services, config_, host_lane, open_brackets);
    if (thread == nullptr) return nullptr;
    thread->room_bytes = thread->allowed_bytes = first_room_bytes();
    thread->mark_room();
    threads_.push(thread);
    return thread;
}

void CacheRegistry::destroy(ThreadCache *thread) {
    note_peak(thread);
    for (LaneCache *cache : thread->lanes) remove(*thread, cache);
    threads_.remove(thread);
    kit::destroy(config_.services, thread);
}

void CacheRegistry::destroy_all() {
    for (ThreadCache *thread : threads_) destroy(thread);
}

LaneCache *CacheRegistry::add_lane(ThreadCache &thread, uint64_t key, void *stream, Lane &lane) {
    if (thread.by_key.prepare() != CISTERN_OK) return nullptr;
    auto *cache = kit::create<LaneCache>(config_.services, &lane);
    if (cache == nullptr) return nullptr;
    cache->key = key;
    cache->is_eager = lane.timeline.is_eager();
    cache->may_skip = lane.timeline.may_skip();
    cache->has_reused_id = lane.has(CISTERN_STREAM_ID_REUSED);
    if (!cache->is_eager) cache->trusted_stream = stream;
    thread.by_key.set(key, cache);
    thread.lanes.push(cache);
    return cache;
}

void CacheRegistry::remove(ThreadCache &thread, LaneCache *cache) {
    drain(thread, *cache, Claims::dropped);
    free_arrays(*cache);
    thread.lanes.remove(cache);
    if (cache == &thread.host) return;
    thread.by_key.erase(cache->key);
    std::ranges::replace(thread.recent, cache, &thread.host);
    kit::destroy(config_.services, cache);
}

void CacheRegistry::free_arrays(LaneCache &cache) const {
    for (Bin &bin : cache.bins) {
        if (bin.size() != 0) continue;
        config_.services.bookkeeping_free(bin.bottom, bin.capacity() * sizeof(Cached));
        bin.bottom = bin.limit = nullptr;
        bin.resize(0);
    }
}

void CacheRegistry::free_empty_arrays() {
    CISTERN_ASSERT(is_stopped_);
    for (ThreadCache *thread : threads_) {
        for (LaneCache *cache : thread->lanes) free_arrays(*cache);
    }
}

void CacheRegistry::remove_lane(const Lane &lane) {
    CISTERN_ASSERT(is_stopped_);
    for (ThreadCache *thread : threads_) {
        const NotedPeak noted{*this, thread};
        for (LaneCache *cache : thread->lanes) {
            if (cache->lane == &lane) remove(*thread, cache);
        }
    }
}

// A bin's array starts small, and doubles each time that it overflows. False if it stays as it is.
bool CacheRegistry::enlarge(Bin &bin, SizeClass size_class) {
    const size_t most =
        std::clamp<size_t>(config_.cache_bytes / size_of(size_class), 2, largest_bin_count);
    const size_t capacity = std::min(std::max(first_bin_count, 2 * bin.capacity()), most);
    if (capacity == bin.capacity()) return false;
    const cistern_services &services = config_.services;
    auto *array = static_cast<Cached *>(services.bookkeeping_alloc(capacity * sizeof(Cached)));
    if (array == nullptr) return false;
    const size_t size = bin.size();
    std::copy_n(bin.bottom, size, array);
    services.bookkeeping_free(bin.bottom, bin.capacity() * sizeof(Cached));
    bin.bottom = array;
    bin.limit = array + capacity;
    bin.block_bytes = size_of(size_class);
    bin.resize(size);
    return true;
}

// A thread that comes back for blocks after it had to give some up is allowed more, until a drain.
// Each of its streams needs bins of its own.
void CacheRegistry::allow_more(ThreadCache &thread) const {
    const size_t most_bytes =
        std::min(config_.largest_cache_bytes, config_.cache_bytes / 2 * (8 + thread.by_key.size()));
    const size_t more_bytes =
        std::min(thread.allowed_bytes / 4, most_bytes - std::min(most_bytes, thread.allowed_bytes));
    thread.allowed_bytes += more_bytes;
    thread.room_bytes += more_bytes;
}

void CacheRegistry::withhold_room(ThreadCache *self) {
    is_withholding_ = true;
    if (self == nullptr) return;
    const NotedPeak noted{*this, self};
    self->allowed_bytes -= std::exchange(self->room_bytes, 0);
}

void CacheRegistry::stop_withholding(ThreadCache *self) {
    is_withholding_ = false;
    if (self == nullptr) return;
    const NotedPeak noted{*this, self};
    restore_room(*self);
}

void *CacheRegistry::refill_and_take(ThreadCache &thread, LaneCache &cache, SizeClass size_class) {
    Bin &bin = cache.bins[size_class];
    if (void *cached = nullptr; thread.take(bin, cached)) return cached;
    restore_room(thread);
    if (std::exchange(thread.has_overflowed, false)) allow_more(thread);
    Slab *&slab = cache.claimed[size_class];
    if (slab != nullptr && slab->free_count == 0) slabs_.unclaim(std::exchange(slab, nullptr));
    if (slab == nullptr) slab = Slabs::claim(*cache.lane, size_class);
    if (slab == nullptr) return nullptr;

    const uint32_t first = *slabs_.take(slab, 1);
    slab->set_state(first, SlotState::live);
    // A thread that keeps coming back for more gets more at a time.
    if (bin.capacity() < std::min<size_t>(largest_batch_count, slab->free_count))
        enlarge(bin, size_class);
    const auto count = static_cast<uint32_t>(
        std::min({bin.capacity(), largest_batch_count, size_t{slab->free_count},
                  thread.room_bytes / slab->block_bytes}));
    const uint16_t *slots = slabs_.take(slab, count);
    std::transform(slots, slots + count, bin.bottom, [slab = slab](uint32_t slot) {
        return Cached{reinterpret_cast<void *>(slab->address_of(slot)), &slab->state_of(slot),
                      slab};
    });
    bin.resize(count);
    thread.room_bytes -= size_t{count} * slab->block_bytes;
    return reinterpret_cast<void *>(slab->address_of(first));
}

void CacheRegistry::make_room(ThreadCache &thread, LaneCache &cache, const Slab &slab) {
    Bin &bin = cache.bins[slab.size_class];
    if (bin.size() == bin.capacity() && !enlarge(bin, slab.size_class))
        flush(thread, bin, (bin.size() + 1) / 2);
    for (CachedLargeBlock &large : thread.large) {
        if (thread.room_bytes >= slab.block_bytes) break;
        evict(thread, large);
    }
    if (thread.room_bytes < slab.block_bytes) {
        thread.has_overflowed = true;
        for (LaneCache *other : thread.lanes) {
            for (Bin &full : other->bins) flush(thread, full, (full.size() + 3) / 4);
        }
    }
}

void CacheRegistry::make_room_and_put(ThreadCache &thread, LaneCache &cache, Slot slot) {
    Slab &slab = *slot.slab;
    if (thread.allowed_bytes != 0) make_room(thread, cache, slab);
    if (thread.put(cache, reinterpret_cast<void *>(slab.address_of(slot.index)), slot)) return;
    slab.set_state(slot.index, SlotState::idle);
    slabs_.give_back(slot);
}

// The oldest go first, a run from one slab at a time.
void CacheRegistry::flush(ThreadCache &thread, Bin &bin, size_t count) {
    if (count == 0) return;
    const Cached *end = bin.bottom + count;
    for (const Cached *next = bin.bottom; next != end;) {
        Slab *slab = next->slab;
        uint16_t *above = slab->free_slots() + slab->free_count;
        uint32_t run = 0;
        for (; next != end && next->slab == slab; ++next)
            above[run++] = static_cast<uint16_t>(next->slot().index);
        slabs_.finish_giving_back(slab, run);
    }
    thread.room_bytes += count * bin.block_bytes;
    std::copy(bin.bottom + count, bin.bottom + bin.size(), bin.bottom);
    bin.resize(bin.size() - count);
}

void CacheRegistry::evict(ThreadCache &thread, CachedLargeBlock &large) {
    const size_t size = large.size.load(std::memory_order_relaxed);
    if (size == 0) return;
    large.size.store(0, std::memory_order_relaxed);
    thread.room_bytes += size;
    large_.take_back(large.span, *thread.host.lane);
}

void CacheRegistry::drain(ThreadCache &thread, LaneCache &cache, Claims claims) {
    if (&cache == &thread.host) {
        for (CachedLargeBlock &large : thread.large) evict(thread, large);
    }
    cache.frees = 0;
    for (Bin &bin : cache.bins) flush(thread, bin, bin.size());
    for (Slab *&slab : cache.claimed) {
        if (slab != nullptr && (claims == Claims::dropped || slab->free_count == slab->slot_count))
            slabs_.unclaim(std::exchange(slab, nullptr));
    }
}

void CacheRegistry::drain(Claims claims) {
    CISTERN_ASSERT(is_stopped_);
    for (ThreadCache *thread : threads_) {
        const NotedPeak noted{*this, thread};
        for (LaneCache *cache : thread->lanes) drain(*thread, *cache, claims);
        thread->room_bytes = thread->allowed_bytes = first_room_bytes();
    }
}

void CacheRegistry::stop(const ThreadCache *self) {
    CISTERN_ASSERT(!is_stopped_);
    is_stopped_ = true;
    ThreadCache::stop(config_.services, threads_, self);
}

void CacheRegistry::restart() {
    is_stopped_ = false;
    ThreadCache::restart(threads_);
}

size_t CacheRegistry::peak_bytes() const {
    size_t bytes = std::max(peak_bytes_, threads_.empty() ? most_live_bytes(nullptr) : 0);
    for (const ThreadCache *thread : threads_) bytes = std::max(bytes, most_live_bytes(thread));
    return bytes;
}

void CacheRegistry::restart_peak() {
    drain();
    peak_bytes_ = 0;
}

void CacheRegistry::count(size_t &blocks, size_t &bytes) const {
    for (const ThreadCache *thread : threads_) {
        for (const CachedLargeBlock &large : thread->large) {
            const size_t size = large.size.load(std::memory_order_relaxed);
            blocks += size != 0 ? 1 : 0;
            bytes += size;
        }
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
