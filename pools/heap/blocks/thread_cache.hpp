// The blocks that one thread keeps: small ones for each stream that it uses, and a few larger ones
// that were freed on no stream.
//
// The owner touches its cache either under the heap's lock, or between enter and leave, which cost
// no atomic instruction. Another thread needs the heap's lock and StoppedCaches.
#pragma once

#include "pools/common/thread_gate.hpp"
#include "pools/heap/space/block_index.hpp"

#include "src/support/hash.hpp"
#include "src/support/hash_map.hpp"

namespace cistern::heap {

// All that handing a block out takes, so that it need not look at the slab.
struct Cached {
    void *address;
    std::atomic<SlotState> *state;
    Slab *slab;

    [[nodiscard]] Slot slot() const { return {slab, slab->index_of(state)}; }
};

// A stack. With no array it is both empty and full.
struct Bin {
    Cached *bottom = nullptr;
    std::atomic<Cached *> top{nullptr};  // atomic only so that statistics can read it
    Cached *limit = nullptr;
    size_t block_bytes = 0;

    [[nodiscard]] size_t size() const {
        return static_cast<size_t>(top.load(std::memory_order_relaxed) - bottom);
    }
    [[nodiscard]] size_t capacity() const { return static_cast<size_t>(limit - bottom); }
    void resize(size_t size) { top.store(bottom + size, std::memory_order_relaxed); }
};

inline constexpr size_t largest_cached_block_bytes = size_t{2} << 20;

// A large block of the host lane, which is hidden from the index.
struct CachedLargeBlock {
    std::atomic<size_t> size{0};  // 0 if there is none; atomic so that statistics can read it
    Span *span = nullptr;
    BlockIndex::Entry entry{};
};

// One thread's small blocks for one lane.
struct LaneCache {
    Lane *lane = nullptr;
    // The stream's handle, if a call with it needs no word with the provider. Else the cache
    // itself.
    const void *trusted_stream = this;
    uint64_t key = 0;  // the stream's id if streams are checked, else its handle
    bool is_eager = false;
    bool has_reused_id = false;
    bool may_skip = false;
    uint32_t frees = 0;  // since it was last drained
    LaneCache *previous = nullptr;
    LaneCache *next = nullptr;
    std::array<Bin, class_count> bins{};
    std::array<Slab *, class_count> claimed{};

    [[nodiscard]] bool is_for(Slot slot) const {
        return slot.slab != nullptr && slot.slab->lane.load(std::memory_order_relaxed) == lane;
    }

    // For each block that it is about to take. A stream that is gone after a few frees leaves
    // nothing owed, and a busy one still records now and then.
    bool skips_record() {
        constexpr uint32_t first_recorded = 64;
        constexpr uint32_t period = 1024;
        return may_skip && ++frees > first_recorded && frees % period != 0;
    }
};

class alignas(64) ThreadCache : public pools::ThreadGate {
public:
    ThreadCache(const Config &config, Lane &host_lane, const std::atomic<size_t> &brackets)
        : ThreadGate{config.services},
          cell_bytes{config.cell_bytes},
          open_brackets{brackets},
          by_key{config.services} {
        recent.fill(&host);
        host.lane = &host_lane;
        lanes.push(&host);
    }

    // The cache that was last found for this stream or one that hashes alike; at first the host's.
    LaneCache *&recent_for(const void *stream) {
        return recent[support::hash_to_bits(reinterpret_cast<uintptr_t>(stream), recent_bits)];
    }

    LaneCache *find(uint64_t key, const void *stream) {
        LaneCache *&guess = recent_for(stream);
        if (guess->key == key && guess != &host) [[likely]]
            return guess;
        LaneCache *found = by_key.find(key);
        if (found != nullptr) guess = found;
        return found;
    }

    // False if the bin is empty.
    bool take(Bin &bin, void *&block) {
        Cached *top = bin.top.load(std::memory_order_relaxed);
        if (top == bin.bottom) [[unlikely]]
            return false;
        bin.top.store(--top, std::memory_order_relaxed);
        gain_room(bin.block_bytes);
        block = top->address;
        top->state->store(SlotState::live, std::memory_order_release);
        return true;
    }

    // False if there is no room, or the slot is not of the cache's lane.
    bool put(LaneCache &cache, void *address, Slot slot) {
        if (!cache.is_for(slot)) [[unlikely]]
            return false;
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): is_for has seen the slab.
        Bin &bin = cache.bins[slot.slab->size_class];
        Cached *top = bin.top.load(std::memory_order_relaxed);
        if (top == bin.limit || bin.block_bytes > room_bytes) [[unlikely]]
            return false;
        room_bytes -= bin.block_bytes;
        std::atomic<SlotState> &state = slot.slab->state_of(slot.index);
        top->address = address;
        top->state = &state;
        top->slab = slot.slab;
        bin.top.store(top + 1, std::memory_order_relaxed);
        state.store(SlotState::idle, std::memory_order_release);
        return true;
    }

    // It keeps one block of each class.
    CachedLargeBlock &large_for(size_t size) { return large[class_of(size)]; }

    // False if it has none that is large enough and wastes less than a sixteenth.
    bool take_large(size_t size, void *&block) {
        CachedLargeBlock &cached = large_for(size);
        const size_t cached_bytes = cached.size.load(std::memory_order_relaxed);
        if (cached_bytes - size >= size / 16) return false;
        cached.size.store(0, std::memory_order_relaxed);
        gain_room(cached_bytes);
        block = reinterpret_cast<void *>(cached.span->base);
        cached.entry.show();
        return true;
    }

    // False if there is no room.
    bool put_large(Span *span, BlockIndex::Entry entry) {
        const size_t size = span->size;
        if (size > largest_cached_block_bytes || size > room_bytes) return false;
        CachedLargeBlock &cached = large_for(size);
        if (cached.size.load(std::memory_order_relaxed) != 0) return false;
        room_bytes -= size;
        cached.span = span;
        cached.entry = entry;
        cached.size.store(size, std::memory_order_relaxed);
        entry.hide();
        return true;
    }

    // From here on, most_room_bytes tells the least that it has kept.
    void mark_room() { most_room_bytes.store(room_bytes, std::memory_order_relaxed); }

private:
    static constexpr unsigned recent_bits = 9;

    void gain_room(size_t bytes) {
        room_bytes += bytes;
        if (room_bytes > most_room_bytes.load(std::memory_order_relaxed)) [[unlikely]]
            mark_room();
    }

public:
    const size_t cell_bytes;
    size_t room_bytes = 0;
    const std::atomic<size_t> &open_brackets;  // while the heap has one, no stream is trusted
    std::atomic<size_t> most_room_bytes{0};    // atomic only so that statistics can read it
    LaneCache host;
    size_t allowed_bytes = 0;     // what it has, and its room
    bool has_overflowed = false;  // since its last refill

    std::array<LaneCache *, size_t{1} << recent_bits> recent{};
    std::array<CachedLargeBlock, class_of(largest_cached_block_bytes) + 1> large{};
    support::HashMap<LaneCache> by_key;
    support::List<LaneCache> lanes;  // host too

    ThreadCache *previous = nullptr;
    ThreadCache *next = nullptr;
};

}  // namespace cistern::heap
