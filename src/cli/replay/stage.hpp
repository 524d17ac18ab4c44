// What a trace needs to be played on a Cistern pool.
#pragma once

#include "src/cli/replay/pool_allocator.hpp"
#include "src/replay/player.hpp"
#include "src/support/immovable.hpp"

namespace cistern::cli {

using replay::Player, replay::Trace;

// A handle for each of a trace's streams.
class Streams : support::Immovable {
public:
    // Delegating makes the destructor run if a stream cannot be created.
    Streams(cistern_pool *pool, size_t count) : Streams(pool) {
        // The first is the default stream, where the driver has one.
        if (cistern_stream_release(pool, nullptr) == CISTERN_INVALID_ARGUMENT) handles_.clear();
        while (handles_.size() < std::max<size_t>(count, 1)) {
            check(cistern_stream_create(pool, &handles_.emplace_back()));
        }
    }
    ~Streams() {
        for (void *stream : handles_) cistern_stream_destroy(pool_, stream);
    }

    [[nodiscard]] std::span<void *const> handles() const { return handles_; }

private:
    explicit Streams(cistern_pool *pool) : pool_(pool) {}

    cistern_pool *pool_;
    std::vector<void *> handles_{nullptr};
};

// A fresh pool, ready to play a trace.
struct Stage {
    Stage(const Trace &trace, const std::string &spec)
        : allocator(spec),
          streams(allocator.pool(), trace.stream_count),
          player(trace, allocator, streams.handles()) {
        // A GPU's context comes with its first use, and is no part of the cold pass. A provider
        // that cannot answer has none to create.
        size_t available_bytes = 0;
        cistern_provider_available(cistern_pool_provider(allocator.pool()), &available_bytes);
    }

    PoolAllocator allocator;
    Streams streams;
    Player<PoolAllocator> player;
};

}  // namespace cistern::cli
