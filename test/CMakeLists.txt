if(NOT TARGET cistern_cli)
  return()
endif()

# Such a build has the tests of cross/, and no others.
if(WIN32 OR CMAKE_CROSSCOMPILING)
  set(is_cross ON)
endif()

# Compiling is most of the tests' time, and a unity build shortens it.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

set(CISTERN_GOOGLETEST_SOURCE "" CACHE PATH "GoogleTest's sources, to build instead of finding it")
if(CISTERN_GOOGLETEST_SOURCE)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  set(INSTALL_GTEST OFF CACHE BOOL "")
  add_subdirectory(${CISTERN_GOOGLETEST_SOURCE} googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest QUIET)
endif()
if(NOT TARGET GTest::gtest)
  message(STATUS "GoogleTest was not found, so the tests are not built")
  return()
endif()

if(WIN32)
  add_library(cistern_test_posix STATIC support/windows/posix.cpp)
  cistern_configure_target(cistern_test_posix)
  target_include_directories(cistern_test_posix PUBLIC support/windows)
endif()

function(cistern_configure_test_part name)
  cistern_configure_target(${name})
  if(WIN32)
    target_link_libraries(${name} PRIVATE cistern_test_posix)
    # The simulated drivers' marks of visibility mean nothing here.
    target_compile_options(${name} PRIVATE -Wno-attributes)
  endif()
endfunction()

function(cistern_put_library_in name folder)
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/${folder}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/${folder})
endfunction()

add_library(cistern_test_main STATIC support/main.cpp)
cistern_configure_test_part(cistern_test_main)
target_link_libraries(cistern_test_main PUBLIC GTest::gtest)

# Compiling the tests takes far longer than running them, so they are not optimised, and share
# GoogleTest's header precompiled.
function(cistern_add_test_program name)
  add_executable(${name} ${ARGN})
  cistern_configure_test_part(${name})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE cistern_test_main)
endfunction()

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
cistern_add_test_program(precompiled_gtest ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_precompile_headers(precompiled_gtest PRIVATE <gtest/gtest.h>)

# Gives CTest each case of a GoogleTest program as NAME.CASE, so that it shows each skip. Where a
# program is slow to start, all its cases are one test, NAME. A SERIAL one runs beside no other.
include(GoogleTest)
function(cistern_add_cases name program)
  cmake_parse_arguments(PARSE_ARGV 2 arg SERIAL FILTER ENVIRONMENT)
  set(properties TIMEOUT 600 SKIP_RETURN_CODE 77 RUN_SERIAL ${arg_SERIAL})
  if(is_cross OR CMAKE_CXX_FLAGS MATCHES -fsanitize=)
    if(arg_FILTER)
      list(APPEND arg_ENVIRONMENT GTEST_FILTER=${arg_FILTER})
    endif()
    add_test(NAME ${name} COMMAND ${program})
    set_tests_properties(${name} PROPERTIES ${properties} ENVIRONMENT "${arg_ENVIRONMENT}")
    return()
  endif()
  gtest_discover_tests(${program} TEST_PREFIX ${name}. TEST_FILTER "${arg_FILTER}"
    TEST_LIST ${name}_cases
    NO_PRETTY_TYPES NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
  # Its own PROPERTIES cannot hold a list.
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}_properties.cmake)
  list(JOIN properties " " properties)
  file(GENERATE OUTPUT ${script} CONTENT
    "set_tests_properties(\${${name}_cases} PROPERTIES ${properties} ENVIRONMENT [[${arg_ENVIRONMENT}]])")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

# One GoogleTest program, and its cases. The arguments of cistern_add_cases come first.
function(cistern_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  cistern_add_test_program(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  target_precompile_headers(${name} REUSE_FROM precompiled_gtest)
  list(FILTER arg_SOURCES INCLUDE REGEX [[\.c$]])
  foreach(property SKIP_PRECOMPILE_HEADERS SKIP_UNITY_BUILD_INCLUSION)
    set_property(SOURCE ${arg_SOURCES} PROPERTY ${property} ON)
  endforeach()
  cistern_add_cases(${name} ${name} ${arg_UNPARSED_ARGUMENTS})
endfunction()

option(CISTERN_TEST_RUNTIMES "Add the tests that scripts/test_runtimes runs" OFF)
set(folders heap pools providers conformance jemalloc sharing migration cli malloc run bindings package
  guide debug fuzz abi replay system/faults system/guest system/stress)
if(is_cross)
  set(folders cross)
elseif(CISTERN_TEST_RUNTIMES)
  list(APPEND folders runtimes)
endif()
foreach(folder drivers support core ${folders})
  add_subdirectory(${folder})
endforeach()
