if(NOT TARGET cistern_replay)
  return()
endif()

# The tests link these too.
cistern_add_objects(cistern_cli_text progress.cpp wording.cpp)

add_subdirectory(check)

add_executable(cistern_cli
  check.cpp command.cpp info.cpp inspect.cpp main.cpp replay.cpp report.cpp
  settings.cpp trace_input.cpp ${cistern_system}/system.cpp
  replay/comparison.cpp replay/verifier.cpp
  report/address_map.cpp report/charts.cpp report/markup.cpp report/model.cpp report/output.cpp
  report/page.cpp report/section.cpp report/summary.cpp report/timeline.cpp report/advice.cpp report/alternatives.cpp)
cistern_compile_alone(cistern_cli info.cpp inspect.cpp replay.cpp report.cpp report/address_map.cpp)
add_executable(cistern::cli ALIAS cistern_cli)
cistern_configure_target(cistern_cli)
set_target_properties(cistern_cli PROPERTIES
  OUTPUT_NAME cistern EXPORT_NAME cli BUILD_RPATH_USE_ORIGIN ON)
target_link_libraries(cistern_cli PRIVATE cistern_checks cistern_cli_text cistern_namer cistern_replay -pthread)
target_precompile_headers(cistern_cli PRIVATE
  <algorithm> <chrono> <filesystem> <functional> <map> <memory> <optional> <string> <vector>)

if(TARGET cistern_run)
  target_sources(cistern_cli PRIVATE programs/control.cpp programs/run.cpp)
  target_compile_definitions(cistern_cli PRIVATE CISTERN_RUN_LIBRARY="libcistern-run.so")
  target_link_libraries(cistern_cli PRIVATE cistern_run_common ${CMAKE_DL_LIBS})
  add_dependencies(cistern_cli cistern_run_hooks cistern_cuda cistern_hip cistern_level_zero)
endif()
