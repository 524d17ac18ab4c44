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
  include(GNUInstallDirs)
endif()

include(cmake/Libraries.cmake)

add_subdirectory(src/core)
add_subdirectory(providers/gpu)
add_subdirectory(providers/numa)
add_subdirectory(pools/jemalloc)

# A parent project gets the libraries and nothing else.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

get_property(cistern_libraries GLOBAL PROPERTY CISTERN_LIBRARIES)
add_subdirectory(src/cli)
add_subdirectory(src/malloc)
include(cmake/Install.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(test)
  add_subdirectory(examples)
  add_subdirectory(benchmark)
endif()
