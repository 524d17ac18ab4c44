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

# The tests link these too.
cistern_add_objects(cistern_cli_text progress.cpp wording.cpp)

add_subdirectory(check)

add_executable(cistern_cli
  check.cpp command.cpp info.cpp inspect.cpp main.cpp replay.cpp report.cpp
  settings.cpp trace_input.cpp ${cistern_system}/system.cpp
  replay/comparison.cpp replay/verifier.cpp
  report/address_map.cpp report/charts.cpp report/markup.cpp report/output.cpp report/page.cpp
  report/summary.cpp)
cistern_compile_alone(cistern_cli info.cpp inspect.cpp replay.cpp report.cpp report/address_map.cpp
  report/charts.cpp)
add_executable(cistern::cli ALIAS cistern_cli)
cistern_configure_target(cistern_cli)
set_target_properties(cistern_cli PROPERTIES
  OUTPUT_NAME cistern EXPORT_NAME cli BUILD_RPATH_USE_ORIGIN ON)
target_include_directories(cistern_cli SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/json)
target_link_libraries(cistern_cli PRIVATE cistern_checks cistern_cli_text cistern_replay -pthread)
target_precompile_headers(cistern_cli PRIVATE
  <algorithm> <chrono> <filesystem> <functional> <map> <memory> <optional> <string> <vector>)

if(TARGET cistern_run)
  target_sources(cistern_cli PRIVATE programs/control.cpp programs/run.cpp)
  target_compile_definitions(cistern_cli PRIVATE CISTERN_RUN_LIBRARY="libcistern-run.so")
  target_link_libraries(cistern_cli PRIVATE cistern_run_common ${CMAKE_DL_LIBS})
  add_dependencies(cistern_cli cistern_run_hooks cistern_cuda cistern_hip cistern_level_zero)
endif()
