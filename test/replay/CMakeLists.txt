cistern_add_test(replay_test LIBRARIES cistern_replay SOURCES player_test.cpp trace_test.cpp)
configure_file(traces/version_1.csv ${PROJECT_BINARY_DIR}/lib/replay_test/version_1.csv COPYONLY)
