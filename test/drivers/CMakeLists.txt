add_library(simulated_gpu OBJECT
  gpu/captures.cpp gpu/contents.cpp gpu/contexts.cpp gpu/driver.cpp gpu/hint_map.cpp
  gpu/machine.cpp gpu/memory.cpp gpu/reach.cpp gpu/scheduler.cpp gpu/sharing.cpp gpu/streams.cpp)
add_library(simulated_cuda_face OBJECT
  cuda/devices.cpp cuda/errors.cpp cuda/graphs.cpp cuda/memory.cpp cuda/reach.cpp
  cuda/sharing.cpp cuda/streams.cpp)
cistern_configure_target(simulated_gpu)
cistern_configure_target(simulated_cuda_face)

# A library under lib/simulated/, where no search for a real driver looks. It binds to its own
# symbols, so one process can hold it and a real driver.
function(cistern_add_simulated_library name)
  add_library(${name} SHARED ${ARGN})
  cistern_configure_target(${name})
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/simulated)
  target_link_libraries(${name} PRIVATE -pthread)
  target_link_options(${name} PRIVATE LINKER:-Bsymbolic
    LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
endfunction()

set(cuda_objects $<TARGET_OBJECTS:simulated_gpu> $<TARGET_OBJECTS:simulated_cuda_face>)
cistern_add_simulated_library(simulated_cuda ${cuda_objects})

# The same under the real driver's soname, for the tests of the driver search alone.
cistern_add_simulated_library(simulated_libcuda ${cuda_objects})
set_target_properties(simulated_libcuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/simulated/installed)

cistern_add_simulated_library(partial_cuda cuda/stub.cpp)
cistern_add_simulated_library(stub_cuda cuda/stub.cpp)
target_compile_definitions(stub_cuda PRIVATE CISTERN_WHOLE_STUB)

add_subdirectory(hip)
add_subdirectory(level_zero)
