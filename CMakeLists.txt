cmake_minimum_required(VERSION 3.22)

# A VERSION here would become the CMAKE_PROJECT_VERSION of a parent that has none.
project(cistern LANGUAGES C CXX)
file(STRINGS include/cistern/base.h version_lines REGEX "^#define CISTERN_VERSION_")
string(REGEX MATCHALL "[0-9]+" version_parts "${version_lines}")
list(JOIN version_parts . PROJECT_VERSION)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  option(BUILD_TESTING "Build the tests and examples" ON)
  option(CISTERN_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)
  set(CISTERN_ASSERTIONS 0 CACHE STRING "1 for the cheap assertions, 2 for the costly ones too")
  option(CISTERN_FORTRAN "Build the Fortran module, if there is a compiler" ON)
  option(CISTERN_CUDA_KERNELS "Build the tests, examples and benchmarks that need nvcc" OFF)
  include(GNUInstallDirs)
  if(CISTERN_CUDA_KERNELS)
    enable_language(CUDA)
  endif()
  if(CISTERN_FORTRAN)
    include(CheckLanguage)
    check_language(Fortran)
    if(CMAKE_Fortran_COMPILER)
      enable_language(Fortran)
    endif()
  endif()
endif()

include(cmake/Libraries.cmake)

# The parts of libcistern. Each may use only those before it: see docs/architecture.md.
foreach(folder
    providers/os providers/stacked pools/arena pools/direct pools/heap src/platform
    src/core/base src/core/spec src/core/map src/core/provider
    src/core/pool src/core/block src/core/open src/core/alloc src/transfer
    src/arrays src/debug src/migration src/sharing src/trace src/library)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(providers/gpu)
if(NOT WIN32)
  add_subdirectory(providers/numa)
  add_subdirectory(pools/jemalloc)
endif()
if(CMAKE_Fortran_COMPILER_LOADED)
  add_subdirectory(bindings/fortran)
endif()

get_property(cistern_libraries GLOBAL PROPERTY CISTERN_LIBRARIES)

# A parent project gets the libraries and nothing else.
if(NOT PROJECT_IS_TOP_LEVEL)
  if(CISTERN_INSTALL)
    include(GNUInstallDirs)
    include(cmake/Install.cmake)
  endif()
  return()
endif()

add_subdirectory(src/replay)
add_subdirectory(src/cli)
if(NOT WIN32)
  add_subdirectory(src/malloc)
endif()
include(cmake/Install.cmake)
if(SKBUILD)
  add_subdirectory(bindings/python)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(test)
  add_subdirectory(examples)
  if(NOT WIN32 AND NOT CMAKE_CROSSCOMPILING)
    add_subdirectory(benchmark)
  endif()
endif()
