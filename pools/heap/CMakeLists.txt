cistern_add_part(heap
  SOURCES checkpoint_ops.cpp heap.cpp heap_ops.cpp invariants.cpp partitions.cpp
    base/config.cpp blocks/booths.cpp blocks/cache_registry.cpp blocks/slabs.cpp
    order/timeline.cpp pages/aliases_lending.cpp pages/aliases_mapping.cpp pages/backing_grow.cpp
    pages/backing_shrink.cpp pages/growth_policy.cpp pages/holes.cpp space/block_index.cpp
    space/search.cpp streams/captures.cpp streams/lanes.cpp streams/pending_blocks.cpp
    streams/stream_router.cpp supply/grower.cpp supply/reclaimer.cpp supply/replacer.cpp
    supply/resizer.cpp supply/supplier.cpp supply/usage.cpp)
