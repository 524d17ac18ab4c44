// The heap pool. docs/architecture.md explains how its parts fit together.
//
//   cached.hpp       the calls that a thread's cache serves alone
//   fast_paths.cpp   the other common cases of allocating and freeing
//   heap.cpp         all the rest
//   streams.cpp      from a caller's stream to its lane
//   supply.cpp       what a request tries, in order, when its own lane has nothing
//   growth.cpp       whether the pool grows for it, or moves idle pages
//   upkeep.cpp       trim, reset, statistics and closing
//   moving.cpp       listing the live blocks, placing a checkpoint's, and changing devices
#pragma once

#include <mutex>
#include <span>

#include "pools/heap/caches.hpp"
#include "pools/heap/captures.hpp"
#include "pools/heap/parking.hpp"
#include "pools/heap/search.hpp"

namespace cistern::heap {

class Heap {
public:
    explicit Heap(const cistern_pool_args &args) : environment_{args} {}

    // The pool's ops.
    void destroy();
    cistern_status alloc(void *thread, size_t size, size_t alignment, void **ptr);
    cistern_status free(void *thread, const cistern_range *range, void *ptr);
    cistern_status alloc_async(void *thread, size_t size, size_t alignment, void *stream,
                               void **ptr);
    cistern_status free_async(void *thread, const cistern_range *range, void *ptr, void *stream);
    cistern_status record_stream(const cistern_range *range, void *ptr, void *stream);
    cistern_status release_stream(void *stream);
    cistern_status begin_capture(void *stream, void **capture);
    void end_capture(void *capture);
    void release_capture(void *capture);
    int32_t has_graphs();
    void count(size_t *live_blocks, size_t *live_bytes);
    cistern_status reset();
    cistern_status trim(size_t keep_bytes);
    void *attach();
    void detach(void *thread);
    void pause();
    void resume();
    void walk(void (*visit)(const cistern_block_record *, void *), void *data);
    int32_t keep_alignment(const cistern_range *range, void *ptr, size_t alignment);
    cistern_status place(const cistern_block_record *const *blocks, size_t count);
    cistern_status place_together(const cistern_block_record *const *blocks, size_t count,
                                  uintptr_t *shift);
    cistern_status rebind(const cistern_pool_args *args);

    [[nodiscard]] bool has_streams() const { return environment_.streams != nullptr; }
    [[nodiscard]] bool has_brackets() const { return captures_.has_brackets(); }

private:
    // No cache has it, so the call takes the slow path.
    static constexpr uint64_t no_key = UINT64_MAX;

    // One call: who makes it, and on which stream, if any.
    struct Caller {
        ThreadCache *thread = nullptr;
        bool has_stream = false;
        void *stream = nullptr;
        uint64_t key = no_key;  // see LaneCache

        // Set by find_lane, which may release the lock, and good until that is next released.
        Lane *lane = nullptr;
        LaneCache *cache = nullptr;
        bool is_captured = false;

        // A graph cannot wait for work outside it.
        [[nodiscard]] Taker taker() const { return {*lane, stream, has_stream && !is_captured}; }
    };

    struct Usage {
        size_t live_blocks;
        size_t live_bytes;
        size_t cached_bytes;
    };

    // fast_paths.cpp
    cistern_status alloc_for(Caller caller, size_t size, size_t alignment, void **ptr);
    cistern_status free_for(Caller caller, const cistern_range *range, void *ptr);

    // heap.cpp
    cistern_status alloc_slowly(Caller caller, size_t size, size_t alignment, void **ptr);
    cistern_status free_slowly(Caller caller, const cistern_range *range, void *ptr);
    cistern_status try_alloc(const Caller &caller, size_t size, size_t alignment, void **ptr);
    cistern_status alloc_small(const Caller &caller, SizeClass size_class, void **ptr);
    cistern_status alloc_spilled(const Caller &caller, size_t size, size_t alignment, void **ptr);
    [[nodiscard]] Request block_request(size_t size, size_t alignment) const;
    cistern_status take_span(const Caller &caller, const Request &request, Span *&span);
    cistern_status free_block(const Caller &caller, const Block &block);
    cistern_status park(const Caller &caller, const Block &block);

    // streams.cpp
    cistern_status identify(Caller &caller);
    cistern_status describe(void *stream, cistern_stream_info &info) const;
    cistern_status look_up_lane(Caller &caller);
    cistern_status find_lane(Caller &caller);
    cistern_status record_before_capture(const Caller &caller, const Block &block);
    cistern_status prepare_free_in_capture(const Caller &caller, const Block &block);
    void sweep_lanes(const ThreadCache *self);
    void fence_if_due();
    [[nodiscard]] bool is_fence_due() const;

