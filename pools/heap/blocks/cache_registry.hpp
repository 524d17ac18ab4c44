// Every thread's cache: filling, emptying and stopping them. All of it needs the heap's lock.
#pragma once

#include "pools/heap/blocks/large_blocks.hpp"
#include "pools/heap/blocks/slabs.hpp"
#include "pools/heap/blocks/thread_cache.hpp"

namespace cistern::heap {

class CacheRegistry : support::Immovable {
public:
    CacheRegistry(const Config &config, Slabs &slabs, LargeBlocks &large)
        : config_{config}, slabs_{slabs}, large_{large} {}

    // These are for the cache's own thread, or for one that is gone.

    ThreadCache *create(Lane &host_lane, const std::atomic<size_t> &open_brackets);
    void destroy(ThreadCache *thread);

    // Null if the host has no memory for it.
    LaneCache *add_lane(ThreadCache &thread, uint64_t key, void *stream, Lane &lane);

    // A live block from the lane's slabs, with a batch more left in the bin. Null if it has none.
    void *refill_and_take(ThreadCache &thread, LaneCache &cache, SizeClass size_class);

    // Frees a block of the cache's lane, and makes room so that the next ones need no lock.
    void make_room_and_put(ThreadCache &thread, LaneCache &cache, Slot slot);

    // Frees the large block that the thread keeps where one of this size would go.
    void evict_for(ThreadCache &thread, size_t size) {
        if (size > largest_cached_block_bytes) return;
        evict(thread, thread.large_for(size));
        restore_room(thread);
        thread.mark_room();
    }

    // Each cached block may keep a whole page from going back. So while the pool has too much idle
    // memory, a thread gets room only by allocating: the caller loses its own now, and the others
    // at the next drain.
    void withhold_room(ThreadCache *self);
    void stop_withholding(ThreadCache *self);

    // Keeps the other threads out of their caches. self is the caller's, if it is at hand.
    void stop(const ThreadCache *self);
    void restart();

    // A slab that changes threads with blocks live has both writing to its states' lines for good.
    // Only one that is wholly free can stand in for growth, so a drain for that spares the others.
    enum class Claims : uint8_t { dropped, spared };

    // These need the caches stopped.
    void drain(Claims claims = Claims::dropped);
    void remove_lane(const Lane &lane);
    void free_empty_arrays();

    // No thread may be using the heap.
    void destroy_all();

    void count(size_t &blocks, size_t &bytes) const;

    // The peak of live bytes costs a cache no word with the heap: it only keeps its most room. That
    // must be noted before the thread changes what the heap has given out, and marked anew after
    // its room has changed too.
    void note_peak(ThreadCache *thread) {
        peak_bytes_ = std::max(peak_bytes_, most_live_bytes(thread));
        if (thread != nullptr) thread->mark_room();
    }
    // Before the heap takes in a change, during which this much more was live.
    void note_peak_with(size_t more_bytes) {
        peak_bytes_ = std::max(peak_bytes_, most_live_bytes(nullptr) + more_bytes);
    }
    [[nodiscard]] size_t peak_bytes() const;
    void restart_peak();  // it needs the caches stopped

private:
    // Since its room was last marked. What other threads keep counts as live.
    [[nodiscard]] size_t most_live_bytes(const ThreadCache *thread) const {
        const size_t taken_bytes = large_.bytes() + slabs_.taken_bytes() - slabs_.pending_bytes;
        if (thread == nullptr) return taken_bytes;
        const size_t most_room_bytes = thread->most_room_bytes.load(std::memory_order_relaxed);
        return std::max(taken_bytes + most_room_bytes, thread->allowed_bytes) -
               thread->allowed_bytes;
    }
    bool enlarge(Bin &bin, SizeClass size_class);
    [[nodiscard]] size_t first_room_bytes() const {
        return is_withholding_ ? 0 : config_.cache_bytes;
    }
    void restore_room(ThreadCache &thread) const {
        if (thread.allowed_bytes >= config_.cache_bytes) return;
        thread.room_bytes += config_.cache_bytes - thread.allowed_bytes;
        thread.allowed_bytes = config_.cache_bytes;
    }
    void allow_more(ThreadCache &thread) const;
    void make_room(ThreadCache &thread, LaneCache &cache, const Slab &slab);
    void flush(ThreadCache &thread, Bin &bin, size_t count);
    void evict(ThreadCache &thread, CachedLargeBlock &large);
    void drain(ThreadCache &thread, LaneCache &cache, Claims claims);
    void free_arrays(LaneCache &cache) const;  // of its empty bins
    void remove(ThreadCache &thread, LaneCache *cache);

    const Config &config_;
    Slabs &slabs_;
    LargeBlocks &large_;
    support::List<ThreadCache> threads_;
    size_t peak_bytes_ = 0;
    bool is_withholding_ = false;
    bool is_stopped_ = false;
};

// Stands around a call that may change the thread's room.
class NotedPeak : support::Immovable {
public:
    NotedPeak(CacheRegistry &caches, ThreadCache *thread) : thread_{thread} {
        caches.note_peak(thread);
    }
    ~NotedPeak() {
        if (thread_ != nullptr) thread_->mark_room();
    }

private:
    ThreadCache *thread_;
};

class StoppedCaches : support::Immovable {
public:
    StoppedCaches(CacheRegistry &caches, const ThreadCache *self) : caches_{caches} {
        caches.stop(self);
    }
    ~StoppedCaches() { caches_.restart(); }

private:
    CacheRegistry &caches_;
};

}  // namespace cistern::heap
