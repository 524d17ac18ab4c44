foreach(name ipc prefetch)
  add_executable(${name}_benchmark cuda_driver.cpp ${name}_benchmark.cpp)
  cistern_configure_target(${name}_benchmark)
  set_target_properties(${name}_benchmark PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
  target_link_libraries(${name}_benchmark PRIVATE cistern::cistern ${CMAKE_DL_LIBS})
endforeach()

if(CISTERN_CUDA_KERNELS)
  add_executable(view_benchmark view_benchmark.cu)
  set_target_properties(view_benchmark PROPERTIES
    CUDA_STANDARD 17 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_link_libraries(view_benchmark PRIVATE cistern::cistern)
endif()

option(CISTERN_BENCHMARKS "Build the programs of scripts/benchmark, on Google Benchmark" OFF)
if(NOT CISTERN_BENCHMARKS)
  return()
endif()
find_package(benchmark 1.7 REQUIRED)

add_library(benchmark_harness STATIC cuda_driver.cpp gpu.cpp harness.cpp rows/tag_kernels.cpp)
cistern_configure_target(benchmark_harness)
target_link_libraries(benchmark_harness PUBLIC cistern_replay benchmark::benchmark ${CMAKE_DL_LIBS})

# The program <name>_benchmark, from <name>.cpp in the given folder.
function(cistern_add_benchmark name folder)
  add_executable(${name}_benchmark ${ARGN} ${folder}/${name}.cpp)
  cistern_configure_target(${name}_benchmark)
  set_target_properties(${name}_benchmark PROPERTIES BUILD_RPATH_USE_ORIGIN ON)
  target_link_libraries(${name}_benchmark PRIVATE benchmark_harness)
endfunction()

foreach(name cistern driver jemalloc_arena malloc)
  cistern_add_benchmark(${name} allocators)
endforeach()
add_subdirectory(peers)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
if(TARGET simulated_cuda)
  add_subdirectory(${PROJECT_SOURCE_DIR}/test/benchmark test)
endif()
