# libcistern: the core, with the providers and pools that need no other library.
set(core
  address_map.cpp block.cpp bookkeeping.cpp error.cpp held.cpp log.cpp open_pools.cpp operand.cpp
  options.cpp plugin_files.cpp pool.cpp pool_open.cpp provider.cpp recorded_streams.cpp
  registry.cpp runtime.cpp services.cpp size.cpp spec.cpp stream.cpp text.cpp threads.cpp
  transfer.cpp)
set(platform
  library.cpp memory.cpp process.cpp)
set(os
  capacity.cpp os.cpp)
set(heap
  backing_grow.cpp backing_shrink.cpp block_index.cpp caches.cpp environment.cpp heap.cpp
  lanes.cpp parking.cpp plugin.cpp search.cpp slabs.cpp streams.cpp supply.cpp timeline.cpp
  upkeep.cpp)
list(TRANSFORM platform PREPEND ${PROJECT_SOURCE_DIR}/src/platform/)
list(TRANSFORM os PREPEND ${PROJECT_SOURCE_DIR}/providers/os/)
list(TRANSFORM heap PREPEND ${PROJECT_SOURCE_DIR}/pools/heap/)

cistern_add_library(cistern ALIAS cistern VERSION_SCRIPT libcistern.map
  SOURCES ${core} ${platform} ${os} ${heap} ${PROJECT_SOURCE_DIR}/pools/direct/direct.cpp)
