set(with_plugin cistern::cistern cistern_test_gpu ${CMAKE_DL_LIBS})
set(with_static cistern::cistern_static cistern::cuda_static cistern_test_gpu ${CMAKE_DL_LIBS})

cistern_add_test(gpu_provider_test LIBRARIES ${with_static}
  SOURCES ops_test.cpp)
cistern_add_test(gpu_pool_test LIBRARIES ${with_plugin}
  SOURCES exit_test.cpp fault_test.cpp guest_test.cpp hardware_test.cpp setup_test.cpp)
cistern_add_test(gpu_search_test LIBRARIES ${with_plugin} SOURCES search_test.cpp)
cistern_add_test(simulation_test LIBRARIES ${with_plugin} SOURCES simulation_test.cpp)
foreach(test gpu_pool_test gpu_search_test simulation_test)
  add_dependencies(${test} cistern_cuda simulated_libcuda partial_cuda stub_cuda)
endforeach()
# Some of its tests compare the device's free memory before and after.
set_tests_properties(gpu_pool_test PROPERTIES RUN_SERIAL ON)

# One program for each way of finding the driver and of linking the provider.
function(cistern_add_route_part name source)
  add_library(route_${name} OBJECT ${source})
  cistern_configure_target(route_${name})
  target_link_libraries(route_${name} PRIVATE cistern_test_gpu GTest::gtest)
endfunction()

cistern_add_route_part(checks route_test.cpp)
cistern_add_route_part(static routes/static.cpp)
cistern_add_route_part(plugin routes/plugin.cpp)
foreach(route linked global local unloaded forbidden injected)
  cistern_add_route_part(${route} routes/${route}.cpp)
  foreach(linkage static plugin)
    set(test route_${route}_${linkage}_test)
    cistern_add_test(${test} LIBRARIES ${with_${linkage}} SOURCES $<TARGET_OBJECTS:route_checks>
      $<TARGET_OBJECTS:route_${route}> $<TARGET_OBJECTS:route_${linkage}>)
    add_dependencies(${test} cistern_cuda simulated_libcuda)
    if(route STREQUAL "linked")
      target_link_libraries(${test} PRIVATE simulated_cuda)
      set_property(TARGET ${test} APPEND PROPERTY BUILD_RPATH "$ORIGIN/../lib/simulated")
    elseif(route MATCHES "unloaded|forbidden")
      # Unlike RUNPATH, RPATH also serves a plugin's dlopen, and comes before any real driver.
      set_property(TARGET ${test} APPEND PROPERTY BUILD_RPATH "$ORIGIN/../lib/simulated/installed")
      target_link_options(${test} PRIVATE LINKER:--disable-new-dtags)
    endif()
  endforeach()
endforeach()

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
