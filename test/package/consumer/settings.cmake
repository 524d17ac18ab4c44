# Checks that Cistern leaves its parent project as it was.

# Every variable and cache entry as NAME=HASH, but for those that CMake itself makes when any
# project is fetched, declared, or enables C++.
function(list_settings result)
  get_cmake_property(names VARIABLES)
  list(FILTER names EXCLUDE REGEX
    "^(_|ARG|before$|result$|cistern_(SOURCE_DIR|BINARY_DIR|IS_TOP_LEVEL|POPULATED)$)")
  list(FILTER names EXCLUDE REGEX
    "^(FETCHCONTENT_|GIT_EXECUTABLE$|CMAKE_CXX_COMPILER|CMAKE_CXX_FLAGS|CMAKE_NUMBER_OF_MAKEFILES$)")
  foreach(name ${names})
    string(MD5 hash "${${name}}|$CACHE{${name}}")
    list(APPEND settings "${name}=${hash}")
  endforeach()
  set(${result} ${settings} PARENT_SCOPE)
endfunction()

function(expect_same_settings before_name after_name)
  set(changed ${${after_name}})
  list(REMOVE_ITEM changed ${${before_name}})
  if(changed)
    message(FATAL_ERROR "Cistern changed its parent's settings: ${changed}")
  endif()
  if(CMAKE_CXX_FLAGS)
    message(FATAL_ERROR "Cistern set its parent's C++ flags: ${CMAKE_CXX_FLAGS}")
  endif()
endfunction()

function(expect_only_libraries folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    if(NOT target MATCHES "^cistern" OR NOT (type MATCHES "_LIBRARY$" OR target STREQUAL cistern_names))
      message(FATAL_ERROR "Cistern gave its parent the target ${target}")
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    expect_only_libraries(${child})
  endforeach()
endfunction()
