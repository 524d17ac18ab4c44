set(with_plugin cistern::cistern cistern_test_gpu ${CMAKE_DL_LIBS})
set(with_static cistern::cistern_static cistern::cuda_static cistern_test_gpu ${CMAKE_DL_LIBS})

cistern_add_test(gpu_provider_test LIBRARIES ${with_static}
  SOURCES observer_test.cpp ops_test.cpp)
# Some of its tests compare the device's free memory before and after.
cistern_add_test(gpu_pool_test SERIAL LIBRARIES ${with_plugin}
  SOURCES backing_test.cpp exit_test.cpp generation_test.cpp guest_test.cpp hardware_test.cpp setup_test.cpp)
cistern_add_test(every_vendor_test LIBRARIES ${with_plugin} SOURCES
  vendors/classify_test.cpp vendors/fallback_test.cpp vendors/fault_test.cpp vendors/hint_test.cpp
  vendors/peer_test.cpp vendors/process_test.cpp vendors/registration_test.cpp vendors/reset_test.cpp
  vendors/stacking_test.cpp vendors/unified_test.cpp)
cistern_compile_alone(every_vendor_test vendors/hint_test.cpp vendors/unified_test.cpp)
cistern_add_test(gpu_search_test LIBRARIES ${with_plugin} SOURCES search_test.cpp)
cistern_add_test(simulation_test LIBRARIES ${with_plugin} SOURCES simulation_test.cpp)
foreach(test every_vendor_test gpu_provider_test gpu_pool_test gpu_search_test simulation_test)
  add_dependencies(${test} cistern_cuda simulated_libcuda partial_cuda stub_cuda)
endforeach()

cistern_add_test(host_test LIBRARIES cistern::cistern SOURCES host_test.cpp)

# Libraries that are no more than their names, for the choice of a backing.
foreach(name mpi mpir nccl)
  add_library(neighbour_${name} SHARED neighbour.c)
  cistern_put_library_in(neighbour_${name} neighbours)
  set_target_properties(neighbour_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION 2)
  add_dependencies(gpu_pool_test neighbour_${name})
endforeach()

add_subdirectory(routes)
add_subdirectory(hip)
add_subdirectory(level_zero)

find_path(CISTERN_CUDA_INCLUDE_DIR cuda.h
  HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES include
  DOC "The folder of the cuda.h that a test holds Cistern's declarations against")
cistern_add_test(cuda_abi_test SOURCES cuda_abi_test.cpp)
target_include_directories(cuda_abi_test PRIVATE ${PROJECT_SOURCE_DIR}/include)
if(EXISTS "${CISTERN_CUDA_INCLUDE_DIR}/cuda.h")
  file(STRINGS ${CISTERN_CUDA_INCLUDE_DIR}/cuda.h version REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" version "${version}")
  if(version GREATER_EQUAL 12020)
    target_include_directories(cuda_abi_test SYSTEM PRIVATE ${CISTERN_CUDA_INCLUDE_DIR})
    target_compile_definitions(cuda_abi_test PRIVATE CISTERN_HAVE_CUDA_HEADER)
  endif()
endif()

if(TARGET cistern_numa)
  cistern_add_test(numa_test LIBRARIES ${with_plugin} SOURCES numa_test.cpp
    $<FILTER:$<TARGET_OBJECTS:cistern_numa_objects>,EXCLUDE,topology>)
  # The filter above goes by the objects' names.
  cistern_compile_alone(cistern_numa_objects ${PROJECT_SOURCE_DIR}/providers/numa/topology.cpp)
  target_compile_definitions(numa_test PRIVATE
    TWO_SOCKETS="${CMAKE_CURRENT_SOURCE_DIR}/two_sockets.xml")
  add_dependencies(numa_test cistern_numa cistern_cuda)
endif()
