# The trace reader and the replay loop, which the benchmark shares. It is not installed.
add_library(cistern_replay STATIC
  progress.cpp
  wording.cpp
  replay/verifier.cpp
  trace/builder.cpp
  trace/csv.cpp
  trace/header.cpp
  trace/number.cpp
  trace/recording.cpp
  trace/table.cpp
  trace/text.cpp
  trace/trace.cpp)
cistern_configure_target(cistern_replay)
target_link_libraries(cistern_replay PUBLIC cistern::cistern)
# The plugins are loaded, not linked, so nothing else would build them for it.
add_dependencies(cistern_replay ${cistern_libraries})

add_subdirectory(check)

add_executable(cistern_cli
  check.cpp command.cpp info.cpp inspect.cpp json_writer.cpp main.cpp replay.cpp report.cpp
  settings.cpp survey.cpp trace_input.cpp ${cistern_system}/system.cpp
  replay/comparison.cpp
  report/address_map.cpp report/charts.cpp report/markup.cpp report/output.cpp report/page.cpp
  report/summary.cpp)
cistern_compile_alone(cistern_cli info.cpp inspect.cpp replay.cpp report.cpp report/address_map.cpp
  report/charts.cpp)
add_executable(cistern::cli ALIAS cistern_cli)
cistern_configure_target(cistern_cli)
set_target_properties(cistern_cli PROPERTIES
  OUTPUT_NAME cistern EXPORT_NAME cli BUILD_RPATH_USE_ORIGIN ON)
target_link_libraries(cistern_cli PRIVATE cistern_checks cistern_replay -pthread)
target_precompile_headers(cistern_cli PRIVATE
  <algorithm> <chrono> <filesystem> <functional> <map> <memory> <optional> <string> <vector>)
