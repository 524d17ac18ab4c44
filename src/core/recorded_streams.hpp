// Stream order for pools that have none: the host waits.
#pragma once

#include <map>

#include "src/core/provider.hpp"

namespace cistern::core {

// CISTERN_UNSUPPORTED if the stream is being captured. The provider has the stream group.
cistern_status describe_stream(const cistern_provider &provider, void *stream,
                               cistern_stream_info &info);

// For all work in the provider's context, whoever queued it. Throws Error.
void wait_for_context(const cistern_provider &provider);

// The streams recorded on a pool's live blocks. A stream may be destroyed before the block is
// freed, so its handle is not kept: the free waits for the stream's whole context.
class RecordedStreams {
public:
    cistern_status add(const cistern_provider &provider, const void *block, void *stream);
    cistern_status wait_for(const cistern_provider &provider, const void *block);
    cistern_status wait_for_all(const cistern_provider &provider);
    // For the blocks that start at these addresses, or between them.
    cistern_status wait_between(const cistern_provider &provider, uintptr_t first, uintptr_t last);
    // An exclusive stream cannot be waited for after its release, so it is waited for now.
    cistern_status release(const cistern_provider &provider, void *stream);

private:
    using Key = std::pair<uintptr_t, uint64_t>;  // a block, and a stream's id

    // Both are guarded by locks::tables.
    std::map<Key, void *> events_;
    std::multimap<Key, void *> awaited_;  // those that a free is waiting for
};

}  // namespace cistern::core
