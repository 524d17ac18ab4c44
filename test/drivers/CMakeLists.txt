add_library(simulated_gpu OBJECT
  gpu/captures.cpp gpu/contents.cpp gpu/contexts.cpp gpu/driver.cpp gpu/hint_map.cpp
  gpu/machine.cpp gpu/memory.cpp gpu/reach.cpp gpu/scheduler.cpp gpu/streams.cpp
  gpu/${cistern_system}/sharing.cpp)
add_library(simulated_cuda_face OBJECT
  cuda/devices.cpp cuda/errors.cpp cuda/graphs.cpp cuda/memory.cpp cuda/programs.cpp
  cuda/reach.cpp cuda/sharing.cpp cuda/streams.cpp)
cistern_configure_test_part(simulated_gpu)
cistern_configure_test_part(simulated_cuda_face)
cistern_share_precompiled_headers(simulated_gpu simulated_cuda_face)

# A library under lib/simulated/, where no search for a real driver looks. It binds to its own
# symbols, so one process can hold it and a real driver.
function(cistern_add_simulated_library name)
  add_library(${name} SHARED ${ARGN})
  cistern_configure_test_part(${name})
  cistern_put_library_in(${name} simulated)
  target_link_libraries(${name} PRIVATE -pthread)
  target_link_options(${name} PRIVATE LINKER:-Bsymbolic
    LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
endfunction()

# The same under a real driver's file name, for the tests of the driver search alone.
function(cistern_add_simulated_installation name folder linux_name soversion windows_name)
  cistern_add_simulated_library(${name} ${ARGN})
  cistern_put_library_in(${name} simulated/${folder})
  if(WIN32)
    set_target_properties(${name} PROPERTIES PREFIX "" OUTPUT_NAME ${windows_name})
  else()
    set_target_properties(${name} PROPERTIES OUTPUT_NAME ${linux_name} SOVERSION ${soversion})
  endif()
endfunction()

set(cuda_objects $<TARGET_OBJECTS:simulated_gpu> $<TARGET_OBJECTS:simulated_cuda_face>)
cistern_add_simulated_library(simulated_cuda ${cuda_objects})
cistern_add_simulated_installation(simulated_libcuda installed cuda 1 nvcuda ${cuda_objects})

cistern_add_simulated_library(partial_cuda cuda/stub.cpp)
cistern_add_simulated_library(stub_cuda cuda/stub.cpp)
target_compile_definitions(stub_cuda PRIVATE CISTERN_WHOLE_STUB)

add_subdirectory(hip)
add_subdirectory(level_zero)
