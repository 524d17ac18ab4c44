// From a caller's stream to the lane that serves it.
#pragma once

#include "pools/heap/blocks/cache_registry.hpp"
#include "pools/heap/streams/captures.hpp"
#include "pools/heap/streams/pending_blocks.hpp"

namespace cistern::heap {

// One call: who makes it, and on which stream, if any.
struct Caller {
    // No cache has it, so the call takes the slow path.
    static constexpr uint64_t no_key = UINT64_MAX;

    ThreadCache *thread = nullptr;
    bool has_stream = false;
    void *stream = nullptr;
    uint64_t key = no_key;               // see LaneCache
    const Capture *partition = nullptr;  // for a call with no stream and no thread

    // Set by find_lane, and good until the lock is next released.
    Lane *lane = nullptr;
    LaneCache *cache = nullptr;
    bool is_captured = false;

    // A graph cannot wait for work outside it.
    [[nodiscard]] Requester requester() const {
        return {*lane, stream, has_stream && !is_captured};
    }
};

class StreamRouter {
public:
    StreamRouter(const Config &config, Lanes &lanes, Captures &captures, CacheRegistry &caches,
                 PendingBlocks &pending, Spans &spans)
        : config_{config},
          lanes_{lanes},
          captures_{captures},
          caches_{caches},
          pending_{pending},
          spans_{spans} {}

    cistern_status find_lane(Locked &locked, Caller &caller);

    // Notes that the live block at ptr is also used on the stream.
    cistern_status record(Locked &locked, const cistern_range *range, void *ptr, void *stream);

    // Before a free by a caller that is captured.
    cistern_status prepare_free(const Locked &locked, const Caller &caller, const Block &block);

    cistern_status release(Locked &locked, void *stream, const cistern_stream_info &info);

    // Waits for every stream, and parts it from its lane.
    cistern_status release_all(Locked &locked);

private:
    cistern_status look_up_lane(Locked &locked, Caller &caller);
    cistern_status record_before_capture(const Caller &caller, const Block &block);
    void sweep(Locked &locked, const ThreadCache *self);
    void fence_if_due(Locked &locked);
    [[nodiscard]] bool is_fence_due() const;

    const Config &config_;
    Lanes &lanes_;
    Captures &captures_;
    CacheRegistry &caches_;
    PendingBlocks &pending_;
    Spans &spans_;
};

}  // namespace cistern::heap
