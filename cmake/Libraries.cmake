# How Cistern's own targets are compiled. All of it is set per target, so a parent project is
# left as it was.

# The folder, beside a header, that has this system's code for it.
if(WIN32)
  set(cistern_system windows)
  include(${CMAKE_CURRENT_LIST_DIR}/Windows.cmake)
else()
  set(cistern_system posix)
  include(${CMAKE_CURRENT_LIST_DIR}/Posix.cmake)
endif()

# What the C++ compiler links by itself and the C compiler does not.
set(cistern_cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_ITEM cistern_cxx_runtime "" ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_DUPLICATES cistern_cxx_runtime)

# All that a plugin needs, since it links nothing of Cistern.
add_library(cistern_headers INTERFACE)
add_library(cistern::headers ALIAS cistern_headers)
set_target_properties(cistern_headers PROPERTIES EXPORT_NAME headers)
target_include_directories(cistern_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

function(cistern_configure_target target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_STANDARD_REQUIRED ON CXX_EXTENSIONS OFF
    C_STANDARD 11 C_EXTENSIONS OFF
    POSITION_INDEPENDENT_CODE ON
    C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    # Plugins are found beside libcistern.
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  # The ABI's structs grow at the end, and a field that is left out means zero.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion
    -Wno-missing-field-initializers
    $<$<BOOL:${CISTERN_WARNINGS_AS_ERRORS}>:-Werror>)
  if(CISTERN_ASSERTIONS)
    target_compile_definitions(${target} PRIVATE CISTERN_ASSERTIONS=${CISTERN_ASSERTIONS})
  endif()
  if(CMAKE_UNITY_BUILD)
    # GCC takes each source for a header there, and Clang warns of names that only meet there.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>
      $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-shadow>)
  endif()
  cistern_configure_for_system(${target})
endfunction()

# Keeps the sources that follow out of the target's unity build. Unless a reason is given, it is that
# their private names are another source's too.
function(cistern_compile_alone target)
  set_property(SOURCE ${ARGN} TARGET_DIRECTORY ${target} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# Sources that define no exported function, and so are compiled once for every library that has them.
function(cistern_add_objects name)
  add_library(${name} OBJECT ${ARGN})
  cistern_configure_target(${name})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
endfunction()

# Reading these takes most of the time that a source compiles in.
set(cistern_standard_headers
  <algorithm> <array> <atomic> <chrono> <condition_variable> <deque> <functional> <list> <map>
  <memory> <mutex> <optional> <random> <set> <span> <string> <thread> <unordered_map> <vector>)

# It is for libraries of C++ alone.
function(cistern_share_precompiled_headers)
  if(NOT TARGET cistern_precompiled)
    file(CONFIGURE OUTPUT empty.cpp CONTENT "")
    cistern_add_objects(cistern_precompiled ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
    target_precompile_headers(cistern_precompiled PRIVATE ${cistern_standard_headers})
  endif()
  foreach(target ${ARGN})
    target_precompile_headers(${target} REUSE_FROM cistern_precompiled)
  endforeach()
endfunction()

# One folder of libcistern. Its SOURCES are the object library cistern_part_<name>. Those that are
# EXPORTING a function are compiled for the shared and the static library in turn.
function(cistern_add_part name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;EXPORTING")
  list(TRANSFORM arg_EXPORTING PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set_property(GLOBAL APPEND PROPERTY CISTERN_PART_SOURCES ${arg_EXPORTING})
  if(arg_SOURCES)
    cistern_add_objects(cistern_part_${name} ${arg_SOURCES})
    cistern_share_precompiled_headers(cistern_part_${name})
    set_property(GLOBAL APPEND PROPERTY CISTERN_PART_SOURCES $<TARGET_OBJECTS:cistern_part_${name}>)
    set_property(GLOBAL APPEND PROPERTY CISTERN_PARTS cistern_part_${name})
  endif()
endfunction()

# Builds lib<name>.so, or .dll, and lib<name>.a as cistern::<alias> and cistern::<alias>_static.
function(cistern_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ALIAS;VERSION_SCRIPT" "SOURCES")
  add_library(${name}_static STATIC ${arg_SOURCES})
  get_filename_component(script ${arg_VERSION_SCRIPT} ABSOLUTE)
  cistern_add_shared_library(${name} ${script} ${arg_SOURCES})
  foreach(suffix "" _static)
    set(target ${name}${suffix})
    add_library(cistern::${arg_ALIAS}${suffix} ALIAS ${target})
    cistern_configure_target(${target})
    # A plugin is found by its file's name, so a parent's debug postfix must not change that.
    set_target_properties(${target} PROPERTIES
      OUTPUT_NAME ${name} DEBUG_POSTFIX "" EXPORT_NAME ${arg_ALIAS}${suffix})
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${target} PRIVATE ${cistern_system_libraries} -pthread)
  endforeach()
  foreach(library ${cistern_cxx_runtime})
    target_link_libraries(${name}_static INTERFACE $<$<NOT:$<LINK_LANGUAGE:CXX>>:${library}>)
  endforeach()
  # Every release keeps the ABI, so the soname never changes.
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
  set_property(GLOBAL APPEND PROPERTY CISTERN_LIBRARIES ${name})
endfunction()

# Builds the plugin of that name from the sources that follow it.
function(cistern_add_plugin name)
  cistern_add_library(cistern_${name} ALIAS ${name}
    VERSION_SCRIPT ${PROJECT_SOURCE_DIR}/cmake/plugin.map SOURCES ${ARGN})
  # A plugin is found by its plain file name, and carries its ABI's version inside.
  set_property(TARGET cistern_${name} PROPERTY VERSION)
  set_property(TARGET cistern_${name} PROPERTY SOVERSION)
endfunction()

# Flang 19 warns of each C address of a type that C lacks, which Fortran 2018 allows.
function(cistern_warn_in_fortran target)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-std=f2018;-Wall>"
    $<$<COMPILE_LANG_AND_ID:Fortran,LLVMFlang>:-w>
    $<$<AND:$<COMPILE_LANG_AND_ID:Fortran,GNU>,$<BOOL:${CISTERN_WARNINGS_AS_ERRORS}>>:-Werror>)
endfunction()
