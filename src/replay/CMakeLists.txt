# The trace reader and the player, for the command and the benchmarks. It is not installed.
add_library(cistern_replay STATIC
  builder.cpp csv.cpp header.cpp number.cpp reader.cpp recording.cpp table.cpp text.cpp trace.cpp)
cistern_configure_target(cistern_replay)
target_link_libraries(cistern_replay PUBLIC cistern::cistern)
# The plugins are loaded, not linked, so nothing else would build them for it.
add_dependencies(cistern_replay ${cistern_libraries})
