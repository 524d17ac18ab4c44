#pragma once

#include <algorithm>

#include "pools/heap/pages/growth_policy.hpp"
#include "pools/heap/space/search.hpp"
#include "pools/heap/streams/stream_router.hpp"

namespace cistern::heap {

// All that the heap's lock guards. A part knows only those before it.
struct Parts {
    const Config &config;
    Spans spans{config.services};
    Offers offers{spans};
    Search search{offers};
    Slabs slabs{config, spans};
    LargeBlocks large{spans};
    CacheRegistry caches{config, slabs, large};
    Lanes lanes{config};
    Captures captures{config, lanes};
    Backing backing{config, spans, lanes.host()};
    Holes holes{config, offers};
    Aliases aliases{config, spans, backing};
    growth::MoveAccount moves{};
    PendingBlocks pending{config, spans, slabs, aliases, lanes.host(), backing.spilled()};
    StreamRouter router{config, lanes, captures, caches, pending, spans};

    // The peak that the budget follows, if large blocks came to use large_bytes.
    [[nodiscard]] size_t peak_bytes_with(size_t large_bytes) const {
        return std::max(large.peak_bytes(), large_bytes) + slabs.bytes();
    }

    // Calls visit on every span of every range, and on the block of each alias that has one.
    template <typename Visit>
    void visit_spans(Visit visit) const {
        for (const Range *range : backing.ranges()) {
            for (Span *span = range->first_span; span != nullptr; span = span->after) visit(span);
        }
        aliases.visit_blocks(visit);
    }
};

}  // namespace cistern::heap
