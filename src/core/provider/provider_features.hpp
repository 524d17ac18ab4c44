// What a provider says that it is, and can do.
#pragma once

#include "src/core/provider/provider.hpp"

namespace cistern::core {

// Calls visit<member>(feature) for each group, a later one only after those that it needs.
template <typename Visit>
void visit_groups(Visit visit) {
    visit.template operator()<&cistern_provider::virtual_memory>(CISTERN_FEATURE_VIRTUAL_MEMORY);
    visit.template operator()<&cistern_provider::streams>(CISTERN_FEATURE_STREAMS);
    visit.template operator()<&cistern_provider::transfers>(CISTERN_FEATURE_TRANSFERS);
    visit.template operator()<&cistern_provider::classification>(CISTERN_FEATURE_CLASSIFICATION);
    visit.template operator()<&cistern_provider::hints>(CISTERN_FEATURE_HINTS);
    visit.template operator()<&cistern_provider::registration>(CISTERN_FEATURE_REGISTRATION);
    visit.template operator()<&cistern_provider::peers>(CISTERN_FEATURE_PEERS);
    visit.template operator()<&cistern_provider::fallback>(CISTERN_FEATURE_FALLBACK);
    visit.template operator()<&cistern_provider::captures>(CISTERN_FEATURE_CAPTURES);
    visit.template operator()<&cistern_provider::sharing>(CISTERN_FEATURE_SHARING);
    visit.template operator()<&cistern_provider::page_sharing>(CISTERN_FEATURE_PAGE_SHARING);
    visit.template operator()<&cistern_provider::dma_buf>(CISTERN_FEATURE_DMA_BUF);
}

// Both throw Error.
void read_info(cistern_provider &provider);
void read_groups(cistern_provider &provider);

// The provider that answers for the free memory: itself, or the upstream that it leaves this to.
const cistern_provider &capacity_source(const cistern_provider &provider);

// What the device has free, or SIZE_MAX where that sets no bound.
size_t room_bytes(const cistern_provider &stack);

}  // namespace cistern::core