    // supply.cpp
    cistern_status supply(const Caller &caller, const Request &request, Span *&span);
    cistern_status supply_to(const Taker &taker, const ThreadCache *self, const Request &request,
                             Span *&span);
    cistern_status find_idle(const Request &request, const Taker &taker, bool thorough,
                             Place &place);
    cistern_status adopt_parked(const Request &request, const Taker &taker, size_t least_bytes,
                                Place &place);
    cistern_status await_idle(const Request &request, const Taker &taker, Place &place);
    cistern_status grow_under_pressure(const Taker &taker, const ThreadCache *self,
                                       const Request &request, Span *&span);
    cistern_status adopt_slab(const Caller &caller, SizeClass size_class);
    cistern_status wait_and_retry(Caller &caller, size_t size, size_t alignment, void **ptr);
    cistern_status refuse_size(size_t size);
    cistern_status explain(cistern_status status, size_t size);

    // growth.cpp
    [[nodiscard]] bool can_use_window(const Request &request) const;
    cistern_status reuse_window(const Request &request, const Taker &taker, Span *&span);
    [[nodiscard]] size_t graph_bytes(const Lane &lane) const;
    cistern_status grow(const Request &request, const Taker &taker, bool is_pressed, Span *&span);
    cistern_status stitch(const Request &request, const Taker &taker, size_t spare_bytes,
                          Span *&span);
    cistern_status shed_pages(size_t keep_bytes, uintptr_t spared, size_t spared_bytes);

    // upkeep.cpp
    void drain_caches(const ThreadCache *self, Caches::Claims claims = Caches::Claims::dropped);
    cistern_status collect(Timeline::Wanted wanted = Timeline::Wanted::free_spans);
    cistern_status give_back_idle(const ThreadCache *self, size_t keep_bytes);
    void check_idle_limit(ThreadCache *self);
    void shrink_to_idle_limit(ThreadCache *self);
    cistern_status shrink_and_wait(size_t keep_bytes);
    cistern_status free_every_block();
    void free_retired_tables(const ThreadCache *self);
    void free_spare_bookkeeping(const ThreadCache *self);
    [[nodiscard]] Usage usage() const;

    // moving.cpp
    using Records = std::span<const cistern_block_record *const>;
    [[nodiscard]] cistern_status check_cut(const cistern_block_record &block) const;
    [[nodiscard]] Request request_for(const cistern_block_record &block) const;
    cistern_status place_all(Records blocks, uintptr_t shift, Span *last);
    cistern_status place_first(Records blocks, uintptr_t shift, Span *&last, size_t &placed);
    cistern_status take_at(uintptr_t base, const Request &request, Records later, Span *&span);

    Environment environment_;

    alignas(64) kit::Lock lock_;
    size_t asked_since_drain_bytes_ = 0;
    // After a try at the idle limit that fell short, the next is worth it once used bytes are down
    // to the first of these, held bytes are above the second, or after some frees.
    size_t idle_retry_used_bytes_ = SIZE_MAX;
    size_t idle_retry_held_bytes_ = 0;
    size_t frees_until_idle_retry_ = 0;
    Spans spans_{environment_.services};
    Search search_;
    Slabs slabs_{environment_, spans_};
    LargeBlocks large_{spans_};
    Caches caches_{environment_, slabs_, large_};
    Lanes lanes_{environment_};
    Captures captures_{environment_, lanes_};
    Backing backing_{environment_, spans_};
    Holes holes_{environment_};
    Windows windows_{environment_, spans_, backing_};
    Parking parking_{environment_, spans_, slabs_, windows_, lanes_.host(), backing_.spill_lane()};
};

// The live block that starts at ptr. The caller holds the heap's lock.
inline Block block_at(const cistern_range *entry, const void *ptr) {
    const Range &range = *static_cast<const Range *>(entry->cookie);
    const auto address = reinterpret_cast<uintptr_t>(ptr);
    return range.contains(address) ? range.index.block_at(address) : Block{};
}

// Whether a block that is freed on the lane waits for no other.
inline bool belongs_in(const Span &span, const Lane &lane) {
    return !span.needs_parking && (span.lane == &lane || span.lane->timeline.has_passed(span.tag));
}

inline cistern_status Heap::describe(void *stream, cistern_stream_info &info) const {
    info = {sizeof info, 0, 0};
    return environment_.streams->describe_stream(environment_.stream_provider, stream, &info);
}

inline cistern_status Heap::identify(Caller &caller) {
    if (captures_.has_brackets()) [[unlikely]]
        return CISTERN_OK;
    if (!environment_.checks_streams) {
        caller.key = reinterpret_cast<uintptr_t>(caller.stream);
        return CISTERN_OK;
    }
    cistern_stream_info info;
    const cistern_status status = describe(caller.stream, info);
    if ((info.flags & CISTERN_STREAM_CAPTURING) == 0 && !captures_.looks_out_for(caller.stream))
        [[likely]]
        caller.key = info.id;
    return status;
}

// It may release the lock.
inline void Heap::check_idle_limit(ThreadCache *self) {
    if (environment_.idle_limit_bytes != SIZE_MAX) [[unlikely]]
        shrink_to_idle_limit(self);
}

}  // namespace cistern::heap
