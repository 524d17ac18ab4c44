# It is only headers, so the host's serve any target. A wheel's build has them from a Python package.
find_path(CISTERN_JSON_INCLUDE_DIR nlohmann/json.hpp PATHS /usr/include
  PATH_SUFFIXES nlohmann_json/include NO_CMAKE_FIND_ROOT_PATH
  DOC "The folder of nlohmann/json.hpp, which the command needs")
if(NOT EXISTS ${CISTERN_JSON_INCLUDE_DIR}/nlohmann/json.hpp)
  set(level WARNING)
  if(SKBUILD)
    set(level FATAL_ERROR)
  endif()
  message(${level} "The cistern command is left out, and the tests with it, because nlohmann/json "
    "was not found. Install it (nlohmann-json3-dev on Debian), or set CISTERN_JSON_INCLUDE_DIR.")
  return()
endif()
# Alone in a folder, since the host's C library may lie beside them and would hide the target's.
file(COPY ${CISTERN_JSON_INCLUDE_DIR}/nlohmann DESTINATION json)

# The trace reader and the player, for the command and the benchmarks. It is not installed.
add_library(cistern_replay STATIC
  builder.cpp csv.cpp header.cpp number.cpp reader.cpp recording.cpp table.cpp text.cpp trace.cpp
  umpire.cpp)
cistern_configure_target(cistern_replay)
target_include_directories(cistern_replay SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/json)
target_link_libraries(cistern_replay PUBLIC cistern::cistern)
# The plugins are loaded, not linked, so nothing else would build them for it.
add_dependencies(cistern_replay ${cistern_libraries})
