# It builds against an installed Cistern too: cmake -S examples/mpi -B build-mpi
cmake_minimum_required(VERSION 3.22)
project(cistern_mpi_example LANGUAGES CXX)

if(NOT TARGET cistern::cistern_static)
  find_package(cistern REQUIRED)
endif()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)

add_library(mpi_runtime STATIC collectives.cpp driver.cpp runtime.cpp)
target_compile_features(mpi_runtime PUBLIC cxx_std_17)
target_link_libraries(mpi_runtime PUBLIC
  cistern::cistern_static cistern::cuda_static MPI::MPI_CXX ${CMAKE_DL_LIBS})

foreach(name all_reduce halo_exchange bandwidth)
  add_executable(mpi_${name} ${name}.cpp)
  target_link_libraries(mpi_${name} PRIVATE mpi_runtime)
endforeach()
