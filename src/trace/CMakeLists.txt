cistern_add_part(trace SOURCES recorder.cpp trace_file.cpp)
