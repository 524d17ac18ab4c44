// Stream order for pools that have none: the host waits.
#pragma once

#include <map>

#include "src/core/pool/pool.hpp"
#include "src/core/provider/streams.hpp"

namespace cistern::core {

// The streams recorded on a pool's live blocks. A stream may be destroyed before the block is
// freed, so its handle is not kept: the free waits for the stream's whole context.
class RecordedStreams {
public:
    // It counts each block in the filter, if it has one, for as long as a stream is recorded on it.
    explicit RecordedStreams(const PoolProvider &provider, BlockFilter *filter = nullptr)
        : provider_{provider}, filter_{filter} {}

    cistern_status add(const void *block, void *stream);

    cistern_status wait_for_all();
    // For the blocks that start at these addresses, or between them.
    cistern_status wait_between(uintptr_t first, uintptr_t last);
    // An exclusive stream cannot be waited for after its release, so it is waited for now.
    cistern_status release(void *stream);

private:
    using Key = std::pair<uintptr_t, uint64_t>;  // a block, and a stream's id

    void count_out(const Key &key) const {
        if (filter_ != nullptr) filter_->remove(key.first);
    }

    const PoolProvider &provider_;
    BlockFilter *filter_;
    // Both are guarded by locks::tables.
    std::map<Key, void *> events_;
    std::multimap<Key, void *> awaited_;  // those that a free is waiting for
};

// Those of a pool's own blocks.
class RecordedBlocks final : public Extension {
public:
    static inline constinit ExtensionType type{};

    explicit RecordedBlocks(cistern_pool &pool) : streams{pool.provider, &pool.watch_blocks()} {}

    cistern_status freeing(const void *ptr, const Release &release) override {
        const auto address = reinterpret_cast<uintptr_t>(ptr);
        CISTERN_TRY(streams.wait_between(address, address));
        return release();
    }

    bool needs_free(const void * /*base*/) override { return true; }

    cistern_status resetting(const Release &release) override {
        CISTERN_TRY(streams.wait_for_all());
        return release();
    }

    cistern_status release_stream(void *stream) override { return streams.release(stream); }

    RecordedStreams streams;
};

}  // namespace cistern::core
