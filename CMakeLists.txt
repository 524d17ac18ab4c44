cmake_minimum_required(VERSION 3.22)

file(STRINGS include/cistern/base.h cistern_version REGEX "^#define CISTERN_VERSION_")
string(REGEX MATCHALL "[0-9]+" cistern_version "${cistern_version}")
list(JOIN cistern_version . cistern_version)
project(cistern VERSION ${cistern_version} LANGUAGES C CXX)

include(cmake/Libraries.cmake)

add_subdirectory(src/core)
add_subdirectory(providers/gpu)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  option(BUILD_TESTING "Build the tests and benchmarks" ON)
  add_subdirectory(src/cli)
  if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(test)
    add_subdirectory(benchmark)
  endif()
endif()
