#include "pools/heap/heap.hpp"

#include "pools/heap/checkpoint_ops.hpp"
#include "pools/heap/fast_path.hpp"
#include "pools/heap/invariants.hpp"
#include "pools/heap/lane_calls.hpp"
#include "pools/heap/partitions.hpp"
#include "pools/heap/supply/resizer.hpp"
#include "pools/heap/supply/usage.hpp"

namespace cistern::heap {

inline cistern_status Heap::identify(Caller &caller) const {
    if (parts_.captures.has_brackets()) [[unlikely]]
        return CISTERN_OK;
    if (!config_.checks_streams) {
        caller.key = reinterpret_cast<uintptr_t>(caller.stream);
        return CISTERN_OK;
    }
    cistern_stream_info info;
    const cistern_status status = config_.describe(caller.stream, info);
    if ((info.flags & CISTERN_STREAM_CAPTURING) == 0 &&
        !parts_.captures.looks_out_for(caller.stream)) [[likely]]
        caller.key = info.id;
    return status;
}

// A small block in the cache of any of the thread's streams, or a span in the stream's own bins.
inline cistern_status Heap::alloc_for(Caller caller, size_t size, size_t alignment, void **ptr) {
    ThreadCache *thread = caller.thread;
    const size_t rounded = kit::align_up(size, alignment);
    if (thread == nullptr) [[unlikely]] {
        // It has no cache.
    } else if (rounded <= config_.cell_bytes) {
        if (thread->enter()) {
            LaneCache *cache = ready_cache(caller);
            const bool is_done = cache != nullptr &&
                                 thread->take(cache->bins[class_of_last_byte(rounded - 1)], *ptr);
            thread->leave();
            if (is_done) return CISTERN_OK;
        }
    } else if (alignment <= config_.spacing_bytes && size <= config_.source_bytes &&
               !config_.has_lone_blocks) [[likely]] {
        const size_t span_bytes = kit::align_up(size, config_.spacing_bytes);
        bool has_tried_lane = false;
        if (try_in_booth(lock_, caller, [&](Booth &booth, const LaneCache &cache) {
                has_tried_lane = true;
                return booth.spans.is_prepared() &&
                       alloc_in_lane(booth.large, *cache.lane, span_bytes, alignment, caller.stream,
                                     *ptr);
            }))
            return CISTERN_OK;
        if (has_tried_lane)
            return alloc_slowly({thread, true, caller.stream, caller.key}, size, alignment, ptr);
        const Locked locked{lock_};
        parts_.caches.note_peak(thread);
        if (!caller.has_stream) parts_.caches.evict_for(*thread, span_bytes);
        if (const LaneCache *cache = ready_cache(caller)) [[likely]] {
            open_booth_if_contended(booths_, locked, caller, *cache->lane);
            if (parts_.spans.prepare() == CISTERN_OK &&
                alloc_in_lane(parts_.large, *cache->lane, span_bytes, alignment, caller.stream,
                              *ptr)) [[likely]]
                return CISTERN_OK;
        }
    }
    return alloc_slowly({thread, caller.has_stream, caller.stream, caller.key}, size, alignment,
                        ptr);
}

// The same two: a block that no other stream has used goes back to that cache, or to those bins.
inline cistern_status Heap::free_for(Caller caller, const cistern_range *range, void *ptr) {
    ThreadCache *thread = caller.thread;
    if (thread == nullptr || !thread->enter()) [[unlikely]] {
        // It has no cache to use.
    } else if (const Slot slot = plain_slot(range->cookie, ptr); slot.slab != nullptr) {
        LaneCache *cache = ready_cache(caller);
        const bool may_put = cache != nullptr && cache->is_for(slot);
        const bool skips = may_put && cache->skips_record();
        if (skips) cache->lane->timeline.skip_record();
        const cistern_status status = may_put && !skips && cache->is_eager
                                          ? cache->lane->timeline.record(caller.stream)
                                          : CISTERN_OK;
        const bool is_done = status != CISTERN_OK || (may_put && thread->put(*cache, ptr, slot));
        thread->leave();
        if (is_done) return status;
    } else {
        thread->leave();
        cistern_status status = CISTERN_OK;
        if (try_in_booth(lock_, caller, [&](Booth &booth, LaneCache &cache) {
                Span *span = block_at(range, ptr).span;
                if (span == nullptr || !belongs_in(*span, *cache.lane) || replacer_.awaits_idle())
                    return false;
                status = free_in_lane(parts_, booth.large, cache, span, caller.stream);
                return true;
            }))
            return status;
        Locked locked{lock_};
        Span *span = block_at(range, ptr).span;
        LaneCache *cache = ready_cache(caller);
        if (span != nullptr && cache != nullptr && belongs_in(*span, *cache->lane)) [[likely]] {
            open_booth_if_contended(booths_, locked, caller, *cache->lane);
            parts_.caches.note_peak(thread);
            CISTERN_TRY(free_in_lane(parts_, parts_.large, *cache, span, caller.stream));
            replacer_.check_idle(locked, thread);
            reclaimer_.check_idle_limit(locked, thread);
            return CISTERN_OK;
        }
    }
    return free_slowly({thread, caller.has_stream, caller.stream, caller.key}, range, ptr);
}

[[gnu::flatten]] cistern_status Heap::alloc(void *thread, size_t size, size_t alignment,
                                            void **ptr) {
    // The entry point has not tried this if the core checks the pool's allocations.
    if (thread != nullptr && try_alloc_large(thread, size, alignment, *ptr)) return CISTERN_OK;
    return alloc_for({static_cast<ThreadCache *>(thread)}, size, alignment, ptr);
}

[[gnu::flatten]] cistern_status Heap::free(void *thread, const cistern_range *range, void *ptr) {
    return free_for({static_cast<ThreadCache *>(thread)}, range, ptr);
}

[[gnu::flatten]] cistern_status Heap::alloc_async(void *thread, size_t size, size_t alignment,
                                                  void *stream, void **ptr) {
    Caller caller{static_cast<ThreadCache *>(thread), true, stream};
    CISTERN_TRY(identify(caller));
    return alloc_for(caller, size, alignment, ptr);
}

[[gnu::flatten]] cistern_status Heap::free_async(void *thread, const cistern_range *range,
                                                 void *ptr, void *stream) {
    Caller caller{static_cast<ThreadCache *>(thread), true, stream};
    CISTERN_TRY(identify(caller));
    return free_for(caller, range, ptr);
}

[[gnu::noinline]] cistern_status Heap::alloc_slowly(Caller caller, size_t size, size_t alignment,
                                                    void **ptr) {
    Locked locked{lock_};
    CISTERN_ASSERT_COSTLY(find_broken_invariant(locked, parts_) == nullptr);
    const NotedPeak noted{parts_.caches, caller.thread};
    return supplier_.alloc(locked, caller, size, alignment, ptr);
}

[[gnu::noinline]] cistern_status Heap::free_slowly(Caller caller, const cistern_range *range,
                                                   void *ptr) {
    Locked locked{lock_};
    CISTERN_ASSERT_COSTLY(find_broken_invariant(locked, parts_) == nullptr);
    const NotedPeak noted{parts_.caches, caller.thread};
    CISTERN_TRY(parts_.router.find_lane(locked, caller));
    const Block block = block_at(range, ptr);
    if (!block.exists()) return CISTERN_UNKNOWN_POINTER;
    if (caller.is_captured) CISTERN_TRY(parts_.router.prepare_free(locked, caller, block));
    Timeline &timeline = caller.lane->timeline;
    if (timeline.is_eager()) CISTERN_TRY(timeline.record(caller.stream));
    CISTERN_TRY(reclaimer_.free(locked, caller, block));
    // If this fails, the memory just stays pending until the capture ends.
    if (timeline.is_held_off() && timeline.owes_record()) timeline.record(caller.stream);
    replacer_.check_idle(locked, caller.thread);
    reclaimer_.check_idle_limit(locked, caller.thread);
    return CISTERN_OK;
}

cistern_status Heap::take_initial() {
    if (config_.initial_bytes == 0) return CISTERN_OK;
    const Locked locked{lock_};
    const cistern_status status =
        config_.initial_bytes <= config_.source_bytes
            ? grower_.take_initial()
            : config_.services.fail(CISTERN_OUT_OF_MEMORY, "that is more than the total of %s",
                                    kit::SizeText{config_.source_bytes}.c_str());
    if (status == CISTERN_OK) return status;
    return config_.services.fail(status, "%s: cannot take the initial %s: %s", config_.info.name,
                                 kit::SizeText{config_.initial_bytes}.c_str(),
                                 config_.services.last_error());
}

cistern_status Heap::record_stream(const cistern_range *range, void *ptr, void *stream) {
    Locked locked{lock_};
    return parts_.router.record(locked, range, ptr, stream);
}

cistern_status Heap::release_stream(void *stream) {
    cistern_stream_info info;
    CISTERN_TRY(config_.describe(stream, info));
    Locked locked{lock_};
    return parts_.router.release(locked, stream, info);
}

cistern_status Heap::open_bracket(void *stream, Capture *&capture) {
    cistern_stream_info info;
    CISTERN_TRY(config_.describe(stream, info));
    const Locked locked{lock_};
    // The stream's cached blocks are of use to the capture only if they are given up before it.
    reclaimer_.drain_caches(locked, nullptr);
    const bool is_resumed = capture != nullptr;
    CISTERN_TRY(parts_.captures.begin(stream, info, capture));
    if (is_resumed) parts_.pending.return_to_graph(*capture);
    return CISTERN_OK;
}

cistern_status Heap::begin_capture(void *stream, void **capture) {
    Capture *begun = nullptr;
    CISTERN_TRY(open_bracket(stream, begun));
    *capture = begun;
    return CISTERN_OK;
}

cistern_status Heap::resume_capture(void *capture, void *stream) {
    auto *ended = static_cast<Capture *>(capture);
    return open_bracket(stream, ended);
}

void Heap::end_capture(void *capture) {
    const Locked locked{lock_};
    parts_.captures.end(*static_cast<Capture *>(capture));
}

void Heap::release_capture(void *capture) {
    Locked locked{lock_};
    parts_.captures.release(static_cast<Capture *>(capture));
    parts_.pending.collect();
    reclaimer_.check_idle_limit(locked, nullptr);
}

int32_t Heap::has_graphs() {
    const Locked locked{lock_};
    parts_.captures.release_finished();
    return parts_.captures.empty() ? 0 : 1;
}

cistern_status Heap::create_partition(void **partition) {
    const Locked locked{lock_};
    Capture *created = nullptr;
    CISTERN_TRY(parts_.captures.create_partition(created));
    *partition = created;
    return CISTERN_OK;
}

cistern_status Heap::alloc_in_partition(void *partition, size_t size, size_t alignment,
                                        const cistern_range *range, void **ptr) {
    const auto *own = static_cast<Capture *>(partition);
    if (range == nullptr) return alloc_slowly({.partition = own}, size, alignment, ptr);
    const Locked locked{lock_};
    return restore_block(locked, parts_, *own, *static_cast<const Range *>(range->cookie),
                         reinterpret_cast<uintptr_t>(*ptr), size, alignment);
}

void Heap::release_partition(void *partition) {
    Locked locked{lock_};
    heap::release_partition(locked, parts_, static_cast<Capture *>(partition));
    reclaimer_.check_idle_limit(locked, nullptr);
}

void Heap::count(size_t *live_blocks, size_t *live_bytes) {
    const Usage now = usage(Locked{lock_}, parts_);
    *live_blocks = now.live_blocks;
    *live_bytes = now.live_bytes;
}

size_t Heap::peak_bytes() {
    const Locked locked{lock_};
    return parts_.caches.peak_bytes();
}

void Heap::restart_peak() {
    const Locked locked{lock_};
    const StoppedCaches stopped{parts_.caches, nullptr};
    parts_.caches.restart_peak();
}

cistern_status Heap::resize(void *thread, const cistern_range *range, void **ptr,
                            const cistern_resize *request) {
    Locked locked{lock_};
    CISTERN_ASSERT_COSTLY(find_broken_invariant(locked, parts_) == nullptr);
    auto *self = static_cast<ThreadCache *>(thread);
    const NotedPeak noted{parts_.caches, self};
    const Block block = block_at(range, *ptr);
    if (block.span == nullptr) return CISTERN_UNSUPPORTED;
    CISTERN_TRY((Resizer{locked, parts_, reclaimer_, self}.resize(block.span, *request, *ptr)));
    reclaimer_.check_idle_limit(locked, self);
    return CISTERN_OK;
}

cistern_status Heap::reset() {
    Locked locked{lock_};
    CISTERN_TRY(reclaimer_.free_all(locked));
    reclaimer_.check_idle_limit(locked, nullptr);
    return CISTERN_OK;
}

cistern_status Heap::trim(size_t keep_bytes) {
    Locked locked{lock_};
    return reclaimer_.trim(locked, keep_bytes);
}

void *Heap::attach() {
    const Locked locked{lock_};
    return parts_.caches.create(parts_.lanes.host(), parts_.captures.open_brackets());
}

void Heap::detach(void *thread) {
    const Locked locked{lock_};
    parts_.caches.destroy(static_cast<ThreadCache *>(thread));
}

void Heap::pause() {
    lock_.lock();
    parts_.caches.stop(nullptr);
}

void Heap::resume() {
    parts_.caches.restart();
    lock_.unlock();
}

void Heap::walk(void (*visit)(const cistern_block_record *, void *), void *data) {
    walk_blocks(Locked{lock_}, parts_, visit, data);
}

int32_t Heap::keep_alignment(const cistern_range *range, void *ptr, size_t alignment) {
    const Locked locked{lock_};
    const Block block = block_at(range, ptr);
    if (block.span == nullptr) return block.exists() && block.size() % alignment == 0 ? 1 : 0;
    block.span->alignment_shift =
        std::max(block.span->alignment_shift, static_cast<uint8_t>(std::countr_zero(alignment)));
    return 1;
}

cistern_status Heap::place(const cistern_block_record *const *blocks, size_t count) {
    Locked locked{lock_};
    return Placer{locked, parts_, reclaimer_}.place({blocks, count});
}

cistern_status Heap::place_together(const cistern_block_record *const *blocks, size_t count,
                                    uintptr_t *shift) {
    Locked locked{lock_};
    return Placer{locked, parts_, reclaimer_}.place_together(supplier_, {blocks, count}, *shift);
}

// A lane's events belong to the old device, and so does what the default stream meant.
cistern_status Heap::rebind(const cistern_pool_args *args) {
    Locked locked{lock_};
    CISTERN_TRY(parts_.router.release_all(locked));
    config_.bind_streams(*args);
    return CISTERN_OK;
}

const char *Heap::check_invariants() {
    Locked locked{lock_};
    return find_broken_invariant(locked, parts_);
}

void Heap::destroy() {
    bool is_idle = true;
    {
        Locked locked{lock_};
        parts_.caches.destroy_all();
        parts_.captures.release_all();
        for (Lane *lane : parts_.lanes.all()) {
            if (!support::in_two_tries([&] { return lane->timeline.finish(locked); }))
                is_idle = false;
        }
        parts_.pending.abandon();
    }
    // Unmapping does not wait for kernels, so memory that one may be using is left as it is.
    parts_.aliases.close(is_idle);
    parts_.backing.close(is_idle);
    kit::destroy(config_.services, this);
}

}  // namespace cistern::heap
