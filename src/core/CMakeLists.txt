# libcistern: the core, with the providers and pools that need no other library.
set(exporting
  block.cpp capture.cpp classify.cpp error.cpp handle.cpp log.cpp managed.cpp open_pools.cpp pool.cpp
  pool_open.cpp pressure.cpp provider.cpp provider_features.cpp region.cpp registration.cpp
  registry.cpp spec_reading.cpp stream.cpp transfer.cpp upstream.cpp
  ../arrays/contents.cpp ../arrays/lifetime.cpp ../debug/describe.cpp ../debug/start.cpp
  ../migration/checkpoint.cpp ../migration/migrate.cpp ../migration/relocation.cpp
  ../migration/suspension.cpp)
set(core
  address_map.cpp advised_blocks.cpp backing.cpp binding.cpp bookkeeping.cpp brackets.cpp gate.cpp
  guest.cpp held.cpp holders.cpp layer.cpp live_blocks.cpp names.cpp operand.cpp options.cpp pages.cpp
  plugin_files.cpp recorded_streams.cpp regions.cpp registered_blocks.cpp resets.cpp runtime.cpp
  services.cpp size.cpp spec.cpp text.cpp threads.cpp usable_addresses.cpp)
set(layers
  ../arrays/array_blocks.cpp
  ../debug/exit.cpp ../debug/guard.cpp ../debug/ledger.cpp ../debug/marks.cpp ../platform/checker.cpp
  ../trace/recorder.cpp ../trace/trace_file.cpp)
set(migration
  backup.cpp blocks.cpp checkpoint_file.cpp checksum.cpp crew.cpp host_image.cpp mover.cpp
  operation.cpp stored_image.cpp)
set(platform capacity.cpp file.cpp identity.cpp journal.cpp library.cpp memory.cpp process.cpp)
set(providers os/extents.cpp os/fixed.cpp os/mapped_file.cpp os/paging.cpp os/plugin.cpp
  stacked/fallback.cpp)
set(os mapped_file.cpp memory.cpp paging.cpp)
if(WIN32)
  list(APPEND exporting ../sharing/windows/ipc.cpp)
  list(APPEND platform win32.cpp)
  set(sharing)
else()
  list(APPEND exporting ../sharing/ipc.cpp)
  list(APPEND platform shared_memory.cpp socket.cpp)
  list(APPEND os sharing.cpp)
  set(sharing
    client.cpp exporter.cpp exports.cpp generations.cpp handle.cpp importers.cpp imports.cpp
    imports_close.cpp imports_fork.cpp mapping.cpp peers.cpp seat.cpp server.cpp wire.cpp)
endif()
set(pools
  arena/arena.cpp direct/direct.cpp)
set(heap base/config.cpp blocks/cache_registry.cpp blocks/slabs.cpp checkpoint_ops.cpp grower.cpp heap.cpp heap_ops.cpp invariants.cpp order/timeline.cpp pages/aliases_lending.cpp pages/aliases_mapping.cpp pages/backing_grow.cpp pages/backing_shrink.cpp pages/growth_policy.cpp pages/holes.cpp reclaimer.cpp space/block_index.cpp space/search.cpp streams/captures.cpp streams/lanes.cpp streams/pending_blocks.cpp streams/stream_router.cpp supplier.cpp usage.cpp)
list(TRANSFORM sharing PREPEND ${PROJECT_SOURCE_DIR}/src/sharing/)
list(TRANSFORM migration PREPEND ${PROJECT_SOURCE_DIR}/src/migration/)
list(TRANSFORM platform PREPEND ${PROJECT_SOURCE_DIR}/src/platform/${cistern_system}/)
list(TRANSFORM providers PREPEND ${PROJECT_SOURCE_DIR}/providers/)
list(TRANSFORM os PREPEND ${PROJECT_SOURCE_DIR}/providers/os/${cistern_system}/)
list(TRANSFORM pools PREPEND ${PROJECT_SOURCE_DIR}/pools/)
list(TRANSFORM heap PREPEND ${PROJECT_SOURCE_DIR}/pools/heap/)

cistern_add_objects(cistern_inner
  ${core} ${layers} ${sharing} ${migration} ${platform} ${providers} ${os} ${pools} ${heap})
cistern_add_library(cistern ALIAS cistern VERSION_SCRIPT libcistern.map
  SOURCES ${exporting} $<TARGET_OBJECTS:cistern_inner>)
target_compile_definitions(cistern_static INTERFACE $<$<COMPILE_LANGUAGE:CXX>:CISTERN_STATIC>)
cistern_compile_alone(cistern_inner binding.cpp pages.cpp size.cpp ../sharing/handle.cpp
  ../../providers/os/plugin.cpp ../../providers/os/posix/sharing.cpp)
cistern_compile_alone(cistern ../migration/checkpoint.cpp)

# Reading these takes most of the time that one of its sources compiles in.
set(precompiled cistern_inner)
if(NOT CMAKE_UNITY_BUILD)
  list(APPEND precompiled cistern cistern_static)
endif()
foreach(target ${precompiled})
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <atomic> <chrono> <functional> <list> <map> <memory> <mutex> <optional>
    <string> <thread> <unordered_map> <vector>)
endforeach()
