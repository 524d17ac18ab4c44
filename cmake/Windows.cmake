# What Libraries.cmake does differently on Windows.
if(NOT MINGW OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "On Windows, Cistern is built with 64-bit MinGW-w64; see docs/reference/building.md")
endif()

set(cistern_system_libraries bcrypt ntdll)

function(cistern_configure_for_system target)
  target_compile_definitions(${target} PRIVATE NOMINMAX WIN32_LEAN_AND_MEAN _WIN32_WINNT=0x0a00)
  # GCC would hold a format against Microsoft's old rules, though MinGW's own printf reads it.
  target_compile_options(${target} PRIVATE -Wno-format)
  # So that no DLL of the compiler's has to go along with it.
  target_link_options(${target} PRIVATE -static)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    target_sources(${target} PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/utf8.rc)
  endif()
endfunction()

# Every function that the public headers declare, but for the entries of the plugins.
function(cistern_read_exports result)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/cistern/*.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  set(functions)
  foreach(header ${headers})
    file(READ ${header} text)
    string(REGEX MATCHALL "\nCISTERN_API[^;(]+" declarations "${text}")
    list(FILTER declarations EXCLUDE REGEX [[const cistern_plugin \*cistern_plugin_]])
    list(TRANSFORM declarations REPLACE "^.*[ *\n]" "")
    list(APPEND functions ${declarations})
  endforeach()
  set(${result} ${functions} PARENT_SCOPE)
endfunction()

# A DLL is its static library and a .def file, so nothing is compiled twice.
function(cistern_add_shared_library name)
  if(name MATCHES "^cistern_(.+)")
    set(functions cistern_plugin_${CMAKE_MATCH_1})
  else()
    cistern_read_exports(functions)
  endif()
  list(JOIN functions "\n  " functions)
  set(definition ${PROJECT_BINARY_DIR}/lib/lib${name}.def)
  file(CONFIGURE OUTPUT ${definition} CONTENT "LIBRARY lib${name}.dll\nEXPORTS\n  ${functions}\n")
  add_library(${name} SHARED ${definition})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PRIVATE ${name}_static)
endfunction()
