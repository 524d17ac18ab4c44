# What all vendors share goes into each one's library, so that a plugin is a single file.
cistern_add_objects(cistern_gpu
  context.cpp fence.cpp library.cpp ops.cpp peers.cpp process.cpp provider.cpp report.cpp unified.cpp
  groups/captures.cpp groups/reach.cpp groups/sharing.cpp groups/streams.cpp groups/transfers.cpp
  groups/virtual_memory.cpp
  ${cistern_system}/system.cpp)
cistern_compile_alone(cistern_gpu provider.cpp)

function(cistern_add_vendor name)
  cistern_add_plugin(${name} ${ARGN} $<TARGET_OBJECTS:cistern_gpu>)
endfunction()

cistern_add_vendor(cuda cuda/driver.cpp cuda/neighbours.cpp)
cistern_add_vendor(hip hip/device.cpp hip/driver.cpp hip/exported.cpp hip/marks.cpp)
cistern_add_objects(cistern_level_zero_objects
  level_zero/devices.cpp level_zero/external_memory.cpp level_zero/lists.cpp level_zero/memory.cpp
  level_zero/open.cpp level_zero/registration.cpp level_zero/sharing.cpp level_zero/signals.cpp)
cistern_add_vendor(level_zero level_zero/plugin.cpp $<TARGET_OBJECTS:cistern_level_zero_objects>)
cistern_share_precompiled_headers(cistern_gpu cistern_level_zero_objects)
